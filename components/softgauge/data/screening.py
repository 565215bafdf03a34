"""Holds rows to their limits, mends what the kind can, and sets the rest aside. Training and scoring share it.

Each rule is tested on arrays. A table is built only to align or repair rows, so a step of sound rows needs none.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from softgauge.core.arrays import Mask, Texts, any_of, no_reasons
from softgauge.core.rows import REPAIRED, SET_ASIDE, STOPPED, Rows
from softgauge.core.sensor import Kind
from softgauge.core.settings import Settings
from softgauge.data.label_faults import label_faults
from softgauge.data.limit_checks import LimitChecks
from softgauge.data.outages import MOST_SHARE, outages
from softgauge.data.screened import BLANKED, BLANKED_LABEL, IDLE, OUT, WILD, Notes, Screened
from softgauge.data.suite import Limit, bounds_of, limits_of

Faults = dict[str, pd.DataFrame]  # suspect cells, by a word for the fault


@dataclass
class Past:
    """What a stream's earlier rows mean for the screening of its next ones."""

    followed_by: Callable[[Rows], Rows]  # remembers aligned rows, and returns them after the earlier ones
    running: float = np.nan  # the last value in the column that says whether the plant runs


def screen(
    kind: Kind[Settings],
    table: pd.DataFrame,
    limits: Sequence[Limit],
    *,
    two_sided: bool = False,
    rejected: pd.Series | None = None,
) -> Screened:
    """A whole table, and its labels too. `rejected` gives reasons for aligned rows that the caller has ruled out."""
    screener = Screener(kind, limits, table.columns)
    return screener(Rows(table), two_sided=two_sided, rejected=rejected, judge_labels=True)


def implied_limits(kind: Kind[Settings], limits: Sequence[Limit]) -> list[Limit]:
    return limits_of({"expectations": kind.implied_rules(bounds_of(limits))})


