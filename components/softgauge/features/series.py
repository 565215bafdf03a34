"""The input series that every forecaster reads, and how much history each row has."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field

from softgauge.core.arrays import Floats, Ints, Mask, any_of
from softgauge.core.rows import Rows, RunIndex
from softgauge.core.sensor import DOUBTFUL_RANGES, FAR_OUTSIDE, UNUSABLE_RANGES, Estimate, Model, Training
from softgauge.core.stored import Stored
from softgauge.features.lagged_inputs import TOO_LITTLE_HISTORY

TARGET = "~target"  # the target as known at each row, which may be a held value
MEASURED = "~measured"  # the target where it was really measured: the source of labels

# The same for every candidate, so that one with a long window predicts as many rows as the others.
FEWEST_ROWS = 5
LEAST_COVERAGE = 0.98


def live_inputs(inputs: pd.DataFrame, coverage: float, fewest: float = 0.5) -> list[str]:
    """Those that move, and are present on that share of the rows, lately too.

    A row with less than the share `fewest` of all inputs is a general outage, which counts against no single one.
    """
    present = inputs.notna()
    present = present[present.mean(axis=1) >= fewest]
    alive = (present.mean() >= coverage) & (present.tail(len(present) // 10 + 1).mean() >= coverage)
    return list(inputs.columns[alive & (inputs.max() > inputs.min())])


class Series(Stored):
    names: list[str]  # the target first
    usual: float | None = None  # a constant that replaces the target's series, if its past is not known
    seen: dict[str, tuple[float, float]] = Field(default_factory=dict)  # each input's lowest and highest in training

    @classmethod
    def of(cls, training: Training, offered: Sequence[str], usual: float | None = None) -> Self:
        """The target, and every offered input that varies and is nearly always present, in the newest rows too."""
        inputs = training.rows.table[sorted(offered)].iloc[training.train_rows]
        low, high, names = inputs.min(), inputs.max(), live_inputs(inputs, LEAST_COVERAGE)
        seen = {name: (low[name], high[name]) for name in names if not name.startswith("~")}
        return cls(names=[TARGET, *names], usual=usual, seen=seen)

    @property
    def fewest_rows(self) -> int:
        return FEWEST_ROWS if self.usual is None else 1

    @cached_property
    def columns(self) -> list[str]:
        return [name for name in self.names if not name.startswith("~")]

    @cached_property
    def _key(self) -> str:
        """A cache key by value, so that a blend's members with equal series share derived arrays."""
        return self.model_dump_json()

    @cached_property
    def _ranges(self) -> Floats:
        return np.reshape(list(self.seen.values()), (-1, 2)).T

    @cached_property
    def _near(self) -> tuple[Floats, Floats]:
        """Bounds that are well short of doubtful, and quick to test."""
        low, high = self._ranges
        return low - 0.9 * DOUBTFUL_RANGES * (high - low), high + 0.9 * DOUBTFUL_RANGES * (high - low)

    def read(self, rows: Rows) -> tuple[Floats, RunIndex]:
        """(rows, series), and a history that also restarts wherever one of the series is blank."""

        def compute() -> tuple[Floats, RunIndex]:
            if self.usual is None:
                values = rows.matrix(self.names)
            else:
                values = np.empty((len(rows), len(self.names)))
                values[:, 0], values[:, 1:] = self.usual, rows.matrix(self.names[1:])
            if not any_of(np.isnan(values)):
                return np.ascontiguousarray(values), rows.history
            blank = np.isnan(values).any(axis=1)
            restarts = (rows.history.position == 0) | blank | np.roll(blank, 1)
            history = RunIndex(np.cumsum(restarts))
            history.position[blank] = -1
            return np.nan_to_num(values), history

        return rows.derived(("series", self.usual, *self.names), compute)

    def windows(self, rows: Rows, asked: Ints, length: int) -> tuple[Floats, Mask, dict[str, Mask]]:
        """Returns (asked, length, series) windows, oldest first; the rows with no estimate; and quality flags."""
        return rows.in_this_step((self._key, length), asked, lambda: self._windows(rows, asked, length))

    def _windows(self, rows: Rows, asked: Ints, length: int) -> tuple[Floats, Mask, dict[str, Mask]]:
        values, history = self.read(rows)
        earlier, available = history.back(asked, np.arange(length)[::-1]), history.position[asked] + 1
        unusable, quality_flags = available < self.fewest_rows, {}
        for name, beyond in self._beyond_training(rows).items():
            quality_flags[f"{name} is blank"] = np.isnan(beyond[asked])
            farthest = np.nan_to_num(beyond[earlier]).max(axis=1)
            quality_flags[FAR_OUTSIDE.format(name)] = farthest > DOUBTFUL_RANGES
            unusable |= farthest > UNUSABLE_RANGES
        quality_flags[TOO_LITTLE_HISTORY] = available < max(length, self.fewest_rows)
        return values[earlier], unusable, quality_flags

    def _beyond_training(self, rows: Rows) -> dict[str, Floats]:
        """For inputs that are ever blank or far out: each reading's distance from the training range, in its widths."""

        def compute() -> dict[str, Floats]:
            (low, high), readings = self._ranges, rows.matrix(list(self.seen))
            if np.count_nonzero((readings >= self._near[0]) & (readings <= self._near[1])) == readings.size:
                return {}
            beyond = np.maximum(low - readings, readings - high) / (high - low)
            ever = ~(beyond <= DOUBTFUL_RANGES).all(axis=0)
            return {list(self.seen)[place]: beyond[:, place].copy() for place in np.flatnonzero(ever)}

        return rows.derived(("beyond", self._key), compute)


class LastValue(Model):
    format = "last-value/1"
    horizon: int

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        window, too_short, quality_flags = Series(names=[TARGET]).windows(rows, asked, 1)
        return Estimate(np.where(too_short[:, None], np.nan, window[:, 0]).repeat(self.horizon, axis=1), quality_flags)
