"""How a flow's work shows in the Prefect UI: tasks, logs and artifacts."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from uuid import UUID

from prefect import get_client, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run

T = TypeVar("T")

RECORDING_SECONDS = 15
PAGE = 200


class Tasks:
    def __init__(self) -> None:
        self.started = 0

    def run(self, sensor: str, step: Callable[..., T], *arguments: Any) -> T:
        """Run a plain function as a task. Never cached: its arguments are paths, whose content changes."""
        self.started += 1
        name = f"{sensor}: {step.__name__}"
        return task(task_run_name=name, cache_policy=NO_CACHE, persist_result=False)(step)(*arguments)

    def await_records(self) -> None:
        """Task states reach the server as events, some time after the task has ended."""
        own = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run.id]))
        deadline = time.monotonic() + RECORDING_SECONDS
        with get_client(sync_client=True) as client:
            while time.monotonic() < deadline:
                offsets = range(0, self.started, PAGE)
                pages = (client.read_task_runs(flow_run_filter=own, limit=PAGE, offset=at) for at in offsets)
                if sum(bool(run.state and run.state.is_final()) for page in pages for run in page) >= self.started:
                    return
                time.sleep(0.05)


@contextmanager
def recorded_tasks() -> Iterator[Tasks]:
    """Also sends softgauge's own log to the run's page."""
    logger, handler, tasks = logging.getLogger("softgauge"), APILogHandler(), Tasks()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield tasks
    finally:
        logger.removeHandler(handler)
    tasks.await_records()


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
    # Without any user and password in the address: a link is shown to everyone.
    server = re.sub(r"//[^/]*@", "//", tracking) if tracking.startswith("http") else "http://127.0.0.1:5000"
    return f"{os.environ.get('SOFTGAUGE_MLFLOW_UI', server).rstrip('/')}/#/models/{sensor}/versions/{version}"


def show(sensor: str, subject: str, markdown: str) -> None:
    key = re.sub(r"[^a-z0-9-]", "-", f"{sensor}-{subject}".lower())
    create_markdown_artifact(markdown, key=key, description=f"{sensor}: {subject}")
