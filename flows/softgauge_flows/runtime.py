"""How a flow's work shows in the Prefect UI: tasks, logs and artifacts."""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache, wraps
from typing import Any, cast
from uuid import UUID

from prefect import Task, get_client, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterEndTime, FlowRunFilterId
from prefect.client.schemas.objects import TaskRun
from prefect.client.schemas.sorting import TaskRunSort
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.states import Crashed

from softgauge.core.failures import redacting_errors
from softgauge.core.redaction import without_logins

RECORDING_SECONDS = 15


def as_task[T](sensor: str, step: Callable[..., T]) -> Task[..., T]:
    """Never cached: its arguments are paths, whose content changes."""

    @wraps(step)
    def run(*arguments: Any, **keywords: Any) -> T:
        with redacting_errors():  # Prefect stores an error's text in the task's state
            return step(*arguments, **keywords)

    return task(task_run_name=f"{sensor}: {step.__name__}", cache_policy=NO_CACHE, persist_result=False)(run)


class Tasks:
    def __init__(self) -> None:
        self.ended: set[UUID] = set()

    def run[T](self, sensor: str, step: Callable[..., T], *arguments: Any) -> T:
        state = as_task(sensor, step)(*arguments, return_state=True)
        self.ended.add(cast(UUID, state.state_details.task_run_id))
        return cast(T, state.result())

    def await_records(self) -> None:
        """Task states reach the server as events, some time after the task has ended."""
        own, deadline = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id])), time.monotonic() + RECORDING_SECONDS
        with get_client(sync_client=True) as client:
            while time.monotonic() < deadline:
                runs: list[TaskRun] = []
                while page := client.read_task_runs(flow_run_filter=own, sort=TaskRunSort.ID_DESC, offset=len(runs)):
                    runs += page
                unended = {run.id for run in runs if not (run.state and run.state.is_final())}
                if self.ended <= {run.id for run in runs} - unended:
                    for lost in unended:
                        client.set_task_run_state(lost, Crashed(message="Its Dask worker stopped."), force=True)
                    return
                time.sleep(0.05)


@contextmanager
def recorded_tasks() -> Iterator[Tasks]:
    log_to_prefect()
    with redacting_errors():
        yield (tasks := Tasks())
        tasks.await_records()


@cache
def log_to_prefect() -> None:
    """Send softgauge's own log to the page of the run, if any, that it comes from."""
    logger, handler = logging.getLogger("softgauge"), APILogHandler()
    handler.addFilter(lambda record: bool(FlowRunContext.get() or TaskRunContext.get()))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logging.captureWarnings(True)  # the tools' own would break into the progress


def forget_runs(before: datetime, dry_run: bool) -> int:
    """Delete the runs that ended earlier, with their tasks. Returns how many."""
    old = FlowRunFilter(end_time=FlowRunFilterEndTime(before_=before))
    with get_client(sync_client=True) as client:
        count, body = client.count_flow_runs(flow_run_filter=old), {"flow_runs": old.model_dump(mode="json")}
        route: Any = "/flow_runs/bulk_delete"  # the client has no method for it
        while not dry_run and client.request("POST", route, json=body).json()["deleted"]:
            pass
    return count


def named_for_sensors(verb: str) -> Callable[[], str]:
    def name() -> str:
        sensors = ", ".join(flow_run.parameters.get("sensors") or ["all"])
        return f"{verb} {sensors[:80]} {time.strftime('%F %R', time.gmtime())}"

    return name


class Progress:
    """A bar on the run's page."""

    def __init__(self, sensor: str) -> None:
        self._artifact = cast(UUID, create_progress_artifact(0.0, description=f"{sensor}: progress"))

    def reach(self, percent: float) -> None:
        update_progress_artifact(self._artifact, percent)


def link_to_mlflow(sensor: str, version: int) -> str:
    tracking = os.environ.get("MLFLOW_TRACKING_URI", "")
    server = without_logins(tracking) if tracking.startswith("http") else "http://127.0.0.1:5000"
    return f"{os.environ.get('SOFTGAUGE_MLFLOW_UI', server).rstrip('/')}/#/models/{sensor}/versions/{version}"


def show(sensor: str, subject: str, markdown: str) -> None:
    key = re.sub(r"[^a-z0-9-]", "-", f"{sensor}-{subject}".lower())
    create_markdown_artifact(markdown, key=key, description=f"{sensor}: {subject}")
