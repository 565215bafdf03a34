"""Carries out the approvals and rejections that people set as tags in the MLflow UI."""

import logging
from typing import Any

from prefect import State, flow
from prefect.states import Completed, Failed

from softgauge import Workspace
from softgauge.errors import Fault
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.notices import for_each_sensor, on_crash
from softgauge_flows.runtime import recorded_tasks

log = logging.getLogger("softgauge")


@flow(flow_run_name="promote", persist_result=False, on_crashed=[on_crash])
def promote(sensors: list[str] | None = None, workspace: str | None = None) -> State[Any]:
    """Act on each version's `approval` tag, and record any alias that was moved by hand."""
    root = WorkspaceStorage.find(workspace)
    with recorded_tasks() as tasks:
        decided, faults = for_each_sensor(
            root, sensors, "promote", lambda name: tasks.run(name, decide, str(root.root), name)
        )
    events = [event for each in decided for event in each]
    done = "; ".join(f"{event['sensor']} version {event['version']}: {event['action']}" for event in events)
    if faults:
        message = " ".join([*faults, done]).strip()
        return Failed(message=message, data=Fault(message))
    return Completed(message=done or "Nothing was waiting.", data=events)


def decide(workspace: str, sensor: str) -> list[dict[str, Any]]:
    events = Workspace(workspace)[sensor].promote()
    for event in events:
        log.info("%s: version %s %s, by %s. %s", sensor, event.version, event.action, event.by, event.warning)
    return [{"sensor": sensor, **event.summary()} for event in events]
