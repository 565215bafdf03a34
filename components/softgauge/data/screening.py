"""Holds rows to their limits, mends what the kind can, and sets the rest aside. Training and scoring share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from softgauge.data.suite import Limit
from softgauge.rows import REPAIRED, RUN, Rows
from softgauge.sensor import Kind
from softgauge.settings import Settings

SET_ASIDE = "~set_aside"  # why the row cannot be used, or ""
_BLANKED = "~blanked"  # the first limit that an input broke
_BLANKED_LABEL = "~blanked_label"


@dataclass(frozen=True)
class Screened:
    table: pd.DataFrame  # every aligned row, usable or not
    measures: dict[str, pd.Series]  # for the rows as they came
    kind: Kind[Settings]
    measured: pd.DataFrame  # the aligned rows before any repair

    @property
    def usable(self) -> pd.Series:
        return self.table[SET_ASIDE] == ""

    def rows(self) -> Rows:
        table = self.table[self.usable].drop(columns=[SET_ASIDE, _BLANKED, _BLANKED_LABEL]).reset_index(drop=True)
        return Rows(table.assign(**{RUN: self.kind.runs(table)}))

    def findings(self) -> pd.DataFrame:
        """What was done to which row, and why."""
        table = self.table
        actions = {
            "set aside": table[SET_ASIDE],
            "repaired": table[REPAIRED].where(self.usable, ""),
            "value dropped": table[_BLANKED].where(self.usable & (table[REPAIRED] == ""), ""),
            "label dropped": table[_BLANKED_LABEL].where(self.usable, ""),
        }
        names = table[self.kind.layout.row_name]
        found = [names.assign(action=action, reason=why)[why != ""] for action, why in actions.items()]
        return pd.concat(found).sort_index(kind="stable")


def screen(
    kind: Kind[Settings],
    table: pd.DataFrame,
    limits: Sequence[Limit],
    *,
    two_sided: bool = False,
    rejected: pd.Series | None = None,
) -> Screened:
    """`rejected` gives reasons for rows that the caller has already ruled out."""
    layout = kind.layout
    no_reason = pd.Series("", index=table.index, dtype="str")
    notes = {SET_ASIDE: no_reason if rejected is None else rejected, _BLANKED: no_reason, _BLANKED_LABEL: no_reason}

    # Before aligning: averaged with its neighbours, a spike would pass.
    table = table.copy(deep=False)
    for limit in (limit for limit in limits if limit.column in table):
        broken = limit.broken_by(table[limit.column])
        note = (
            SET_ASIDE
            if limit.column in layout.row_name
            else _BLANKED_LABEL
            if limit.column in layout.labels
            else _BLANKED
        )
        notes[note] = _add_reason(notes[note], broken, limit.complaint())
        if note != SET_ASIDE and broken.any():
            table[limit.column] = table[limit.column].mask(broken)
    measures = kind.measures(table)
    for limit in (limit for limit in limits if limit.column in measures):
        notes[SET_ASIDE] = _add_reason(notes[SET_ASIDE], limit.broken_by(measures[limit.column]), limit.complaint())

    aligned = kind.align(pd.concat([table, pd.DataFrame(notes)], axis=1))
    return Screened(_mend(kind, aligned, limits, two_sided), measures, kind, aligned[table.columns])


def _mend(kind: Kind[Settings], table: pd.DataFrame, limits: Sequence[Limit], two_sided: bool) -> pd.DataFrame:
    layout = kind.layout
    not_inputs = {*layout.row_name, *layout.labels, *layout.text}
    inputs = [name for name in table.columns if name not in not_inputs and not name.startswith("~")]
    set_aside = table[SET_ASIDE]
    if (set_aside != "").any():  # so that no neighbour is filled from them
        table = table.copy()
        table.loc[set_aside != "", inputs] = np.nan

    blank = table[inputs].isna()
    mended = kind.repair(table, two_sided=two_sided)
    still_blank = mended[inputs].isna()
    filled = blank & ~still_blank
    for limit in (limit for limit in limits if limit.column in filled and filled[limit.column].any()):
        set_aside = _add_reason(set_aside, limit.broken_by(mended[limit.column]), f"{limit.complaint()} after repair")

    def cause(cells: pd.DataFrame) -> pd.Series:
        first_blank = cells[cells.any(axis=1)].idxmax(axis=1).astype("str") + " is blank"
        return table[_BLANKED].where(table[_BLANKED] != "", first_blank).where(cells.any(axis=1), "")

    set_aside = set_aside.where(set_aside != "", cause(still_blank[list(layout.inputs)]))
    return mended.copy().assign(**{SET_ASIDE: set_aside, REPAIRED: cause(filled)})


def _add_reason(reasons: pd.Series, where: pd.Series, reason: str) -> pd.Series:
    return reasons.mask(where & (reasons == ""), reason) if where.any() else reasons
