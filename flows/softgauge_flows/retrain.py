"""Retraining. One flow serves every sensor."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from prefect import State, flow
from prefect.states import Completed, Failed

from softgauge.data import snapshots
from softgauge.ingestion.inbox import has_data
from softgauge.monitoring.notices import Notice
from softgauge.pipeline.result import Result
from softgauge.pipeline.snapshotting import snapshot
from softgauge.pipeline.spec import RunSpec
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.intake import collect
from softgauge_flows.notices import notify, on_crash
from softgauge_flows.runtime import Tasks, link_to_mlflow, named_for_sensors, recorded_tasks
from softgauge_flows.sensor_run import contend, failure

log = logging.getLogger("softgauge")

_NOTICES: dict[str, Notice] = {
    "challenger": "challenger-waiting",
    "data_refused": "data-refused",
    "failed": "run-failed",
}


class RetrainingFailed(Exception):
    """At least one sensor failed. Carries every sensor's result, since the others ran to their end."""

    def __init__(self, results: list[Result]) -> None:
        super().__init__(_outcomes(results))
        self.results = results


@flow(flow_run_name=named_for_sensors("retrain"), persist_result=False, on_crashed=[on_crash])
def retrain(
    sensors: list[str] | None = None,
    workspace: str | None = None,
    budget: float | None = None,
    trials: int | None = None,
    candidates: list[str] | None = None,
    seed: int | None = None,
) -> State[Any]:
    """Validate, label, tune and train each sensor, and hold the result against its champion."""
    root = WorkspaceStorage.find(workspace)
    search = {"budget": budget, "trials": trials, "seed": seed}
    names = list(dict.fromkeys(sensors or root.sensors()))
    for name in names:
        root.require(name)
    snapshots.catch_up(root)
    # A schedule for a sensor that the plant does not use should not fail every night.
    names = [name for name in names if has_data(root, name)]
    with recorded_tasks() as tasks:
        begin = partial(_begin, tasks, root, search, candidates or [])
        scheduler = root.cluster and root.cluster.scheduler
        ending = _on_dask(tasks, root, scheduler, names, begin) if scheduler else _in_turn(tasks, root, names, begin)
        results = sorted(map(_announced, ending), key=lambda result: names.index(result.sensor))
    if not all(result.is_complete for result in results):
        return Failed(message=_outcomes(results), data=RetrainingFailed(results))
    return Completed(message=_outcomes(results) or "No sensor has data yet.", data=results)


def _begin(
    tasks: Tasks, workspace: WorkspaceStorage, search: dict[str, Any], candidates: list[str], sensor: str
) -> RunSpec | Result:
    """The steps that need the workspace's own files."""
    try:
        with workspace.lock(f"retrain-{sensor}"):
            tasks.run(sensor, collect, str(workspace.root), sensor)
            return tasks.run(sensor, snapshot, workspace.root, sensor, search, candidates)
    except Exception as error:  # one sensor never stops another
        return failure(workspace, sensor, error)


def _in_turn(
    tasks: Tasks, workspace: WorkspaceStorage, sensors: list[str], begin: Callable[[str], RunSpec | Result]
) -> Iterator[Result]:
    for begun in map(begin, sensors):
        try:
            yield begun if isinstance(begun, Result) else contend(tasks, workspace, begun)
        except Exception as error:
            yield failure(workspace, begun.sensor, error)


def _on_dask(
    tasks: Tasks,
    workspace: WorkspaceStorage,
    scheduler: str,
    sensors: list[str],
    begin: Callable[[str], RunSpec | Result],
) -> Iterator[Result]:
    specs = {}
    for begun in map(begin, sensors):
        if isinstance(begun, Result):
            yield begun
        else:
            specs[begun.sensor] = begun
    if not specs:
        return
    try:
        from softgauge_flows.fan_out import fan_out

        with workspace.lock("dask"):  # two runs at once would each get half of what their budgets promise
            for result in fan_out(tasks, workspace, scheduler, list(specs.values())):
                del specs[result.sensor]
                yield result
    except Exception as error:
        yield from (failure(workspace, sensor, error) for sensor in specs)


def _announced(result: Result) -> Result:
    log.info("%s: %s", result.sensor, result.outcome)
    if notice := _NOTICES.get(result.outcome):
        where = (
            {"version": result.version, "url": link_to_mlflow(result.sensor, result.version)} if result.version else {}
        )
        notify(notice, result.sensor, " ".join(result.reasons), **where)
    return result


def _outcomes(results: list[Result]) -> str:
    return "; ".join(
        f"{result.sensor}: {result.outcome}"
        + (f" (version {result.version})" if result.version else f" ({result.reasons[0][:300]})")
        for result in results
    )
