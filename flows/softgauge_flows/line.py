"""One sensor's line, from its brief to its verdict. It runs the same in the flow's process and on a Dask worker."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from softgauge.core.failures import explained
from softgauge.data.suite import BrokenSuite
from softgauge.errors import Refused
from softgauge.pipeline.job import Job, Result, RunSpec
from softgauge.pipeline.judging import evaluate
from softgauge.pipeline.learning import WorkerLauncher, on_this_machine, train, tune
from softgauge.pipeline.preparing import ValidationSummary, label, split, unless_new, validate
from softgauge.pipeline.registering import abandon, register
from softgauge.pipeline.report import render
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.runtime import Progress, Tasks, link_to_mlflow, show

log = logging.getLogger("softgauge")

_PERCENT_AFTER: dict[Callable[..., Any], float] = {split: 10, tune: 75, train: 85, evaluate: 95}


class Abandoned(Exception):
    """The run that asked for this line has ended, and its Prefect API may have too."""


def run_steps(
    step: Callable[..., Result | None], job: Job, spec: RunSpec, start_workers: WorkerLauncher = on_this_machine
) -> Result:
    job.put("brief", spec)
    try:
        step(validate, job.folder)
        step(label, job.folder)
        if ended := step(split, job.folder):
            return ended
        step(tune, job.folder, start_workers)
    except BrokenSuite:
        raise
    except Refused as refusal:
        return job.result("data_refused", [str(refusal)], exit_status=refusal.exit_status)
    step(train, job.folder)
    step(evaluate, job.folder)
    return cast(Result, step(register, job.folder))


def contend(
    tasks: Tasks, workspace: WorkspaceStorage, spec: RunSpec, start_workers: WorkerLauncher = on_this_machine
) -> Result:
    sensor, progress = spec.sensor, Progress(spec.sensor)

    def step(function: Callable[..., Any], *arguments: Any) -> Any:
        returned = tasks.run(sensor, function, *arguments)
        if function in _PERCENT_AFTER:
            progress.reach(_PERCENT_AFTER[function])
        return returned

    with workspace.lock(f"retrain-{sensor}"), scratch(workspace) as folder:
        job = Job.at(folder)
        try:
            # Asked again, since another run may have held this contest while ours waited for a worker.
            result = unless_new(workspace, spec) or run_steps(step, job, spec, start_workers)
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
        return Result(sensor=sensor, outcome="failed", reasons=[str(known)], exit_status=known.exit_status)
    log.error("%s: unexpected error", sensor, exc_info=error)
    return Result(sensor=sensor, outcome="failed", reasons=[f"{type(error).__name__}: {error}"], exit_status=1)


def _publish(job: Job, result: Result) -> None:
    if (job.kept / "validation.json").exists():
        summary = job.get("validation", ValidationSummary)
        show(result.sensor, "validation", render("validation.md.j2", validation=summary))
    if result.version:
        link = f"[Version {result.version} in MLflow]({link_to_mlflow(result.sensor, result.version)})"
        show(result.sensor, "contest", f"{link}\n\n{(job.folder / 'report.md').read_text(encoding='utf-8')}")
    if result.exit_status:
        abandon(job.folder)
