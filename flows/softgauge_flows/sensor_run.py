"""One sensor's retraining as Prefect tasks. It runs the same in the flow's process and on a Dask worker."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from softgauge.core.failures import explained
from softgauge.errors import Refused
from softgauge.pipeline.job import Job
from softgauge.pipeline.judging import evaluate
from softgauge.pipeline.learning import WorkerLauncher, on_this_machine, train, tune
from softgauge.pipeline.report import render
from softgauge.pipeline.result import Result
from softgauge.pipeline.running import Abandoned, opened_job, run_to_verdict
from softgauge.pipeline.spec import RunSpec
from softgauge.pipeline.splitting import split
from softgauge.pipeline.validating import ValidationSummary
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.runtime import Progress, Tasks, link_to_mlflow, show

log = logging.getLogger("softgauge")

_PERCENT_AFTER: dict[Callable[..., Any], float] = {split: 10, tune: 75, train: 85, evaluate: 95}


def contend(
    tasks: Tasks, workspace: WorkspaceStorage, spec: RunSpec, start_workers: WorkerLauncher = on_this_machine
) -> Result:
    sensor, progress = spec.sensor, Progress(spec.sensor)

    def step(function: Callable[..., Any], *arguments: Any) -> Any:
        returned = tasks.run(sensor, function, *arguments)
        if function in _PERCENT_AFTER:
            progress.reach(_PERCENT_AFTER[function])
        return returned

    with opened_job(workspace, sensor) as job:
        try:
            result = run_to_verdict(job, spec, step, start_workers)
        except Abandoned:
            raise
        except Exception as error:
            result = failure(workspace, sensor, error)
        with suppress(Exception):  # the cause may be that MLflow or the disk is gone, and it must not be masked
            _publish(job, result)
            progress.reach(100)
    return result


def failure(workspace: WorkspaceStorage, sensor: str, error: BaseException) -> Result:
    if known := explained(error, workspace.root):
        return Result(sensor=sensor, outcome="failed", reasons=[str(known)], is_fault=not isinstance(known, Refused))
    log.error("%s: unexpected error", sensor, exc_info=error)
    return Result(sensor=sensor, outcome="failed", reasons=[f"{type(error).__name__}: {error}"], is_fault=True)


def _publish(job: Job, result: Result) -> None:
    if (job.kept / "validation.json").exists():
        summary = job.get("validation", ValidationSummary)
        show(result.sensor, "validation", render("validation.md.j2", validation=summary))
    if result.version:
        link = f"[Version {result.version} in MLflow]({link_to_mlflow(result.sensor, result.version)})"
        show(result.sensor, "contest", f"{link}\n\n{(job.folder / 'report.md').read_text(encoding='utf-8')}")
