"""Checks that the champion can still learn from its labels."""

from collections import Counter

import pandas as pd

from softgauge.inference.label_cursor import EXCLUDED, NO_ESTIMATE, OUTSIDE_LIMITS, PAUSED
from softgauge.inference.learning import AT_LIMIT, CORRECTION
from softgauge.inference.learning_status import LearningStatus
from softgauge.monitoring.findings import Finding
from softgauge.monitoring.record import TrackRecord
from softgauge.registry.records import Event

RECENT_LABELS, FEWEST_IGNORED = 40, 4
MANY_IGNORED = 0.25  # of the recent labels
_REMEDIES = {
    NO_ESTIMATE: "Check that the inputs at the labels' times are ingested or sent to /step, and are usable.",
    OUTSIDE_LIMITS: "Check the lab's unit, and the limits in the sensor's suite.",
}
_CHECK_THE_LAB = "Check the lab or the analyser, and correct or withdraw the wrong values."


def judge_learning(record: TrackRecord, status: LearningStatus, events: list[Event]) -> list[Finding]:
    """A version of format 1 has no limit, and its labels are not judged here."""
    findings = [_paused(status, events)] if status.paused else []
    if record.champion.bundle.learning:
        findings += [*_at_limit(record, status), *_ignoring(record, status)]
    return findings


def _paused(status: LearningStatus, events: list[Event]) -> Finding:
    pause = next(event for event in reversed(events) if event.action == "learning_paused")
    message = (
        f"{pause.by} paused learning on {pause.time:%F} ({pause.reason}), so the estimates no longer follow the labels."
        f" When these can be trusted, run `softgauge learning {status.sensor} --resume --reason TEXT`."
    )
    return Finding(kind="learning-paused", subject=status.sensor, message=message)


def _at_limit(record: TrackRecord, status: LearningStatus) -> list[Finding]:
    """With gains, the correction moves with the inputs, so it may touch the limit without staying there."""
    corrections, span = record.rescored[record.is_new(record.rescored)][CORRECTION].dropna(), record.rows_a_window
    held = corrections.abs() >= (status.limit or float("inf"))
    if not (status.correction and (status.at_limit or held.tail(span).mean() > 0.5)):
        return []
    lasts = len(held) >= 2 * span and bool(min(held[-span:].mean(), held[-2 * span : -span].mean()) > 0.5)
    side = "above" if corrections.tail(span).mean() > 0 else "below"
    message = (
        f"{AT_LIMIT.capitalize()} of {status.limit:.4g} on {held.tail(span).sum():,} of the last "
        f"{len(held.tail(span)):,} rows: the labels lie further {side} the approved model than it may follow. "
        "If the labels and inputs are right, retrain."
    )
    return [Finding(kind="learning-at-limit", subject=status.sensor, message=message, persistent=lasts, retrain=lasts)]


def _ignoring(record: TrackRecord, status: LearningStatus) -> list[Finding]:
    """Those that people left out on purpose are no trouble."""
    delay = pd.Timedelta(seconds=record.kind.label_delay_s or 0)
    times = record.label_times[record.label_times <= record.rows.table["time"].iloc[-1] - delay].tail(RECENT_LABELS)
    recent = [each for each in status.ignored if len(times) and each.time >= times.iloc[0]]
    reasons = Counter(each.reason for each in recent if each.reason not in {PAUSED, EXCLUDED})
    if reasons.total() < max(FEWEST_IGNORED, MANY_IGNORED * len(times)):
        return []
    message = (
        f"Learning ignored {reasons.total()} of the last {max(len(times), len(recent))} labels: "
        + ", ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
        + f". {_REMEDIES.get(reasons.most_common(1)[0][0], _CHECK_THE_LAB)}"
        f" `softgauge learning {status.sensor}` lists them."
    )
    return [Finding(kind="ignored-labels", subject=record.kind.schema.labels[0], message=message)]