class Screener:
    """For rows with these `columns`. It keeps nothing of them, so streams and threads may share it."""

    def __init__(self, kind: Kind[Settings], limits: Sequence[Limit], columns: Iterable[str]) -> None:
        columns, limits = list(columns), [*limits, *implied_limits(kind, limits)]
        self._kind, self._readings = kind, tuple(kind.schema.readings_among(columns))
        self._on_columns = LimitChecks([limit for limit in limits if limit.column in columns])
        self._on_measures = [limit for limit in limits if limit.column not in {*columns, *kind.schema.known}]
        self._excluded = [
            (kind.settings.instant(period.start).value, kind.settings.instant(period.end).value, period.reason)
            for period in kind.settings.exclude
        ]

    def __call__(
        self,
        rows: Rows,
        past: Past | None = None,
        *,
        two_sided: bool = False,
        rejected: pd.Series | None = None,
        judge_labels: bool = False,
    ) -> Screened:
        """With a `past`, the rows must follow on from it: no period is shared with it, or missing in between.

        Labels are judged with hindsight, so a stream, which judges each as it falls due, asks for none.
        """
        kind, none, misread = self._kind, no_reasons(len(rows)), Faults()
        idle = self._idle(rows, none, past)
        notes = {IDLE: idle, SET_ASIDE: idle, BLANKED: none, BLANKED_LABEL: none, REPAIRED: none}

        rows = self._within_limits(rows, notes)  # before aligning: averaged with its neighbours, a spike would pass
        if two_sided or kind.needs_aligning(rows.time) or (judge_labels and any_of(kind.labels_alone(rows))):
            rows, notes, misread = _align_sound_readings(kind, rows, notes, two_sided)
        elif kind.period_ns:
            rows = rows.assign(time=kind.period_ends(rows.time))

        # After aligning: where tags are logged one by one, a row as it came holds only one of them.
        measures = kind.measures(rows) if self._on_measures else {}
        for limit in self._on_measures:
            if limit.column in measures and any_of(broken := limit.broken_by(measures[limit.column])):
                notes[SET_ASIDE] = _with_reason(notes[SET_ASIDE], broken, limit.complaint())
        if rejected is not None:
            notes[SET_ASIDE] = _either(notes[SET_ASIDE], rejected.to_numpy(object))

        sound = self._without_set_aside(rows, notes[SET_ASIDE])
        history = past.followed_by(sound) if past else sound
        first = len(history) - len(sound)
        suspect = kind.faults(history, self._readings, first, two_sided=two_sided)
        if troubled := suspect or misread or any_of(self._blank(sound)):
            mended, suspect = self._repaired(history, first, suspect, two_sided)
        else:
            mended = rows.assign(**kind.derive(rows)) if kind.derived_columns else rows
        if judge_labels and kind.schema.labels and mended.has(label := kind.schema.labels[0]):
            mended = _without_bad_labels(mended, label, notes, suspect)
        for fault, cells in misread.items():
            suspect[fault] = _in_either(cells, suspect.get(fault, cells))
        if troubled:
            notes |= self._explain(sound, mended, notes, suspect)
        return Screened(kind, rows, mended, notes, suspect)

    def _idle(self, rows: Rows, reasons: Texts, past: Past | None) -> Texts:
        """For each row, why the plant does not count as running, or ""."""
        for start, end, why in self._excluded:
            within = (rows.time >= start) & (rows.time <= end)
            reasons = _with_reason(reasons, within, f"in an excluded period: {why}".rstrip(": "))
        if running := self._kind.settings.running:
            state = np.concatenate([[past.running if past else np.nan], rows.column(running.column)])
            state = state[np.maximum.accumulate(np.arange(len(state)) * ~np.isnan(state))]  # it may be logged on change
            above = -np.inf if running.above is None else running.above
            below = np.inf if running.below is None else running.below
            stopped = (state[1:] <= above) | (state[1:] >= below)
            reasons = _with_reason(reasons, stopped, f"the plant is not running, by {running.column}")
            if past:
                past.running = state[-1]
        return _with_reason(reasons, rows.values(STOPPED) == 1, "logging had stopped") if rows.has(STOPPED) else reasons

    def _within_limits(self, rows: Rows, notes: Notes) -> Rows:
        """A value that breaks a limit is blanked. If it names its row, the row is set aside."""
        schema, blanked = self._kind.schema, dict[str, Mask]()
        for limit, broken in self._on_columns.broken(rows):
            name = limit.column
            note = SET_ASIDE if name in schema.row_name else BLANKED_LABEL if name in schema.labels else BLANKED
            notes[note] = _with_reason(notes[note], broken, limit.complaint())
            if note != SET_ASIDE:
                blanked[name] = broken | blanked.get(name, False)
        if not blanked:
            return rows
        return rows.assign(**{name: np.where(broken, np.nan, rows.values(name)) for name, broken in blanked.items()})

    def _without_set_aside(self, rows: Rows, set_aside: Texts) -> Rows:
        """Their readings are blanked, so that no neighbour is judged by them, or filled from them."""
        rows = rows.assign(**{SET_ASIDE: set_aside})
        if not any_of(set_aside):
            return rows
        table = rows.table.copy()
        table.loc[set_aside.astype(bool), list(self._readings)] = np.nan
        return Rows(table)

    def _blank(self, rows: Rows) -> Mask:
        return np.isnan(rows.matrix(self._readings, self._kind.schema.input_dtype))

    def _repaired(self, history: Rows, first: int, suspect: Faults, two_sided: bool) -> tuple[Rows, Faults]:
        """The rows from `first` on, and their suspect cells."""
        if first:  # a suspect reading before them is nothing to fill from either
            suspect = self._kind.faults(history, self._readings, 0, two_sided=two_sided)
        table = self._kind.repair(history.table, suspect, two_sided=two_sided)
        own = {fault: cells.iloc[first:] for fault, cells in suspect.items()}
        return Rows(table.iloc[first:].drop(columns=SET_ASIDE).copy()), own

    def _explain(self, before: Rows, after: Rows, notes: Notes, suspect: Faults) -> Notes:
        """Why each row is set aside, and why it had to be repaired."""
        schema, names, set_aside = self._kind.schema, np.array(self._readings, object), notes[SET_ASIDE]
        still_blank = self._blank(after)
        filled = self._blank(before) & ~still_blank
        were_filled = set(names[filled.any(axis=0)])
        for limit, broken in self._on_columns.broken(after) if were_filled else ():
            if limit.column in were_filled:
                set_aside = _with_reason(set_aside, broken, f"{limit.complaint()} after repair")

        fault = no_reasons(len(before))
        for state, cells in suspect.items():
            inputs = cells.drop(columns=list(schema.labels), errors="ignore")
            fault = _either(fault, _first(inputs.to_numpy(bool), inputs.columns.to_numpy(object), state))
        required = pd.Index(names).get_indexer(pd.Index(schema.inputs))
        lacking, mended = _first(still_blank[:, required], names[required], "blank"), _first(filled, names, "blank")
        cause = _either(notes[BLANKED], fault)
        return {
            SET_ASIDE: _either(set_aside, np.where(lacking.astype(bool), _either(cause, lacking), "")),
            REPAIRED: _either(fault, np.where(mended.astype(bool), _either(notes[BLANKED], mended), "")),
        }


