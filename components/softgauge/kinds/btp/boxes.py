"""A strand's wind boxes, and their temperatures when a thermocouple is missing."""

from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.settings import Section

MOST_DEAD = 2
FEWEST_ALIVE = 6
OFFSET_ROWS = 60


class Windboxes(Section):
    # A box with several thermocouples is a list, or several columns at one position.
    columns: list[str | list[str]] = Field(default=[f"box_{number:02d}" for number in range(1, 25)], min_length=4)
    positions: list[float] | None = None  # None: the boxes' numbers, 1, 2, 3…
    fit: int = Field(default=10, ge=4)  # how many of the last boxes the cubic goes through
    rising_c: float = 180.0

    @model_validator(mode="after")
    def _one_rising_position_a_box(self) -> Self:
        if self.positions is not None and len(self.positions) != len(self.columns):
            raise ValueError(f"there are {len(self.columns)} columns but {len(self.positions)} positions")
        if not all(self.columns) or len(set(self.thermocouples)) < len(self.thermocouples):
            raise ValueError("a column is blank, or listed twice")
        if len(self.places) < 4 or (np.diff(self.places) <= 0).any():
            raise ValueError("positions must rise from the feed end to the discharge end, over at least four boxes")
        return self

    @cached_property
    def boxes(self) -> list[tuple[float, list[str]]]:
        """Each box's position and thermocouples."""
        placed = zip(self.positions or range(1, len(self.columns) + 1), self.columns, strict=True)
        return [
            (float(place), [name for _, entry in group for name in ([entry] if isinstance(entry, str) else entry)])
            for place, group in groupby(placed, key=lambda pair: pair[0])
        ]

    @cached_property
    def places(self) -> Floats:
        return np.array([place for place, _ in self.boxes])

    @cached_property
    def thermocouples(self) -> list[str]:
        return [name for _, names in self.boxes for name in names]

    @cached_property
    def fitted(self) -> list[str]:
        return [name for _, names in self.boxes[-self.fit :] for name in names]

    @cached_property
    def _firsts_and_counts(self) -> tuple[Ints, Ints]:
        counts = np.array([len(names) for _, names in self.boxes])
        return np.cumsum(counts) - counts, counts

    def temperatures(self, rows: Rows) -> Floats:
        """(rows, boxes)."""
        readings, (firsts, counts) = rows.matrix(self.thermocouples), self._firsts_and_counts
        return readings if len(firsts) == readings.shape[1] else np.add.reduceat(readings, firsts, axis=1) / counts

    def stand_in(self, table: pd.DataFrame) -> pd.DataFrame:
        """Fill each missing thermocouple from its box's others, or else from a cubic through the other fitted boxes.

        Each keeps its last offset from the substitute. Leaving the thermocouple out would move the fitted peak.
        """
        table = table.copy()
        for _, names in (box for box in self.boxes if len(box[1]) > 1):
            _fill(table, names, {name: table[names].drop(columns=name).mean(axis=1) for name in names})
        fitted, profile = self.boxes[-self.fit :], self.temperatures(Rows(table))[:, -self.fit :]
        places = self.places[-self.fit :]
        powers = np.vander((places - places.mean()) / np.ptp(places), 4)
        missing = np.isnan(profile)
        for dead in np.unique(missing[missing.any(axis=1)], axis=0):
            if dead.sum() <= MOST_DEAD and (~dead).sum() >= FEWEST_ALIVE:
                curve = profile[:, ~dead] @ (powers @ np.linalg.pinv(powers[~dead])).T
                guesses = {
                    name: pd.Series(curve[:, box], table.index)
                    for box in np.flatnonzero(dead)
                    for name in fitted[box][1]
                }
                _fill(table, list(guesses), guesses, known=missing.sum(axis=1) == 0)
        return table


def _fill(
    table: pd.DataFrame, names: list[str], guesses: dict[str, pd.Series], known: np.ndarray | bool = True
) -> None:
    for name in names:
        if table[name].isna().any():
            seen = (table[name] - guesses[name])[table[name].notna() & known].dropna()
            offset = seen.rolling(OFFSET_ROWS, min_periods=1).mean().reindex(table.index).ffill().fillna(0)
            table[name] = table[name].fillna(guesses[name] + offset)
