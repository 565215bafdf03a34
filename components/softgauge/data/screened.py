"""What screening made of some rows, and why."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from softgauge.core.arrays import Texts, any_of
from softgauge.core.rows import REPAIRED, RUN, SET_ASIDE, Rows
from softgauge.core.sensor import Kind
from softgauge.core.settings import Settings

# Notes on a row, like SET_ASIDE and REPAIRED. Each is a reason, or "".
IDLE = "~idle"
BLANKED = "~blanked"  # the first limit that an input broke
BLANKED_LABEL = "~blanked_label"
OUT, WILD = "out of service", "spiking"  # faults of readings as they came

Notes = dict[str, Texts]


@dataclass
class Screened:
    kind: Kind[Settings]
    aligned: Rows  # usable or not, before any repair
    mended: Rows  # the same rows after it
    notes: Notes
    suspect: dict[str, pd.DataFrame]  # their cells, by fault

    def rows(self, recent: Rows | None = None) -> Rows:
        """The usable ones. Their runs carry on from those of `recent`."""
        rows = self.mended.assign(**{REPAIRED: self.notes[REPAIRED]})
        if any_of(set_aside := self.notes[SET_ASIDE]):
            rows = rows.take(~set_aside.astype(bool))
        return rows.assign(**{RUN: self.kind.run_numbers(rows, recent)})

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every aligned row, usable or not, with its notes."""
        return self.mended.assign(**self.notes).table

    @property
    def measured(self) -> pd.DataFrame:
        return self.aligned.table

    @property
    def measures(self) -> dict[str, pd.Series]:
        return {name: pd.Series(values) for name, values in self.kind.measures(self.aligned).items()}

    @property
    def usable(self) -> pd.Series:
        return self.table[SET_ASIDE] == ""

    @property
    def idle(self) -> pd.Series:
        """The plant was not running."""
        return self.table[IDLE] != ""

    def findings(self) -> pd.DataFrame:
        """What was done to which row, and why."""
        table = self.table
        actions = {
            "set aside": table[SET_ASIDE],
            "repaired": table[REPAIRED].where(self.usable, ""),
            "value dropped": table[BLANKED].where(self.usable & (table[REPAIRED] == ""), ""),
            "label dropped": table[BLANKED_LABEL].where(self.usable, ""),
        }
        names = table[self.kind.schema.row_name]
        found = [names.assign(action=action, reason=why)[why != ""] for action, why in actions.items()]
        return pd.concat(found).sort_index(kind="stable")

    def faulty_periods(self) -> pd.DataFrame:
        """Each stretch in which one sensor was out of service, frozen, spiking or dropped out, the longest first."""
        blank = self.measured[self.kind.schema.readings(self.measured)].isna()
        if (out := self.suspect.get(OUT)) is not None:
            blank[out.columns] &= ~out
        blank = blank.loc[:, blank.any() & (blank.mean() < 0.5)]
        found = []
        for fault, cells in (self.suspect | {"dropped out": blank}).items():
            for name in cells.columns[cells.any()]:
                starts, ends = (
                    np.flatnonzero(np.diff(cells[name].to_numpy(), prepend=False, append=False)).reshape(-1, 2).T
                )
                times = self.table["time"].array
                found.append(
                    pd.DataFrame(
                        {
                            "column": name,
                            "fault": fault,
                            "start": times[starts],
                            "end": times[ends - 1],
                            "rows": ends - starts,
                        }
                    )
                )
        if not found:
            return pd.DataFrame(columns=["column", "fault", "start", "end", "rows"])
        return pd.concat(found).sort_values("rows", ascending=False, kind="stable", ignore_index=True)
