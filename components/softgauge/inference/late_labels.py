"""A model's labels and its own answers to their rows, from which its learner's state at any moment follows.

That state depends on the labels' times, and not on the order in which they came. So a label that is corrected,
or comes after newer ones, counts as if it had been right and on time.
"""

import copy
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from softgauge.core.arrays import Floats, Mask
from softgauge.data.label_faults import LabelCheck
from softgauge.inference.label_rows import NO_ROW, LabelRows
from softgauge.inference.learner import FAR, Example, Issued, Learner, Learnt, State

MOST_REMEMBERED = 100_000  # answers, and labels
CHECKPOINT_EVERY = 64  # labels. Older checkpoints are thinned, so their number grows with the logarithm of the labels'
ROWS_AT_ONCE = 4096

Name = tuple[Any, ...]  # a row's time in nanoseconds, and its keys
Label = tuple[Name, int, float]  # its row, its own time, and its value


class Verdict(NamedTuple):
    fault: str = ""
    earlier: int = 0  # labels before it that turned out to share it


class Cursor(NamedTuple):
    """The learner after some number of labels."""

    place: int
    state: State
    before_repeats: State  # before the newest value first came, in case the analyser proves to be stuck on it
    check: LabelCheck


_place = attrgetter("place")


class LateLabels:
    def __init__(self, learner: Learner, trusting: bool = False, label_rows: LabelRows | None = None) -> None:
        """`trusting` leaves out the checks for runs of bad labels. `label_rows` overrules the names that they bring."""
        self._label_rows = label_rows
        self.learner, self._trusting = learner, trusting
        self._labels: dict[Name, Mapping[int, float]] = {}  # a period may hold several
        self._names: list[Name] = []  # of those, in order
        self._times: list[int] = []  # from which their delays count
        self._verdicts: list[Verdict] = []  # on those that have been due
        self._cursor = Cursor(0, learner.start, learner.start, LabelCheck())
        self._checkpoints = [_apart(self._cursor)]
        self._issued: dict[Name, Issued] = {}
        self._inherited: Mapping[Name, Issued] = {}

    def branch(self) -> LateLabels:
        """A copy that carries on by itself. Its rows may lack history, or be a what-if, so our sound answers stand."""
        twin = copy.copy(self)
        twin._labels, twin._names, twin._times = self._labels.copy(), self._names.copy(), self._times.copy()
        twin._verdicts, twin._checkpoints = self._verdicts.copy(), self._checkpoints.copy()
        twin._cursor, twin._label_rows = _apart(self._cursor), self._label_rows and self._label_rows.copy()
        twin._inherited = {**self._inherited, **self._issued} if self._inherited else self._issued.copy()
        twin._issued = {}
        return twin

    def moved(self, old: LateLabels, new: LateLabels) -> LateLabels:
        """This branch of `old`, as a branch of `new`. A label that changed between the two is the latest word."""
        twin = new.branch()
        twin.note_readings(self._label_rows.readings if self._label_rows else ())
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
        if self._label_rows:
            labels = list(labels)
            rows = self._label_rows.add_labels([time for _, time, _ in labels])
            labels = [(_name(row, time), time, value) for row, (_, time, value) in zip(rows, labels, strict=True)]
        for name, time, value in labels:
            if self._label_at(name, time) != value:
                self._put(name, {**self._labels.get(name, {}), time: value})

    def note_readings(self, times: Iterable[int]) -> None:
        """A label may have come before the readings that it belongs to."""
        for time, before, now in self._label_rows.add_readings(times) if self._label_rows else ():
            others = dict(self._labels.get(name := _name(before, time), {}))
            if (value := others.pop(time, None)) is not None:
                self._put(name, others)
                self._put(_name(now, time), {**self._labels.get(_name(now, time), {}), time: value})

    def _put(self, name: Name, labels: Mapping[int, float]) -> None:
        place, count = bisect_left(self._names, name), int(self._labels.pop(name, None) is not None)
        self._names[place : place + count] = [name] if labels else []
        self._times[place : place + count] = [max(name[0], *labels)] if labels else []
        if labels:
            self._labels[name] = labels
        self._unlearn_from(place)

    def answer(self, names: Sequence[Name], values: Floats, halves: Floats, sound: Mask, features: Floats) -> Learnt:
        """For rows in time order, from the model's own `values` and the labels that were known by each row's time."""
        learner, times = self.learner, [name[0] for name in names]
        packed = map(np.ndarray.tobytes, features)
        issued = map(Issued, values.tolist(), halves.tolist(), sound.tolist(), packed, strict=True)
        for name, own in zip(names, issued, strict=True):
            if not math.isnan(own.value):
                self._issue(name, own)
        learnt = Learnt(*np.empty((3, len(values))))
        moments, first, since = np.array(times), 0, learner.since
        for (due, _), run in groupby((learner.delay.count_known(self._times, time), time > since) for time in times):
            known, beyond = learner.at(self._state_after(due), times[first]).known[-1], first + len(list(run))
            for start in range(first, beyond, ROWS_AT_ONCE):
                part = slice(start, min(start + ROWS_AT_ONCE, beyond))
                found = learner.answer(known, moments[part], values[part], features[part])
                for column, own_part in zip(learnt, found, strict=True):
                    column[part] = own_part
            first = beyond
        self._forget_the_oldest()
        return learnt

    def left_out(self) -> list[tuple[int, str]]:
        """The time and fault of each label that has been due, and is not believed."""
        faults: list[str] = []
        for fault, earlier in self._verdicts:
            shared = min(earlier, len(faults))
            faults[len(faults) - shared :] = [fault] * (shared + 1)
        return [(time, fault) for time, fault in zip(self._times, faults, strict=False) if fault]

    def _label_at(self, name: Name, time: int) -> float | None:
        return self._labels.get(name, {}).get(time)

    def _issue(self, name: Name, issued: Issued) -> None:
        inherited = self._inherited.get(name)
        if (inherited and inherited.sound) or self._issued.get(name, inherited) == issued:
            return
        self._issued[name] = issued
        if name in self._labels:
            self._unlearn_from(bisect_left(self._names, name))

    def _state_after(self, count: int) -> State:
        nearest = self._checkpoints[bisect_right(self._checkpoints, count, key=_place) - 1]
        if not nearest.place <= self._cursor.place <= count:
            self._cursor = _apart(nearest)
        while self._cursor.place < count:
            self._cursor = self._after_one_more(self._cursor)
            if self._cursor.place >= self._checkpoints[-1].place + CHECKPOINT_EVERY:
                self._checkpoints = _thinned([*self._checkpoints, _apart(self._cursor)])
        return self._cursor.state

    def _after_one_more(self, cursor: Cursor) -> Cursor:
        place, state, before_repeats, check = cursor
        value = self._value(place)
        if not place or value != self._value(place - 1):
            before_repeats = state
        fault, earlier = ("", 0) if self._trusting else check.judge(value)
        if not fault:
            for believed in range(max(place - earlier, 0), place + 1):
                before, state = state, self._learn(state, believed)
            if state.held_back and state.held_back.time == self._names[place][0]:
                fault, earlier = FAR, 0
            elif before.held_back and state.far_side and before.held_back.time == self._names[place - 1][0]:
                earlier = max(earlier, 1)
        elif earlier:
            state = before_repeats
        self._verdicts[place : place + 1] = [Verdict(fault, earlier)]
        return Cursor(place + 1, state, before_repeats, check)

    def _learn(self, state: State, place: int) -> State:
        name = self._names[place]
        if (issued := self._issued.get(name) or self._inherited.get(name)) is None:
            return state
        return self.learner.learn_one(state, Example(name[0], issued, self._value(place)))[0]

    def _value(self, place: int) -> float:
        values = self._labels[self._names[place]].values()
        return sum(values) / len(values)

    def _unlearn_from(self, place: int) -> None:
        if place < len(self._verdicts):
            del self._verdicts[place:], self._checkpoints[bisect_right(self._checkpoints, place, key=_place) :]
            if place < self._cursor.place:
                self._cursor = _apart(self._checkpoints[-1])

    def _forget_the_oldest(self) -> None:
        if self._label_rows:
            self._label_rows.forget_the_oldest()
        if len(self._issued) > 1.5 * MOST_REMEMBERED:
            forgotten = len(self._issued) - MOST_REMEMBERED
            self._issued = {
                name: issued
                for place, (name, issued) in enumerate(self._issued.items())
                if place >= forgotten or name in self._labels
            }
        if (place := self._cursor.place) > MOST_REMEMBERED:
            kept = [each for each in self._checkpoints if place - each.place <= MOST_REMEMBERED * 0.75]
            count = kept[0].place
            for name in self._names[:count]:
                del self._labels[name]
                self._issued.pop(name, None)
            del self._names[:count], self._times[:count], self._verdicts[:count]
            *self._checkpoints, self._cursor = (
                each._replace(place=each.place - count) for each in [*kept, self._cursor]
            )


def _name(row: int, time: int) -> Name:
    """A label with no row keeps its own time, at which there is no answer to hold it against."""
    return (time if row == NO_ROW else row,)


def _apart(cursor: Cursor) -> Cursor:
    """Its check is the one part that changes in place."""
    return cursor._replace(check=cursor.check.copy())


def _thinned(checkpoints: list[Cursor]) -> list[Cursor]:
    """One goes when the gap that it leaves is no longer than its age, so going back costs twice the way at most."""
    kept, newest = checkpoints[:1], checkpoints[-1].place
    for checkpoint, following in pairwise(checkpoints[1:]):
        if following.place - kept[-1].place > newest - following.place:
            kept.append(checkpoint)
    return [*kept, checkpoints[-1]]
