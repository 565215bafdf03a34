"""A retraining's steps in order, from its frozen spec to its verdict: the same for the API, the flow and Dask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from softgauge.data.suite import BrokenSuite
from softgauge.errors import Refused
from softgauge.pipeline import on_trial
from softgauge.pipeline.job import Job
from softgauge.pipeline.judging import evaluate
from softgauge.pipeline.learning import WorkerLauncher, on_this_machine, train, tune
from softgauge.pipeline.registering import abandon, register
from softgauge.pipeline.result import Result
from softgauge.pipeline.snapshotting import unless_new
from softgauge.pipeline.spec import RunSpec
from softgauge.pipeline.splitting import label, split
from softgauge.pipeline.validating import validate
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage

StepRunner = Callable[..., Result | None]  # takes a step and its arguments


class Abandoned(Exception):
    """The run that asked for this retraining has ended. Another may already be resuming it, so nothing is marked."""


@contextmanager
def opened_job(workspace: WorkspaceStorage, sensor: str) -> Iterator[Job]:
    with workspace.lock(f"retrain-{sensor}"), scratch(workspace) as folder:
        yield Job.at(folder)


def _directly(step: StepRunner, *arguments: Any) -> Result | None:
    return step(*arguments)


def run_to_verdict(
    job: Job, spec: RunSpec, run: StepRunner = _directly, start_workers: WorkerLauncher = on_this_machine
) -> Result:
    try:
        # Asked again, since another run may have held this contest while ours waited for a worker.
        return unless_new(job.workspace, spec) or _run_steps(job, spec, run, start_workers)
    except Abandoned:
        raise
    except Exception:
        _mark_failed(job)
        raise


def _run_steps(job: Job, spec: RunSpec, run: StepRunner, start_workers: WorkerLauncher) -> Result:
    job.put("brief", spec)
    try:
        run(validate, job.folder)
        run(label, job.folder)
        if on_trial.is_due(job) and (ended := run(on_trial.continue_trial, job.folder)):
            return ended
        if ended := run(split, job.folder):
            return ended
        run(tune, job.folder, start_workers)
    except BrokenSuite:
        raise
    except Refused as refusal:
        _mark_failed(job)
        return job.result("data_refused", [str(refusal)])
    run(train, job.folder)
    run(evaluate, job.folder)
    return cast(Result, run(register, job.folder))


def _mark_failed(job: Job) -> None:
    with suppress(Exception):  # the cause may be that MLflow or the disk is gone, and it must not be masked
        abandon(job.folder)