def _align_sound_readings(
    kind: Kind[Settings], rows: Rows, notes: Notes, two_sided: bool
) -> tuple[Rows, Notes, Faults]:
    """The aligned rows, without outages and wild readings; their notes; and by fault, the cells that had any."""
    table, running, notes, marks = rows.table.copy(deep=False), ~notes[IDLE].astype(bool), notes.copy(), {}
    finders = {OUT: lambda own: outages(own[kind.transmitters(own)])} if two_sided else {}
    for fault, find in (finders | {WILD: kind.wild}).items():
        for name, cells in find(table if running.all() else table[running]).items():
            wrong = cells.reindex(table.index, fill_value=False)
            table[name] = table[name].mask(wrong)
            notes[BLANKED] = _with_reason(notes[BLANKED], wrong.to_numpy(), f"{name} is {fault}")
            if fault == WILD:  # without a lone one, the mean is right. Several in a row may have been a real step
                wrong = _repeated(wrong, table[name].notna())
            marks[fault, name] = wrong.astype(float)
    carried = {f"~{fault} {name}": wrong for (fault, name), wrong in marks.items()}
    written = {name: pd.Series(reasons, dtype="str") for name, reasons in notes.items() if any_of(reasons)}
    aligned = kind.align(pd.concat([table, pd.DataFrame(written | carried, table.index)], axis=1))
    aligned, none = aligned.reset_index(drop=True), no_reasons(len(aligned))
    notes = {name: aligned[name].to_numpy(object) if name in written else none for name in notes}
    misread: dict[str, dict[Hashable, pd.Series]] = {}
    for (fault, name), carrier in zip(marks, carried, strict=True):
        misread.setdefault(fault, {})[name] = aligned[carrier] > 0
    for name, cells in misread.get(OUT, {}).items():
        # A short outage costs its rows. A long one, or one that goes on, stays blank and may cost the model that input.
        lost = (cells & aligned[name].isna()).to_numpy()
        if lost.mean() <= MOST_SHARE and not lost[-1]:
            notes[SET_ASIDE] = _with_reason(notes[SET_ASIDE], lost, f"{name} is {OUT}")
    faults = {fault: pd.DataFrame(misread[fault]) for fault in (WILD, OUT) if fault in misread}
    return Rows(aligned[table.columns].copy()), notes, faults


def _without_bad_labels(rows: Rows, label: str, notes: Notes, suspect: Faults) -> Rows:
    """Adds to `notes` and `suspect`."""
    values = rows.column(label)
    faults = np.asarray(label_faults(np.where(notes[SET_ASIDE].astype(bool), np.nan, values)), object)
    for fault in sorted(set(faults) - {""}):
        suspect[fault] = pd.DataFrame({label: faults == fault})
        notes[BLANKED_LABEL] = _with_reason(notes[BLANKED_LABEL], faults == fault, f"{label} is {fault}")
    return rows.assign(**{label: np.where(faults.astype(bool), np.nan, values)}) if any_of(faults) else rows


def _first(cells: Mask, names: Texts, state: str) -> Texts:
    """For each row, that the first of its flagged cells is in this state."""
    rows, reasons = np.flatnonzero(cells.any(axis=1)), no_reasons(len(cells))
    if len(rows):
        reasons[rows] = names[cells[rows].argmax(axis=1)] + f" is {state}"
    return reasons


def _repeated(wrong: pd.Series, sound: pd.Series) -> pd.Series:
    """Where the reading before was wrong too, however many blank rows lie between."""
    return wrong & wrong[wrong | sound].shift(fill_value=False).reindex(wrong.index, fill_value=False)


def _in_either(cells: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    ours, theirs = cells.align(others, axis=1, fill_value=False)
    return ours | theirs


def _either(preferred: Texts, other: Texts) -> Texts:
    return np.where(preferred.astype(bool), preferred, other)


def _with_reason(reasons: Texts, where: Mask, reason: str) -> Texts:
    return np.where(where & ~reasons.astype(bool), np.array(reason, object), reasons) if any_of(where) else reasons
