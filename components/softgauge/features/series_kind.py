"""The base of every kind whose rows are periods."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from softgauge.core.arrays import Floats, Ints, Mask, any_of
from softgauge.core.rows import RUN, SET_ASIDE, Rows, nanoseconds
from softgauge.core.sensor import ANY_COLUMNS, STUCK_ROWS, Choice, Export, Kind, Range, Schema, Sections, Space
from softgauge.core.settings import Duration, Settings, duration
from softgauge.features import faults, series_drafting
from softgauge.features.wild import wild

SHORTEST_USUAL_RUN = 15  # rows
DSTED_SPACE: Space = {
    "hidden": Choice((20, 32, 48)),
    "dropout": Range(0.0, 0.3, 0.1),
    "denoise": Choice((True, False)),
    "teacher_forcing": Choice((False, True)),
    "batch": Choice((128, 64, 256)),
    "updates": Range(200, 2000, 600, log=True),
    "learning_rate": Range(1e-3, 3e-2, 1e-2, log=True),
    "weight_decay": Range(1e-7, 1e-3, 1e-5, log=True),
}


class SeriesSettings(Settings):
    period: Duration | None = None
    offset: Duration | None = None  # of the periods' ends from the round times
    inputs: list[str] | None = None
    window: int = Field(default=40, ge=2, le=1000)  # periods that a model may read
    hold: int = Field(default=5, ge=0)  # periods for which a missing input keeps its last value
    bridge: int = Field(default=0, ge=0, le=1000)  # periods with no row at all that are held over, and are no gap
    frozen_after: int = Field(default=15, ge=3)  # identical readings

    @model_validator(mode="after")
    def _time_is_no_input(self) -> Self:
        if "time" in [getattr(self, "target", None), *(self.inputs or ())]:
            raise ValueError("'time' can be neither the target nor an input")
        return self


class SeriesKind[S: SeriesSettings](Kind[S]):
    @abstractmethod
    def complete(self, measured: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
        """Add the kind's own columns to `held`. In `measured`, nothing is held and nothing is frozen."""

    @property
    def never_still(self) -> list[str]:
        """Columns that cannot be set-points, and whose frozen value is worse than none."""
        return []

    @property
    def impossible_steps(self) -> dict[str, float]:
        """For columns whose physics is known: a change in one period that no process makes."""
        return {}

    @cached_property
    def period(self) -> pd.Timedelta:
        """0 where rows keep their own times."""
        return duration(self.settings.period or "0s")

    @cached_property
    def period_ns(self) -> int:
        return self.period.value

    @cached_property
    def _offset(self) -> pd.Timedelta:
        return duration(self.settings.offset or "0s")

    @cached_property
    def _offset_ns(self) -> int:
        return self._offset.value

    def align(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each period's mean, stamped at its end: stamped at its start, a row would hold later readings."""
        return self.means_by(table, self.stamps(table["time"]))

    def means_by(self, table: pd.DataFrame, ends: pd.Series) -> pd.DataFrame:
        """One row for each of the `ends`, and for each period that is bridged."""
        notes = [name for name in table.columns if table[name].dtype == "str"]
        if ends.duplicated().any():
            means = table.drop(columns=["time", *notes]).groupby(ends).mean()
            firsts = {note: table[note][table[note] != ""].groupby(ends).first() for note in notes}
            table = means.assign(**firsts).reset_index()
        else:
            table = table.assign(time=ends)
        missing = table["time"].diff().to_numpy() / self.period.to_numpy() - 1 if self.period_ns else np.zeros(0)
        bridged = np.flatnonzero((missing > 0) & (missing <= self.settings.bridge))
        if len(bridged):
            steps = missing[bridged].astype(int)
            back = np.arange(steps.sum()) - np.repeat(np.cumsum(steps) - steps, steps) + 1
            added = pd.DataFrame({"time": table["time"].iloc[np.repeat(bridged, steps)] - back * self.period})
            table = pd.concat([table, added.astype(table["time"].dtype)]).sort_values("time", ignore_index=True)
        return table.fillna(dict.fromkeys(notes, ""))

    def wild(self, table: pd.DataFrame) -> pd.DataFrame:
        period, ends = pd.factorize(self.stamps(table["time"]), sort=True)
        if len(ends) == len(table):
            return super().wild(table)
        return wild(table[self.schema.readings(table)], period, self.impossible_steps)

    def period_ends(self, times: Ints) -> Ints:
        return times + (self._offset_ns - times) % self.period_ns if self.period_ns else times

    @property
    def most_bridged(self) -> float:
        return self.settings.bridge

    def needs_aligning(self, times: Ints) -> bool:
        return bool(self.period_ns) and super().needs_aligning(times)

    def examples_in(self, table: pd.DataFrame) -> int:
        return int(self.stamps(table.dropna(subset=list(self.schema.labels))["time"]).nunique())

    def faults(self, rows: Rows, readings: Sequence[str], first: int, *, two_sided: bool) -> dict[str, pd.DataFrame]:
        values, (never_still, impossible_steps) = rows.matrix(readings), self._physics(tuple(readings))
        frozen = faults.frozen(values, first, self.settings.frozen_after, never_still, two_sided)
        spiking = faults.spiking(values, first, lambda: self.run_numbers(rows), impossible_steps)
        if not (any_of(frozen) or any_of(spiking)):
            return {}
        return {
            fault: pd.DataFrame(cells, range(first, len(rows)), list(readings))
            for fault, cells in (("frozen", frozen), ("spiking", spiking))
        }

    def _physics(self, names: tuple[str, ...]) -> tuple[Mask, Floats]:
        if names not in self._physics_found:
            steps = [self.impossible_steps.get(name, np.nan) for name in names]
            self._physics_found[names] = np.isin(names, self.never_still), np.array(steps)
        return self._physics_found[names]

    @cached_property
    def _physics_found(self) -> dict[tuple[str, ...], tuple[Mask, Floats]]:
        return {}

    def repair(self, table: pd.DataFrame, suspect: Mapping[str, pd.DataFrame], *, two_sided: bool) -> pd.DataFrame:
        names = self.schema.readings(table)
        sound = pd.DataFrame(False, table.index, names)
        frozen, spiking = (suspect.get(fault, sound)[names] for fault in ("frozen", "spiking"))
        measured, held = table.copy(), table.copy()
        measured[names] = table[names].mask(frozen | spiking)
        held[names] = table[names].mask((frozen & np.isin(names, self.never_still)) | spiking)
        if self.settings.hold:
            stretch = self.runs(table) + np.cumsum((table[SET_ASIDE] != "").to_numpy())  # nothing is held over a stop
            held[names] = held[names].groupby(stretch).ffill(limit=self.settings.hold)
        return self.complete(measured, held)

    def run_numbers(self, rows: Rows, recent: Rows | None = None) -> Ints:
        if not self.period_ns:
            return super().run_numbers(rows, recent)
        starts = np.empty(len(rows), np.int64)
        starts[1:] = rows.time[1:] - rows.time[:-1] != self.period_ns
        starts[:1] = 1
        if recent and rows:
            starts[0] = int(recent.values(RUN)[-1]) + (int(rows.time[0] - recent.time[-1]) != self.period_ns)
        return np.add.accumulate(starts)

    def warnings(self, rows: Rows) -> list[str]:
        runs = int((rows.history.position == 0).sum())
        if runs < 10 or len(rows) > SHORTEST_USUAL_RUN * runs:
            return []
        return [
            f"Gaps break the rows into {runs:,} short stretches. If stamps are irregular, see `bridge` and `offset`."
        ]

    @property
    def memory(self) -> tuple[int, int]:
        return 1, max(self.settings.window + STUCK_ROWS, self.settings.frozen_after, faults.FEWEST) + 1

    def bearing_on_later_rows(self, table: pd.DataFrame, count: int) -> Ints:
        readings, period = table[self.schema.readings(table)], pd.factorize(self.stamps(table["time"]))[0]
        return faults.bearing_on(readings, period, count + self.settings.hold, self.settings.frozen_after)

    def offered_inputs(self, rows: Rows) -> list[str]:
        """Columns that were stored before `inputs` was narrowed, and the running condition's, are not among them."""
        own = self.own_schema()
        return own.readings(rows.table) if own.open_ended else [*own.inputs, *own.optional]

    def known_at(self, rows: Rows, ahead: int = 0) -> Ints:
        """A reading is known not to be frozen only some rows later."""
        later = ahead + self.settings.frozen_after
        if not self.period_ns:
            return rows.time[np.minimum(np.arange(len(rows)) + later, len(rows) - 1)]
        return nanoseconds(rows.table["time"] + later * self.period)

    @classmethod
    def export_schema(cls) -> Schema:
        return ANY_COLUMNS

    @classmethod
    def draft(cls, export: Export) -> Sections:
        return {"": series_drafting.timing(export)}

    def timing(self) -> dict[str, Any]:
        return {
            "period_s": self.period.total_seconds(),
            "offset_s": self._offset.total_seconds(),
        }
