"""Checks the champion's predictions: their statuses, their errors and their intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Mask
from softgauge.inference.learning import AT_LIMIT
from softgauge.monitoring.findings import Finding, Health, Trouble
from softgauge.monitoring.record import TrackRecord
from softgauge.monitoring.shift import (
    FEWEST_VALUES,
    POOLED_WINDOWS,
    SMALLEST_SHIFT,
    error_has_grown,
    low_coverage,
    new_bias,
)

FEWEST_SHARE = 0.25  # of a window of labels. A lab that gives one a day would take two months to fill it
_STATUSES: dict[str, tuple[Trouble, str]] = {
    "no_estimate": ("no-estimate", "had no estimate"),
    "degraded": ("degraded", "were degraded"),
}


def judge_statuses(health: Health, record: TrackRecord) -> None:
    """Reports a status whose share has risen more than halfway from its share in the contest to 100 %."""
    is_new = record.is_new(record.rescored)
    then, rescored, span = record.rescored[~is_new], record.rescored[is_new], record.rows_a_window
    sources = {"stored rows": rescored.tail(span)}
    if len(record.served) and (rescored["time"] > record.served["time"].iloc[-1]).sum() < span:
        sources = {"answers served": record.served.tail(span)} | sources
    for status, (trouble, words) in _STATUSES.items():
        usual = (then["status"] == status).sum() / max(len(then), 1)
        for source, answers in sources.items():
            reasons = answers["reason"][
                (answers["status"] == status) & (answers["reason"] != AT_LIMIT)
            ]  # reported apart
            if len(reasons) > span * (1 + usual) / 2:
                message = f"{len(reasons):,} of the last {len(answers):,} {source} {words}: {reasons.mode().iloc[0]}."
                health.findings.append(Finding(kind=trouble, subject=health.sensor, message=message))
                break


@dataclass(frozen=True)
class _Errors:
    """Means within each unit, the oldest first."""

    squared: Floats
    signed: Floats
    missed: Floats  # the share of labels outside the interval

    @classmethod
    def of(cls, errors: Floats, missed: Mask, rows_a_unit: int) -> _Errors:
        known = np.isfinite(errors).all(axis=1)
        by_row = np.column_stack([values[known].mean(axis=1) for values in (errors**2, errors, missed)])
        unit = -(np.arange(len(by_row))[::-1] // rows_a_unit)  # counted back, so that the newest is complete
        return cls(*pd.DataFrame(by_row).groupby(unit).mean().to_numpy().T)

    def __len__(self) -> int:
        return len(self.squared)

    def without_last(self, count: int) -> _Errors:
        return _Errors(self.squared[:-count], self.signed[:-count], self.missed[:-count])

    def rmse(self, last: int = 0) -> float:
        return float(self.squared[-last:].mean() ** 0.5)


def judge_errors(health: Health, record: TrackRecord, contest_rows: pd.DataFrame) -> None:
    window, tolerance, kind = record.window, record.settings.tolerance, record.kind
    fewest = max(int(FEWEST_SHARE * window), FEWEST_VALUES)
    now, rescored = _new_errors(health, record, fewest)
    if len(now):
        health.rmse, health.recent_rmse = now.rmse(), now.rmse(window)
        health.within_interval = float(1 - now.missed.mean())
    if len(now) < fewest:
        health.notes.append(
            f"The error check needs {fewest} {kind.unit_name} that are later than the champion's contest "
            f"and have both a label and an estimate. There are {len(now)}."
        )
        return
    held = record.in_operation(contest_rows)
    errors = np.column_stack([held["challenger" + suffix] - held["truth" + suffix] for suffix in kind.output_suffixes])
    then = _Errors.of(errors, np.zeros(errors.shape, bool), record.labels_a_unit)
    if len(then) < FEWEST_VALUES:
        health.notes.append("The champion's holdout is in an excluded period, so the error check has no reference.")
        return

    found, earlier = (_troubles(then, errors, window, tolerance) for errors in (now, now.without_last(window)))
    # If the model does well on the stored rows, the fault is in serving, and a new model would not help.
    is_the_model = len(rescored) >= fewest and bool(_troubles(then, rescored, window, tolerance))
    for name, message in found.items():
        if health.served_rows and len(rescored) >= fewest and not is_the_model:
            message += (
                f" Scored from the stored rows, the RMSE is {rescored.rmse(window):.4g}:"
                " check the inputs that clients send, and how soon labels reach the workspace."
            )
        lasts = name in earlier and len(now) >= 2 * window
        health.findings.append(
            Finding(
                kind="error", subject=health.sensor, message=message, persistent=lasts, retrain=lasts and is_the_model
            )
        )
    if (within := low_coverage(then.squared, now.missed, min(window, len(now)))) is not None:
        message = f"The 90 % interval has lately held only {within:.0%} of the labels."
        health.findings.append(Finding(kind="coverage", subject=health.sensor, message=message))
    if not found and (rmse := now.rmse(max(POOLED_WINDOWS) * window)) > tolerance**2 * then.rmse():
        health.notes.append(f"RMSE is {rmse:.4g}, against {then.rmse():.4g} in the contest, but that could be chance.")


def _new_errors(health: Health, record: TrackRecord, fewest: int) -> tuple[_Errors, _Errors]:
    """Returns the errors to check, and the errors from scoring the stored rows again."""
    labelled, size = record.labelled, record.labels_a_unit
    is_new = record.is_new(labelled.table)

    def compared(answers: pd.DataFrame) -> tuple[Floats, Mask]:
        matched = labelled.match(answers)
        return labelled.errors(matched)[is_new], ~labelled.within(matched)[is_new]

    rescored = judged = compared(record.rescored)
    health.labelled_rows = int(is_new.sum())
    if len(record.served):
        served = compared(record.served)
        was_served = np.isfinite(served[0]).all(axis=1, keepdims=True)
        health.served_rows = int(was_served.sum())
        # Rescored rows are added only if the log has too few labelled predictions, or no recent ones.
        if health.served_rows >= fewest * size and was_served[-record.window * size :].any():
            judged = served
        else:
            judged = np.where(was_served, served[0], rescored[0]), np.where(was_served, served[1], rescored[1])
    return _Errors.of(*judged, size), _Errors.of(*rescored, size)


def _troubles(then: _Errors, now: _Errors, window: int, tolerance: float) -> dict[str, str]:
    found = {}
    if len(now) and error_has_grown(then.squared, now.squared, min(window, len(now)), tolerance):
        found["grown"] = f"RMSE is now {now.rmse(window):.4g}, against {then.rmse():.4g} in the contest."
    # Averaged over a whole wagon, even a harmless bias stands out. So it must also be large next to a row's error.
    if abs(bias := new_bias(then.signed, now.signed, window, tolerance)) > SMALLEST_SHIFT * then.rmse():
        side = "high" if bias > 0 else "low"
        found[side] = f"Predictions run {abs(bias):.4g} too {side}."
    return found
