"""Holds rows to their limits, mends what the kind can, and sets the rest aside. Training and scoring share it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from softgauge.core.rows import REPAIRED, RUN, SET_ASIDE, STOPPED, Rows
from softgauge.core.sensor import Kind, Schema
from softgauge.core.settings import Settings
from softgauge.data.label_faults import label_faults
from softgauge.data.outages import MOST_SHARE, outages
from softgauge.data.suite import Limit, bounds_of, limits_of

_IDLE = "~idle"
_BLANKED = "~blanked"  # the first limit that an input broke
_BLANKED_LABEL = "~blanked_label"
_OUT, _WILD = "out of service", "spiking"  # faults of readings as they came


@dataclass(frozen=True)
class Screened:
    table: pd.DataFrame  # every aligned row, usable or not
    measures: dict[str, pd.Series]
    idle: pd.Series  # the plant was not running
    kind: Kind[Settings]
    measured: pd.DataFrame  # the aligned rows before any repair
    suspect: dict[str, pd.DataFrame]  # their cells, by fault

    @property
    def usable(self) -> pd.Series:
        return self.table[SET_ASIDE] == ""

    def rows(self) -> Rows:
        table = (
            self.table[self.usable].drop(columns=[SET_ASIDE, _IDLE, _BLANKED, _BLANKED_LABEL]).reset_index(drop=True)
        )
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
        names = table[self.kind.schema.row_name]
        found = [names.assign(action=action, reason=why)[why != ""] for action, why in actions.items()]
        return pd.concat(found).sort_index(kind="stable")

    def faulty_periods(self) -> pd.DataFrame:
        """Each stretch in which one sensor was out of service, frozen, spiking or dropped out, the longest first."""
        blank = self.measured[self.kind.schema.readings(self.measured)].isna()
        if (out := self.suspect.get(_OUT)) is not None:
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


def _idle(kind: Kind[Settings], table: pd.DataFrame) -> pd.Series:
    """For each row, why the plant does not count as running, or ""."""
    settings, reasons = kind.settings, _no_reasons(table)
    for period in settings.exclude:
        within = table["time"].between(settings.instant(period.start), settings.instant(period.end))
        reasons = _add_reason(reasons, within, f"in an excluded period: {period.reason}".rstrip(": "))
    if running := settings.running:
        state = table[running.column].ffill()  # it may be logged only when it changes
        above, below = (
            (-np.inf if running.above is None else running.above),
            (np.inf if running.below is None else running.below),
        )
        reasons = _add_reason(
            reasons, (state <= above) | (state >= below), f"the plant is not running, by {running.column}"
        )
    return _add_reason(reasons, table[STOPPED] == 1, "logging had stopped") if STOPPED in table else reasons


def implied_limits(kind: Kind[Settings], limits: Sequence[Limit]) -> list[Limit]:
    return limits_of({"expectations": kind.implied_rules(bounds_of(limits))})


def _align_sound_readings(
    kind: Kind[Settings], table: pd.DataFrame, notes: dict[str, pd.Series], two_sided: bool
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The aligned rows, without outages and wild readings; and by fault, the cells that had any."""
    table, running, marks = table.copy(deep=False), notes[_IDLE] == "", {}
    finders = {_OUT: lambda own: outages(own[kind.transmitters(own)])} if two_sided else {}
    for fault, find in (finders | {_WILD: kind.wild}).items():
        for name, cells in find(table if running.all() else table[running]).items():
            wrong = cells.reindex(table.index, fill_value=False)
            table[name] = table[name].mask(wrong)
            notes = notes | {_BLANKED: _add_reason(notes[_BLANKED], wrong, f"{name} is {fault}")}
            if fault == _WILD:  # without a lone one, the mean is right. Several in a row may have been a real step
                wrong = _repeated(wrong, table[name].notna())
            marks[fault, name] = wrong.astype(float)
    carried = {f"~{fault} {name}": wrong for (fault, name), wrong in marks.items()}
    aligned = kind.align(pd.concat([table, pd.DataFrame(notes | carried)], axis=1)).copy()
    misread: dict[str, dict[Hashable, pd.Series]] = {}
    for (fault, name), carrier in zip(marks, carried, strict=True):
        misread.setdefault(fault, {})[name] = aligned.pop(carrier) > 0
    for name, cells in misread.get(_OUT, {}).items():
        # A short outage costs its rows. A long one, or one that goes on, stays blank and may cost the model that input.
        lost = cells & aligned[name].isna()
        if lost.mean() <= MOST_SHARE and not lost.iloc[-1]:
            aligned[SET_ASIDE] = _add_reason(aligned[SET_ASIDE], lost, f"{name} is {_OUT}")
    return aligned, {fault: pd.DataFrame(cells) for fault, cells in misread.items()}


def _drop_bad_labels(table: pd.DataFrame, label: str) -> dict[str, pd.DataFrame]:
    """In place. Returns their cells, by fault."""
    if label not in table:
        return {}
    faults = pd.Series(label_faults(table[label].where(table[SET_ASIDE] == "").to_numpy(float)), table.index)
    cells = {fault: (faults == fault).to_frame(label) for fault in sorted(set(faults) - {""})}
    for fault, wrong in cells.items():
        table[label] = table[label].mask(wrong[label])
        table[_BLANKED_LABEL] = _add_reason(table[_BLANKED_LABEL], wrong[label], f"{label} is {fault}")
    return cells


