"""Checks each champion on new data, and asks for a retraining when trouble persists."""

from typing import Any

from prefect import State, flow
from prefect.states import Completed, Failed

from softgauge import Workspace
from softgauge.errors import Fault
from softgauge.monitoring.findings import Health
from softgauge.pipeline.report import render
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.intake import collect
from softgauge_flows.notices import for_each_sensor, notify, on_crash
from softgauge_flows.runtime import named_for_sensors, recorded_tasks, show


@flow(flow_run_name=named_for_sensors("monitor"), persist_result=False, on_crashed=[on_crash])
def monitor(sensors: list[str] | None = None, workspace: str | None = None) -> State[Any]:
    """Ingest the inbox, then judge each champion's answers, inputs and labels."""
    root = WorkspaceStorage.find(workspace)
    with recorded_tasks() as tasks:

        def work(sensor: str) -> Health:
            tasks.run(sensor, collect, str(root.root), sensor)
            return tasks.run(sensor, examine, str(root.root), sensor)

        found, faults = for_each_sensor(root, sensors, "monitor", work)
    message = "; ".join([*faults, *(f"{health.sensor}: {health.summary}" for health in found)])
    return Failed(message=message, data=Fault(message)) if faults else Completed(message=message, data=found)


def examine(workspace: str, sensor: str) -> Health:
    health = Workspace(workspace)[sensor].monitor(notify=notify)
    if health.newest_row:
        show(sensor, "health", render("health.md.j2", health=health))
    return health
