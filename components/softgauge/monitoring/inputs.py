"""Checks the champion's inputs for dead transmitters and drift."""

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints
from softgauge.monitoring.findings import Finding, Health
from softgauge.monitoring.record import TrackRecord
from softgauge.monitoring.shift import drifted_inputs

DEAD_SHARE = 0.5  # of the last window, blank or outside its limits
FEWEST_READINGS = 10  # that a slow analyser should have given, before their absence counts


def judge_inputs(health: Health, record: TrackRecord, can_retrain: bool) -> None:
    dead = _dead_inputs(record)
    health.findings += dead
    _drift(health, record, [finding.subject for finding in dead], can_retrain)


def _signals(record: TrackRecord, table: pd.DataFrame) -> pd.DataFrame:
    """Omits a `running` column that no model reads: with the stops removed, it would look frozen."""
    champion, running = record.champion, record.kind.settings.running
    used = {*champion.bundle.model.columns, *record.kind.schema.inputs}
    names = [name for name in champion.schema.required if not running or name != running.column or name in used]
    return record.kind.signals(table[names])


def _dead_inputs(record: TrackRecord) -> list[Finding]:
    measured = record.screened.measured[record.watched]
    signals, is_new, found = _signals(record, measured), record.is_new(measured), []
    for name in map(str, signals.columns):
        known = signals[name][~is_new].dropna()
        if known.empty:
            continue
        usual_share = len(known) / (~is_new).sum()
        span = max(record.rows_a_window, round(FEWEST_READINGS / usual_share))
        if is_new.sum() < DEAD_SHARE * span:
            continue
        last = signals[name].tail(span)
        # A set-point has been constant for long before, so it is not dead when that happens again.
        longest_still, now_still = _still_for(known).max(), _still_for(signals[name].dropna()).iloc[-1]
        if last.notna().mean() < DEAD_SHARE * usual_share:
            state = f"blank or outside its limits in {last.isna().sum():,} of the last {len(last):,} rows"
        elif last.nunique() == 1 and now_still > 2 * longest_still:
            state = f"frozen at {last.dropna().iloc[0]:.6g} in the last {now_still:,} readings"
        else:
            continue
        found.append(Finding(kind="dead-input", subject=name, message=f"{name} is {state}."))
    return found


def _still_for(readings: pd.Series) -> pd.Series:
    return readings.groupby(readings.ne(readings.shift()).cumsum()).cumcount() + 1


def _drift(health: Health, record: TrackRecord, leaving_out: list[str], can_retrain: bool) -> None:
    if not record.kind.schema.keys:
        table = record.screened.table[record.watched]
        unit: Ints = np.arange(len(table))
    else:
        table, unit = record.rows.table, record.labels.unit
    window, is_new = record.window, record.is_new(table)
    if len(np.unique(unit[is_new])) < window:
        health.notes.append(f"The drift check needs {window} new {record.kind.unit_name}.")
        return
    if len(np.unique(unit[~is_new])) < window:
        health.notes.append("The drift check needs more usable rows from before the champion's contest.")
        return
    signals = _signals(record, table).drop(columns=leaving_out)
    before, since = (_columns(signals[part].groupby(unit[part]).mean()) for part in (~is_new, is_new))
    earlier = drifted_inputs(before, {name: values[:-window] for name, values in since.items()}, window)
    for name, shift in drifted_inputs(before, since, window).items():
        message = f"The {shift.what} of {name} has moved by {shift.size:+.1f} standard deviations."
        lasts = name in earlier
        health.findings.append(
            Finding(kind="drift", subject=name, message=message, persistent=lasts, retrain=lasts and can_retrain)
        )


def _columns(table: pd.DataFrame) -> dict[str, Floats]:
    return {str(name): table[name].to_numpy(dtype=float) for name in table.columns}
