"""How wide a forecast's intervals must be, from the rows that its stream has since seen."""

import copy
import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge.core.arrays import Floats, Ints
from softgauge.core.interval_width import Width


class IssuedForecast(NamedTuple):
    time: int
    values: Sequence[float]
    halves: Sequence[float]


class ForecastFeedback:
    """Each row's measured target judges the forecasts that were made for its time."""

    def __init__(self, horizon: int, period_ns: int) -> None:
        self._period_ns, self._widths = period_ns, [Width() for _ in range(horizon)]
        self._issued: deque[IssuedForecast] = deque(maxlen=horizon)
        self._before_open_period: tuple[int, list[Width], deque[IssuedForecast]] | None = None

    def widened(self, times: Ints, values: Floats, halves: Floats, labels: Floats, open_period: int | None) -> Floats:
        """More readings may come for `open_period`, which is then answered again."""
        widened = []
        for time, row, usual, label in zip(
            times.tolist(), values.tolist(), halves.tolist(), labels.tolist(), strict=True
        ):
            if (before := self._before_open_period) and before[0] == time:
                _, self._widths, self._issued = before
            self._before_open_period = (
                (time, copy.deepcopy(self._widths), self._issued.copy()) if time == open_period else None
            )
            for issued in self._issued if not math.isnan(label) else ():
                step = (time - issued.time) // self._period_ns - 1
                if 0 <= step < len(row) and not math.isnan(error := label - issued.values[step]):
                    self._widths[step].learn(abs(error) > issued.halves[step], pending=step + 1)
            widened.append([half * width.factor for half, width in zip(usual, self._widths, strict=True)])
            self._issued.append(IssuedForecast(time, row, widened[-1]))
        return np.reshape(widened, halves.shape)
