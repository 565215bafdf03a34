"""What people should hear of, and when a health check tells them."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal

from softgauge.core.redaction import redacted
from softgauge.monitoring.cooldown import is_due
from softgauge.monitoring.findings import Health, Trouble
from softgauge.storage.workspace import WorkspaceStorage

Notice = Literal[
    "challenger-waiting", "data-refused", "run-failed", "drift", "dead-input", "stale-data", "retrain-needed"
]

_TROUBLES: dict[Notice, set[Trouble]] = {
    "drift": {"error", "coverage", "drift", "wrong-target", "learning-at-limit"},
    "dead-input": {"dead-input", "no-estimate", "degraded"},
    "stale-data": {"stale-data", "silent-lab", "ignored-labels"},
}


def event_of(notice: str, sensor: str, message: str, **details: Any) -> tuple[str, dict[str, Any]]:
    """Its name and its payload, the same for Prefect and for the webhook."""
    return f"softgauge.{notice}", {"sensor": sensor, "message": redacted(message)[:4000], **details}


def send_due(workspace: WorkspaceStorage, health: Health, cool_down: timedelta, notify: Callable[..., object]) -> None:
    sensor = health.sensor
    for notice, kinds in _TROUBLES.items():
        findings = [finding for finding in health.findings if finding.kind in kinds]
        # Each kind has its own cool-down, so that a known trouble does not silence a new one.
        found = list(dict.fromkeys(finding.kind for finding in findings))
        if sum(is_due(workspace, sensor, kind, cool_down) for kind in found):
            details = {"subjects": [finding.subject for finding in findings], "findings": found}
            notify(notice, sensor, " ".join(finding.message for finding in findings), **details)
    if health.needs_retraining and is_due(workspace, sensor, "retrain-needed", cool_down):
        health.retrain_requested = True
        notify("retrain-needed", sensor, " ".join(finding.message for finding in health.findings if finding.retrain))
