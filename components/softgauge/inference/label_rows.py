"""Keeps track of which row each label belongs to, while readings and labels arrive in any order."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

from softgauge.core.arrays import Ints
from softgauge.core.sensor import Kind
from softgauge.core.settings import Settings

MOST_REMEMBERED = 100_000  # times of readings, and of labels
RECENT_READINGS = 32  # by which a kind may judge how old a reading can be
NO_ROW = -(2**63)

Move = tuple[int, int, int]  # a label's own time, the row that it had, and the row that it has now


class LabelRows:
    def __init__(self, kind: Kind[Settings]) -> None:
        self._kind = kind
        self._readings: list[int] = []
        self._labels: list[int] = []
        self._rows: dict[int, int] = {}
        self.forgotten_until = NO_ROW  # it cannot tell the row of a label from then or before

    def copy(self) -> LabelRows:
        twin = copy.copy(self)
        twin._readings, twin._labels, twin._rows = self._readings.copy(), self._labels.copy(), self._rows.copy()
        return twin

    @property
    def readings(self) -> list[int]:
        return self._readings

    def add_labels(self, times: list[int]) -> list[int]:
        """Returns the row of each."""
        if new := _insert(self._labels, times):
            self._rows.update(zip(new, self._rows_of(new), strict=True))
        return [self._rows[time] for time in times]

    def add_readings(self, times: Iterable[int]) -> list[Move]:
        if not (new := _insert(self._readings, times)):
            return []
        later = self._labels[bisect_left(self._labels, new[0]) :]
        found = zip(later, self._rows_of(later) if later else (), strict=True)
        moves = [(time, self._rows[time], row) for time, row in found if row != self._rows[time]]
        self._rows.update((time, row) for time, _, row in moves)
        return moves

    def forget_the_oldest(self) -> None:
        if len(self._readings) > 1.5 * MOST_REMEMBERED:
            self.forget_until(self._readings[-MOST_REMEMBERED])

    def forget_until(self, time: int) -> None:
        self.forgotten_until, count = max(self.forgotten_until, time), bisect_right(self._labels, time)
        for label in self._labels[:count]:
            del self._rows[label]
        del self._labels[:count], self._readings[: max(bisect_right(self._readings, time) - RECENT_READINGS, 0)]

    def forget_after(self, time: int) -> None:
        count = bisect_right(self._labels, time)
        for label in self._labels[count:]:
            del self._rows[label]
        del self._labels[count:], self._readings[bisect_right(self._readings, time) :]

    def _rows_of(self, times: list[int]) -> list[int]:
        first = max(bisect_left(self._readings, times[0]) - RECENT_READINGS, 0)
        readings: Ints = np.array(self._readings[first : bisect_right(self._readings, times[-1])], np.int64)
        rows, has_row = self._kind.rows_of_labels(np.array(times), readings)
        return list(np.where(has_row, rows, NO_ROW).tolist())


def _insert(known: list[int], times: Iterable[int]) -> list[int]:
    """Keeps `known` in order, and returns those that are new to it, in order."""
    if not (new := sorted(set(times))):
        return new
    first = bisect_left(known, new[0])
    later = set(known[first:])
    if new := [time for time in new if time not in later]:
        known[first:] = sorted([*known[first:], *new])
    return new
