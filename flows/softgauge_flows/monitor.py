"""Checks each champion on new data, and asks for a retraining when trouble persists."""

import logging
from typing import Any

from prefect import State, flow
from prefect.states import Completed, Failed

from softgauge import Sensor
from softgauge.core.settings import duration
from softgauge.errors import Fault
from softgauge.kinds.sensor_files import read_sensor
from softgauge.monitoring.cooldown import is_due
from softgauge.monitoring.findings import Health, Trouble
from softgauge.pipeline.report import render
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.intake import collect
from softgauge_flows.notices import Notice, for_each_sensor, notify, on_crash
from softgauge_flows.runtime import named_for_sensors, recorded_tasks, show

log = logging.getLogger("softgauge")

_NOTICES: dict[Notice, set[Trouble]] = {
    "drift": {"error", "coverage", "drift", "wrong-target"},
    "dead-input": {"dead-input", "no-estimate", "degraded"},
    "stale-data": {"stale-data", "silent-lab"},
}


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
    root = WorkspaceStorage.find(workspace)
    health = Sensor(root, sensor).monitor()
    cool_down = duration(read_sensor(root, sensor).settings.monitor.cool_down)
    for notice, kinds in _NOTICES.items():
        findings = [finding for finding in health.findings if finding.kind in kinds]
        # Each kind has its own cool-down, so that a known trouble does not silence a new one.
        found = list(dict.fromkeys(finding.kind for finding in findings))
        if sum(is_due(root, sensor, kind, cool_down) for kind in found):
            details = {"subjects": [finding.subject for finding in findings], "findings": found}
            notify(notice, sensor, " ".join(finding.message for finding in findings), **details)
    if health.needs_retraining and is_due(root, sensor, "retrain-needed", cool_down):
        health.retrain_requested = True
        notify("retrain-needed", sensor, " ".join(finding.message for finding in health.findings if finding.retrain))
    if health.newest_row:
        show(sensor, "health", render("health.md.j2", health=health))
    return health
