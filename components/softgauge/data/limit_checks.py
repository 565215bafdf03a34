"""Tests rows against all of a suite's limits at once. One by one, they would cost a step more than its model does."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from softgauge.core.arrays import Mask, any_of
from softgauge.core.rows import Rows
from softgauge.data.suite import Limit, outside

FEW_ROWS = 500


class LimitChecks:
    def __init__(self, limits: Sequence[Limit]) -> None:
        self._limits = limits
        self._ranges = [number for number, limit in enumerate(limits) if limit.bounds]
        self._others = [number for number, limit in enumerate(limits) if not limit.bounds]
        self._columns = tuple(limits[number].column for number in self._ranges)
        self._low, self._high = np.reshape([limit.bounds for limit in limits if limit.bounds], (-1, 2)).T
        self._breaks = lru_cache(4096, typed=True)(self._is_broken_by)

    def broken(self, rows: Rows) -> list[tuple[Limit, Mask]]:
        """The limits that any row breaks, in their order, and where."""
        found = {}
        if self._ranges and any_of(cells := outside(rows.matrix(self._columns), self._low, self._high)):
            found = dict(zip(self._ranges, cells.T, strict=True))
        for number in self._others:
            limit = self._limits[number]
            values = rows.values(limit.column)
            # A stream meets the same few trucks or codes again and again. A blank is unequal to itself.
            is_few = len(values) <= FEW_ROWS and limit.column != "time"
            if not is_few or any(self._breaks(number, value) for value in set(values.tolist()) if value == value):
                found[number] = limit.broken_by(values)
        return [(self._limits[number], found[number]) for number in sorted(found) if found[number].any()]

    def _is_broken_by(self, number: int, value: Any) -> bool:
        return bool(self._limits[number].broken_by(np.array([value])).any())
