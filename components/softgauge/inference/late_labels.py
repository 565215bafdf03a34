"""What late labels teach a model in service: its drift correction, and how wide its intervals must be.

It follows from the labels and the model's own answers, in time order, and not from the order in which they came.
So a label that is corrected, or comes after newer ones, counts as if it had been right and on time.
"""

import copy
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from softgauge.core.arrays import Floats, Mask
from softgauge.core.interval_width import Width
from softgauge.data.label_faults import LabelCheck
from softgauge.inference.correction import Bias, Correction, RunningBias

MOST_REMEMBERED = 100_000  # answers, and labels
CHECKPOINT_EVERY = 256  # labels

Name = tuple[Any, ...]  # a row's time in nanoseconds, and its keys
Label = tuple[Name, int, float]  # its row, its own time, and its value


class Issued(NamedTuple):
    """A model's answer before any learning."""

    value: float
    half_width: float
    sound: bool


class Learnt(NamedTuple):
    """The state just after a label."""

    bias: Bias
    widening: float
    fault: str = ""
    earlier: int = 0  # labels before it that turned out to share its verdict


class LateLabels:
    def __init__(self, correction: Correction, trusting: bool = False) -> None:
        """`trusting` leaves out the checks for runs of bad labels and for lasting offsets."""
        self._delay, self._rule, self._trusting = correction.delay, RunningBias(correction, not trusting), trusting
        self._labels: dict[Name, Mapping[int, float]] = {}  # a period may hold several
        self._names: list[Name] = []  # of those, in order
        self._times: list[int] = []
        self._learnt = [Learnt(self._rule.start, 1.0)]  # before the first label, and after each that has been due
        self._checks = [LabelCheck()]  # as it stood before every CHECKPOINT_EVERY labels
        self._check = LabelCheck()
        self._issued: dict[Name, Issued] = {}
        self._inherited: Mapping[Name, Issued] = {}

    def branch(self) -> LateLabels:
        """A copy that carries on by itself. Its rows may lack history, or be a what-if, so our sound answers stand."""
        twin = copy.copy(self)
        twin._labels, twin._names, twin._learnt = self._labels.copy(), self._names.copy(), self._learnt.copy()
        twin._times, twin._checks, twin._check = self._times.copy(), self._checks.copy(), self._check.copy()
        twin._inherited = {**self._inherited, **self._issued} if self._inherited else self._issued.copy()
        twin._issued = {}
        return twin

    def moved(self, old: LateLabels, new: LateLabels) -> LateLabels:
        """This branch of `old`, as a branch of `new`. A label that changed between the two is the latest word."""
        twin = new.branch()
        twin.note(
            (name, time, value)
            for name, own in self._labels.items()
            for time, value in own.items()
            if value != old._label_at(name, time) == new._label_at(name, time)
        )
        for name, issued in self._issued.items():
            twin._issue(name, issued)
        return twin

    def note(self, labels: Iterable[Label]) -> None:
        for name, time, value in labels:
            known = self._labels.get(name)
            if known and known.get(time) == value:
                continue
            self._labels[name] = {**(known or {}), time: value}
            place = bisect_left(self._names, name)
            if not known:
                self._names.insert(place, name)
                self._times.insert(place, name[0])
            self._unlearn_from(place)

    def answer(self, names: Sequence[Name], values: Floats, halves: Floats, sound: Mask) -> tuple[Floats, Floats]:
        """The corrected values, and their intervals' half-widths."""
        biases, widenings = [], []
        for name, value, half, is_sound in zip(
            names, values[:, 0].tolist(), halves[:, 0].tolist(), sound.tolist(), strict=True
        ):
            learnt = self._known_at(name[0])
            biases.append(self._rule.at(learnt.bias, name[0]))
            widenings.append(learnt.widening)
            if not math.isnan(value):
                self._issue(name, Issued(value, half, is_sound))
        self._forget_the_oldest()
        return values + np.reshape(biases, values.shape), halves * np.reshape(widenings, halves.shape)

    def learn_all(self) -> None:
        """Once, for all the branches to come."""
        self._learn_first(len(self._names))

    def left_out(self) -> list[tuple[int, str]]:
        """The time and fault of each label that has been due, and is not believed."""
        faults: list[str] = []
        for learnt in self._learnt[1:]:
            earlier = min(learnt.earlier, len(faults))
            faults[len(faults) - earlier :] = [learnt.fault] * (earlier + 1)
        return [(name[0], fault) for name, fault in zip(self._names, faults, strict=False) if fault]

    def _label_at(self, name: Name, time: int) -> float | None:
        return self._labels.get(name, {}).get(time)

    def _issue(self, name: Name, issued: Issued) -> None:
        inherited = self._inherited.get(name)
        if (inherited and inherited.sound) or self._issued.get(name, inherited) == issued:
            return
        self._issued[name] = issued
        if name in self._labels:
            self._unlearn_from(bisect_left(self._names, name))

    def _known_at(self, time: int) -> Learnt:
        due = self._delay.count_known(self._times, time)
        self._learn_first(due)
        return self._learnt[due]

    def _learn_first(self, count: int) -> None:
        for place in range(len(self._learnt) - 1, count):
            fault, earlier = ("", 0) if self._trusting else self._check.judge(self._value(place))
            first = max(place - earlier, 0)
            bias, widening = self._learnt[first][:2]
            for believed in range(first, place + 1) if not fault else ():
                bias, widening = self._learn(believed, bias, widening)
            self._learnt.append(Learnt(bias, widening, fault, earlier))
            if (place + 1) % CHECKPOINT_EVERY == 0:
                self._checks.append(self._check.copy())

    def _learn(self, place: int, bias: Bias, widening: float) -> tuple[Bias, float]:
        name = self._names[place]
        if (issued := self._issued.get(name) or self._inherited.get(name)) is None:
            return bias, widening
        time, error = name[0], self._value(place) - issued.value
        due_then = min(self._delay.count_known(self._times, time), place)
        then, width = self._learnt[due_then], Width()
        width.factor = widening
        missed = abs(error - self._rule.at(then.bias, time)) > issued.half_width * then.widening
        width.learn(missed, pending=place + 1 - due_then)
        return self._rule.after(bias, time, error), width.factor

    def _value(self, place: int) -> float:
        values = self._labels[self._names[place]].values()
        return sum(values) / len(values)

    def _unlearn_from(self, place: int) -> None:
        if place < len(self._learnt) - 1:
            checkpoint = place // CHECKPOINT_EVERY
            del self._checks[checkpoint + 1 :], self._learnt[checkpoint * CHECKPOINT_EVERY + 1 :]
            self._check = self._checks[-1].copy()

    def _forget_the_oldest(self) -> None:
        if len(self._issued) > 1.5 * MOST_REMEMBERED:
            self._issued = dict(islice(self._issued.items(), len(self._issued) - MOST_REMEMBERED, None))
        if len(self._learnt) > 1.5 * MOST_REMEMBERED:
            checkpoints = (len(self._learnt) - MOST_REMEMBERED) // CHECKPOINT_EVERY
            count = checkpoints * CHECKPOINT_EVERY
            for name in self._names[:count]:
                del self._labels[name]
            del self._names[:count], self._times[:count], self._learnt[:count], self._checks[:checkpoints]