def screen(
    kind: Kind[Settings],
    table: pd.DataFrame,
    limits: Sequence[Limit],
    *,
    two_sided: bool = False,
    rejected: pd.Series | None = None,
    judge_labels: bool = True,
) -> Screened:
    """`rejected` gives reasons for aligned rows that the caller has already ruled out.

    Labels are judged with hindsight, so a stream, which judges each as it falls due, asks for none.
    """
    schema, limits = kind.schema, [*limits, *implied_limits(kind, limits)]
    no_reason = _no_reasons(table)
    set_aside = _idle(kind, table)
    notes = {_IDLE: set_aside, SET_ASIDE: set_aside, _BLANKED: no_reason, _BLANKED_LABEL: no_reason}

    # Before aligning: averaged with its neighbours, a spike would pass.
    table = table.copy(deep=False)
    for limit in (limit for limit in limits if limit.column in table):
        broken = limit.broken_by(table[limit.column])
        note = (
            SET_ASIDE
            if limit.column in schema.row_name
            else _BLANKED_LABEL
            if limit.column in schema.labels
            else _BLANKED
        )
        notes[note] = _add_reason(notes[note], broken, limit.complaint())
        if note != SET_ASIDE and broken.any():
            table[limit.column] = table[limit.column].mask(broken)
    aligned, misread = _align_sound_readings(kind, table, notes, two_sided)

    # After aligning: where tags are logged one by one, a row as it came holds only one of them.
    measures = {name: pd.Series(values, aligned.index) for name, values in kind.measures(Rows(aligned)).items()}
    set_aside = aligned[SET_ASIDE]
    for limit in (limit for limit in limits if limit.column in measures):
        set_aside = _add_reason(set_aside, limit.broken_by(measures[limit.column]), limit.complaint())
    aligned[SET_ASIDE] = set_aside if rejected is None else _either(set_aside, rejected)

    inputs, sound = schema.readings(aligned), aligned
    if (aligned[SET_ASIDE] != "").any():  # so that no neighbour is judged by them, or filled from them
        sound = aligned.copy()
        sound.loc[aligned[SET_ASIDE] != "", inputs] = np.nan
    suspect = kind.faults(sound, two_sided=two_sided)
    mended = kind.repair(sound, suspect, two_sided=two_sided).copy()
    if judge_labels and schema.labels:
        suspect |= _drop_bad_labels(mended, schema.labels[0])
    for fault, cells in misread.items():
        suspect[fault] = _in_either(cells, suspect.get(fault, cells))
    explained = _explain(schema, sound, mended, suspect, limits)
    return Screened(mended.assign(**explained), measures, aligned[_IDLE] != "", kind, aligned[table.columns], suspect)


def _explain(
    schema: Schema, before: pd.DataFrame, after: pd.DataFrame, suspect: dict[str, pd.DataFrame], limits: Sequence[Limit]
) -> dict[str, pd.Series]:
    """Why each row is set aside, and why it had to be repaired."""
    inputs, set_aside = schema.readings(before), before[SET_ASIDE]
    still_blank = after[inputs].isna()
    filled = before[inputs].isna() & ~still_blank
    for limit in (limit for limit in limits if limit.column in filled and filled[limit.column].any()):
        set_aside = _add_reason(set_aside, limit.broken_by(after[limit.column]), f"{limit.complaint()} after repair")

    def first(cells: pd.DataFrame, state: str) -> pd.Series:
        flagged = cells.to_numpy(dtype=bool)
        rows, reasons = np.flatnonzero(flagged.any(axis=1)), np.full(len(cells), "", dtype=object)
        if len(rows):
            reasons[rows] = cells.columns.to_numpy(dtype=object)[flagged[rows].argmax(axis=1)] + f" is {state}"
        return pd.Series(reasons, index=cells.index, dtype="str")

    fault = _no_reasons(before)
    for state, cells in suspect.items():
        fault = _either(fault, first(cells.drop(columns=list(schema.labels), errors="ignore"), state))
    lacking, mended = first(still_blank[list(schema.inputs)], "blank"), first(filled, "blank")
    cause = _either(before[_BLANKED], fault)
    return {
        SET_ASIDE: _either(set_aside, _either(cause, lacking).where(lacking != "", "")),
        REPAIRED: _either(fault, _either(before[_BLANKED], mended).where(mended != "", "")),
    }


def _repeated(wrong: pd.Series, sound: pd.Series) -> pd.Series:
    """Where the reading before was wrong too, however many blank rows lie between."""
    return wrong & wrong[wrong | sound].shift(fill_value=False).reindex(wrong.index, fill_value=False)


def _in_either(cells: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    ours, theirs = cells.align(others, axis=1, fill_value=False)
    return ours | theirs


def _no_reasons(table: pd.DataFrame) -> pd.Series:
    return pd.Series("", index=table.index, dtype="str")


def _either(preferred: pd.Series, other: pd.Series) -> pd.Series:
    return preferred.where(preferred != "", other)


def _add_reason(reasons: pd.Series, where: pd.Series, reason: str) -> pd.Series:
    return reasons.mask(where & (reasons == ""), reason) if where.any() else reasons
