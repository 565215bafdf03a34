"""The retraining line. One flow serves every sensor."""

from __future__ import annotations

import logging
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from prefect import State, flow
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from softgauge.data.partitions import partitions
from softgauge.errors import Refused, SoftgaugeError
from softgauge.retraining.job import Job, Result
from softgauge.retraining.judging import evaluate
from softgauge.retraining.learning import train, tune
from softgauge.retraining.preparing import ValidationSummary, job_folder, label, snapshot, split, validate
from softgauge.retraining.registering import abandon, register
from softgauge.retraining.report import render
from softgauge.workspace import Workspace
from softgauge_flows.runtime import Tasks, recorded_tasks, show

log = logging.getLogger("softgauge")


class RetrainingFailed(Exception):
    """At least one sensor failed. Carries every sensor's result, since the others ran to their end."""

    def __init__(self, results: list[Result]) -> None:
        super().__init__(_outcomes(results))
        self.results = results


def _run_name() -> str:
    return "retrain " + ", ".join(flow_run.parameters.get("sensors") or ["all"])[:100]


@flow(flow_run_name=_run_name, persist_result=False)
def retrain(
    sensors: list[str] | None = None,
    workspace: str | None = None,
    budget: float | None = None,
    trials: int | None = None,
    candidates: list[str] | None = None,
    seed: int | None = None,
) -> State[Any]:
    """Validate, label, tune and train each sensor, and hold the result against its champion."""
    root = Workspace.find(workspace)
    search = {"budget": budget, "trials": trials, "seed": seed}
    names = sensors or [name for name in root.sensors() if partitions(root, name)]
    with recorded_tasks() as tasks:
        results = [_attempt(tasks, root, name, search, candidates or []) for name in names]
    if any(result.exit_status for result in results):
        return Failed(message=_outcomes(results), data=RetrainingFailed(results))
    return Completed(message=_outcomes(results) or "No sensor has data yet.", data=results)


def run_line(tasks: Tasks, folder: Path, search: dict[str, Any], candidates: list[str]) -> Result:
    step = partial(tasks.run, folder.name)
    if ended := step(snapshot, folder, search, candidates):
        return ended
    try:
        step(validate, folder)
        step(label, folder)
        if ended := step(split, folder):
            return ended
        step(tune, folder)
    except Refused as refusal:
        return Job.at(folder).result("data_refused", [str(refusal)], exit_status=refusal.exit_status)
    step(train, folder)
    step(evaluate, folder)
    return step(register, folder)


def _attempt(tasks: Tasks, workspace: Workspace, sensor: str, search: dict[str, Any], candidates: list[str]) -> Result:
    """One sensor's line, which never stops another's."""
    try:
        workspace.require(sensor)
    except Refused as refusal:
        return _failure(sensor, refusal)
    folder = job_folder(workspace, sensor)
    with workspace.lock(f"retrain-{sensor}"):
        try:
            result = run_line(tasks, folder, search, candidates)
        except Exception as error:
            result = _failure(sensor, error)
        with suppress(Exception):  # the cause may be that MLflow or the disk is gone, and it must not be masked
            _publish(folder, result)
        shutil.rmtree(folder, ignore_errors=True)
    log.info("%s: %s", sensor, result.outcome)
    return result


def _publish(folder: Path, result: Result) -> None:
    job = Job.at(folder)
    if (job.kept / "validation.json").exists():
        show(
            result.sensor, "validation", render("validation.md.j2", validation=job.get("validation", ValidationSummary))
        )
    if result.version:
        show(result.sensor, "contest", (folder / "report.md").read_text(encoding="utf-8"))
    if result.exit_status:
        abandon(folder)


def _failure(sensor: str, error: Exception) -> Result:
    if isinstance(error, SoftgaugeError):
        return Result(sensor=sensor, outcome="failed", reasons=[str(error)], exit_status=error.exit_status)
    log.error("%s: unexpected error", sensor, exc_info=error)
    return Result(sensor=sensor, outcome="failed", reasons=[f"{type(error).__name__}: {error}"], exit_status=1)


def _outcomes(results: list[Result]) -> str:
    return "; ".join(
        f"{result.sensor}: {result.outcome}"
        + (f" (version {result.version})" if result.version else f" ({result.reasons[0][:300]})")
        for result in results
    )
