"""The input series that every forecaster reads, and how much past each row has."""

from __future__ import annotations

from typing import Self

import numpy as np

from softgauge.arrays import Floats, Ints, Mask
from softgauge.rows import REPAIRED, RUN, STOPPED, History, Rows
from softgauge.sensor import Estimate, Model, Training
from softgauge.stored import Stored

TARGET = "~target"  # the target as known at each row, which may be a held value
MEASURED = "~measured"  # the target where it was really measured: the source of labels

# The same for every candidate, so that a long window costs none of them coverage.
FEWEST_ROWS = 5
LEAST_COVERAGE = 0.98


class Series(Stored):
    names: list[str]  # the target first
    usual: float | None = None  # stands in for the target where its past is not known

    @classmethod
    def of(cls, training: Training, leaving_out: str = "", usual: float | None = None) -> Self:
        """The target, and every input that moves and is nearly always there, lately too."""
        table = training.rows.table.iloc[training.taught]
        inputs = table.drop(columns=["time", TARGET, MEASURED, REPAIRED, RUN, STOPPED, leaving_out], errors="ignore")
        present = inputs.notna()
        alive = (present.mean() >= LEAST_COVERAGE) & (present.tail(len(table) // 10 + 1).mean() >= LEAST_COVERAGE)
        return cls(names=[TARGET, *sorted(inputs.columns[alive & (inputs.max() > inputs.min())])], usual=usual)

    @property
    def fewest_rows(self) -> int:
        return FEWEST_ROWS if self.usual is None else 1

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if not name.startswith("~")]

    def read(self, rows: Rows) -> tuple[Floats, History]:
        """(rows, series), and a history that also restarts wherever one of the series is blank."""

        def compute() -> tuple[Floats, History]:
            table = rows.table if self.usual is None else rows.table.assign(**{TARGET: self.usual})
            values = table[self.names].to_numpy(dtype=np.float64)
            blank = np.isnan(values).any(axis=1)
            restarts = (rows.history.position == 0) | blank | np.roll(blank, 1)
            history = History(np.cumsum(restarts))
            history.position[blank] = -1
            return np.nan_to_num(values), history

        return rows.derived(("series", self.usual, *self.names), compute)

    def windows(self, rows: Rows, asked: Ints, length: int) -> tuple[Floats, Mask, dict[str, Mask]]:
        """(asked, length, series), oldest first; where the past is too short to use; and the doubts."""
        values, history = self.read(rows)
        available = history.position[asked] + 1
        doubts = {"too little history since the last gap or missing input": available < max(length, self.fewest_rows)}
        return values[history.back(asked, np.arange(length)[::-1])], available < self.fewest_rows, doubts


class LastValue(Model):
    format = "last-value/1"
    horizon: int

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        window, too_short, doubts = Series(names=[TARGET]).windows(rows, asked, 1)
        return Estimate(np.where(too_short[:, None], np.nan, window[:, 0]).repeat(self.horizon, axis=1), doubts)
