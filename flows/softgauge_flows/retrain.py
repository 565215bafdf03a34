"""The retraining line. One flow serves every sensor."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from prefect import State, flow
from prefect.states import Completed, Failed

from softgauge.data.suite import BrokenSuite
from softgauge.errors import Refused, SoftgaugeError
from softgauge.inbox import has_data
from softgauge.retraining.job import Job, Result
from softgauge.retraining.judging import evaluate
from softgauge.retraining.learning import train, tune
from softgauge.retraining.preparing import ValidationSummary, job_folder, label, snapshot, split, validate
from softgauge.retraining.registering import abandon, register
from softgauge.retraining.report import render
from softgauge.workspace import Workspace
from softgauge_flows.intake import collect
from softgauge_flows.notices import Notice, notify, on_crash
from softgauge_flows.runtime import Progress, Tasks, link_to_mlflow, named_for_sensors, recorded_tasks, show

log = logging.getLogger("softgauge")

_PERCENT_AFTER: dict[Callable[..., Any], float] = {split: 10, tune: 75, train: 85, evaluate: 95}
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
    root = Workspace.find(workspace)
    search = {"budget": budget, "trials": trials, "seed": seed}
    names = sensors or root.sensors()
    for name in names:
        root.require(name)
    # A schedule for a sensor that the plant does not use should not fail every night.
    names = [name for name in names if has_data(root, name)]
    with recorded_tasks() as tasks:
        results = [_attempt(tasks, root, name, search, candidates or []) for name in names]
    if any(result.exit_status for result in results):
        return Failed(message=_outcomes(results), data=RetrainingFailed(results))
    return Completed(message=_outcomes(results) or "No sensor has data yet.", data=results)


def run_line(step: Callable[..., Result | None], folder: Path, search: dict[str, Any], candidates: list[str]) -> Result:
    if ended := step(snapshot, folder, search, candidates):
        return ended
    try:
        step(validate, folder)
        step(label, folder)
        if ended := step(split, folder):
            return ended
        step(tune, folder)
    except BrokenSuite:
        raise
    except Refused as refusal:
        return Job.at(folder).result("data_refused", [str(refusal)], exit_status=refusal.exit_status)
    step(train, folder)
    step(evaluate, folder)
    return cast(Result, step(register, folder))


def _attempt(tasks: Tasks, workspace: Workspace, sensor: str, search: dict[str, Any], candidates: list[str]) -> Result:
    """One sensor's line, which never stops another's."""
    folder, progress = job_folder(workspace, sensor), Progress(sensor)

    def step(function: Callable[..., Any], *arguments: Any) -> Any:
        returned = tasks.run(sensor, function, *arguments)
        if function in _PERCENT_AFTER:
            progress.reach(_PERCENT_AFTER[function])
        return returned

    with workspace.lock(f"retrain-{sensor}"):
        shutil.rmtree(folder, ignore_errors=True)  # left by a killed run
        try:
            step(collect, str(workspace.root), sensor)
            result = run_line(step, folder, search, candidates)
        except Exception as error:
            result = _failure(sensor, error)
        _announce(result)
        with suppress(Exception):  # the cause may be that MLflow or the disk is gone, and it must not be masked
            _publish(folder, result)
        shutil.rmtree(folder, ignore_errors=True)
    progress.reach(100)
    return result


def _announce(result: Result) -> None:
    log.info("%s: %s", result.sensor, result.outcome)
    if notice := _NOTICES.get(result.outcome):
        where = (
            {"version": result.version, "url": link_to_mlflow(result.sensor, result.version)} if result.version else {}
        )
        notify(notice, result.sensor, " ".join(result.reasons), **where)


def _publish(folder: Path, result: Result) -> None:
    job = Job.at(folder)
    if (job.kept / "validation.json").exists():
        summary = job.get("validation", ValidationSummary)
        show(result.sensor, "validation", render("validation.md.j2", validation=summary))
    if result.version:
        link = f"[Version {result.version} in MLflow]({link_to_mlflow(result.sensor, result.version)})"
        show(result.sensor, "contest", f"{link}\n\n{(folder / 'report.md').read_text(encoding='utf-8')}")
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
