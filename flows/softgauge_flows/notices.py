"""What people should hear of: a Prefect event for their own automations, and a POST to an optional webhook."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from prefect import Flow, State
from prefect.client.schemas.objects import FlowRun
from prefect.events import emit_event

from softgauge import Workspace
from softgauge.core.failures import explained
from softgauge.core.redaction import redacted
from softgauge.monitoring.cooldown import is_due
from softgauge.monitoring.notices import Notice, event_of
from softgauge.storage.workspace import WorkspaceStorage


def notify(notice: Notice, sensor: str, message: str, **details: Any) -> None:
    event, payload = event_of(notice, sensor, message, **details)
    resource = {"prefect.resource.id": f"softgauge.sensor.{sensor}", "prefect.resource.name": sensor}
    emit_event(event, resource, payload=payload)
    Workspace.notify(notice, sensor, message, **details)


def for_each_sensor[T](
    workspace: WorkspaceStorage, sensors: list[str] | None, flow: str, work: Callable[[str], T]
) -> tuple[list[T], list[str]]:
    """What the work returned, and its failures. One sensor never stops another."""
    done, failures = [], []
    for sensor in sensors or workspace.sensors():
        try:
            done.append(work(sensor))
        except Exception as error:
            failures.append(f"{sensor}: {explained(error, workspace.root) or redacted(repr(error))}")
            # These flows run every minute or hour, and must not repeat themselves each time.
            if sensor in workspace.sensors() and is_due(workspace, sensor, f"{flow}-failed", timedelta(hours=24)):
                notify("run-failed", sensor, failures[-1])
    return done, failures


def on_crash(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Called by the worker, since a killed run cannot speak for itself."""
    for sensor in flow_run.parameters.get("sensors") or ["all"]:
        notify("run-failed", sensor, f"The {flow.name} run crashed: {state.message}")
