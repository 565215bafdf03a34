"""What a stream learns as labels become known: the drift correction, and how wide its intervals must be."""

import copy
import math
from collections import OrderedDict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from softgauge.arrays import Floats, Ints
from softgauge.serving.correction import Correction, RunningBias
from softgauge.serving.intervals import Width

MOST_AWAITED = 100_000  # answers whose labels may yet come
MOST_EARLY = 1000


class Issued(NamedTuple):
    time: int
    uncorrected: Sequence[float]
    bias: float
    halves: Sequence[float]


class ForecastFeedback:
    """Each row's measured target judges the forecasts that were made for its time."""

    def __init__(self, horizon: int, period_ns: int) -> None:
        self._period_ns, self._widths = period_ns, [Width() for _ in range(horizon)]
        self._issued: deque[Issued] = deque(maxlen=horizon)

    def answer(
        self, times: Ints, names: Sequence[Hashable], values: Floats, halves: Floats, labels: Floats
    ) -> tuple[Floats, Floats]:
        widened = []
        for time, row, usual, label in zip(
            times.tolist(), values.tolist(), halves.tolist(), labels.tolist(), strict=True
        ):
            for issued in self._issued if not math.isnan(label) else ():
                step = (time - issued.time) // self._period_ns - 1
                if 0 <= step < len(row) and not math.isnan(error := label - issued.uncorrected[step]):
                    self._widths[step].learn(abs(error) > issued.halves[step], pending=step + 1)
            widened.append([half * width.factor for half, width in zip(usual, self._widths, strict=True)])
            self._issued.append(Issued(time, row, 0.0, widened[-1]))
        return values, np.reshape(widened, halves.shape)

    def note_label(self, name: Hashable, label: float) -> None:
        """A forecast's labels are its own later rows."""

    def copy(self) -> ForecastFeedback:
        return copy.deepcopy(self)


class LateLabelFeedback:
    """A row's own label counts from `delay` after its time, whether it came with the row or afterwards."""

    def __init__(self, correction: Correction) -> None:
        self._delay_ns, self._bias, self._width = correction.delay_ns, RunningBias(correction), Width()
        self._awaited: OrderedDict[Hashable, Issued] = OrderedDict()
        self._labelled: deque[tuple[Issued, float]] = deque()
        self._early: OrderedDict[Hashable, float] = OrderedDict()  # labels that came before their rows
        self._lately: deque[int] = deque()

    def answer(
        self, times: Ints, names: Sequence[Hashable], values: Floats, halves: Floats, labels: Floats
    ) -> tuple[Floats, Floats]:
        biases, widened = [], []
        columns = (times, values[:, 0], halves[:, 0], labels)
        for name, time, value, usual, label in zip(names, *(column.tolist() for column in columns), strict=True):
            while self._labelled and self._labelled[0][0].time + self._delay_ns <= time:
                self._learn(*self._labelled.popleft())
            biases.append(self._bias.at(time))
            widened.append(usual * self._width.factor)
            if not math.isnan(value):
                self._awaited[name] = Issued(time, (value,), biases[-1], widened[-1:])
                self.note_label(name, self._early.pop(name, label) if math.isnan(label) else label)
                if len(self._awaited) > MOST_AWAITED:
                    self._awaited.popitem(last=False)
        return values + np.reshape(biases, values.shape), np.reshape(widened, halves.shape)

    def note_label(self, name: Hashable, label: float) -> None:
        if math.isnan(label):
            return
        if issued := self._awaited.pop(name, None):
            place = len(self._labelled)
            while place and self._labelled[place - 1][0].time > issued.time:
                place -= 1
            self._labelled.insert(place, (issued, label))
        else:
            self._early[name] = label
            if len(self._early) > MOST_EARLY:
                self._early.popitem(last=False)

    def _learn(self, issued: Issued, label: float) -> None:
        error = label - issued.uncorrected[0]
        self._bias.learn(issued.time, error)
        self._width.learn(abs(error - issued.bias) > issued.halves[0], pending=self._pending(issued.time))

    def _pending(self, time: int) -> int:
        """About how many labels are on their way at once, from how many came in the last delay."""
        self._lately.append(time)
        while self._lately[0] <= time - self._delay_ns:
            self._lately.popleft()
        return len(self._lately)

    def copy(self) -> LateLabelFeedback:
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin


Feedback = ForecastFeedback | LateLabelFeedback
