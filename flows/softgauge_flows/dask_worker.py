"""What a Dask worker does with an order. It shares no disk: it makes a workspace, and pulls the data by version."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

from distributed import Client, get_worker, worker_client

from softgauge.data import dvc_store
from softgauge.errors import Fault
from softgauge.pipeline import splitting, validating
from softgauge.pipeline.job import Job, training_data_in
from softgauge.pipeline.result import Result
from softgauge.pipeline.running import Abandoned
from softgauge.pipeline.spec import RunSpec, code_version, digest
from softgauge.storage.files import written_whole
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage
from softgauge.tuning.fitting import Attempt, TrainingData
from softgauge.tuning.split import Split
from softgauge.tuning.workers import Workers, suit_to_fitting
from softgauge_flows.embedded import drain
from softgauge_flows.runtime import Tasks, log_to_prefect
from softgauge_flows.sensor_run import contend


@dataclass(frozen=True)
class Order:
    spec: RunSpec
    files: dict[str, bytes]  # cluster.toml and the sensor's file
    workers: list[str]  # the addresses of those that its trials may have
    mlflow_ui: str | None
    topic: str  # on which the sender listens for progress


@dataclass(frozen=True)
class Delivery:
    result: Result
    files: dict[str, bytes]  # what validation wrote for people to read
    root: str
    task_runs: set[UUID]


def _check_wanted() -> None:
    """Dask cannot stop a task whose sender has gone, and only marks it. It would hold its sensor's lock for hours."""
    worker = get_worker()
    if worker.state.tasks[worker.get_current_task()].state == "cancelled":
        raise Abandoned


class _WhileWanted(Tasks):
    def run[T](self, sensor: str, step: Callable[..., T], *arguments: Any) -> T:
        _check_wanted()
        returned = super().run(sensor, step, *arguments)
        _check_wanted()
        return returned


def _while_wanted(workers: Workers) -> Workers:
    def try_out(*arguments: Any) -> Future[Attempt]:
        _check_wanted()
        return workers.try_out(*arguments)

    return Workers(workers.count, try_out)


async def send_records(seconds: float) -> None:
    """Also ends Prefect's sender of events, which would go on using the last run's address for good."""
    await asyncio.to_thread(drain, seconds)


def line(order: Order) -> Delivery:
    """If its worker dies, Dask runs it again on another, where the search resumes."""
    workspace, sensor, tasks = _workspace_for(order), order.spec.sensor, _WhileWanted()
    if order.mlflow_ui:
        os.environ["SOFTGAUGE_MLFLOW_UI"] = order.mlflow_ui
    log_to_prefect()
    with _relayed(order.topic):
        result = contend(tasks, workspace, order.spec, partial(_on_workers, order))
    files = {}
    for file in [*workspace.set_aside(sensor).glob("*.csv"), workspace.data_docs(sensor)]:
        if file.exists():
            files[file.relative_to(workspace.root).as_posix()] = file.read_bytes()
    workspace.data_docs(sensor).unlink(missing_ok=True)
    workspace.report(sensor, result.version or 0).unlink(missing_ok=True)
    return Delivery(result, files, str(workspace.root), tasks.ended)


class _FirstFree(ThreadPoolExecutor):
    """Sends a trial only once a worker is free. Dask would place it at once, perhaps behind a long one."""

    def __init__(self, client: Client, addresses: list[str]) -> None:
        free, self._own, self._client = iter(addresses), threading.local(), client
        super().__init__(len(addresses), initializer=lambda: setattr(self._own, "address", next(free)))

    def submit[T](self, function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        def send() -> Any:
            place = {"workers": [self._own.address], "allow_other_workers": True}  # for when that one has died
            return self._client.submit(function, *arguments, **keywords, **place, pure=False).result()

        return super().submit(send)


@contextmanager
def _on_workers(
    order: Order, job: Job, training_data: TrainingData, wanted: int | None, most: float
) -> Iterator[Workers]:
    if (count := int(min(len(order.workers), wanted or most, most))) <= 1:
        yield _while_wanted(Workers.here(training_data))
        return
    with worker_client() as client:  # gives up this worker's thread, so that it takes trials too
        executor = _FirstFree(client, order.workers[:count])
        try:
            reopen = partial(_training_data_for, order, job.folder, training_data.split)
            yield _while_wanted(Workers.through(executor, count, reopen))
        finally:
            executor.shutdown(wait=False, cancel_futures=True)


def _training_data_for(order: Order, prepared_in: Path, split: Split) -> TrainingData:
    workspace = _workspace_for(order)
    if prepared_in.is_relative_to(workspace.root):
        return training_data_in(prepared_in)
    with scratch(workspace) as folder:  # the rows that are mapped from it outlive it
        Job.at(folder).put("brief", order.spec)
        Job.at(folder).put("split", split)
        validating.validate(folder, publish=False)
        splitting.label(folder)
        return training_data_in(folder)


def require_code(version: str) -> None:
    if code_version() != version:
        raise Fault(
            f"A Dask worker on {socket.gethostname()} has softgauge {code_version()}, not {version}.",
            "Install the same on every machine, and restart the workers.",
        )


def _workspace_for(order: Order) -> WorkspaceStorage:
    """Inside the worker's own folder, which Dask removes when the worker ends."""
    require_code(order.spec.code_version)
    suit_to_fitting()
    workspace = WorkspaceStorage(
        Path(get_worker().local_directory, digest(order.files["cluster.toml"].hex())).resolve()
    )
    with workspace.lock("files", this_machine_only=True):
        if not (workspace.root / ".dvc").exists():
            dvc_store.create(workspace)
        for name, content in order.files.items():
            with written_whole(workspace.root / name) as draft:
                draft.write_bytes(content)
    return WorkspaceStorage(workspace.root)  # afresh, now that it has a cluster.toml


class _Relay(logging.Handler):
    def __init__(self, topic: str) -> None:
        super().__init__()
        self._topic, self._worker, self._thread = topic, get_worker(), threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:  # another sensor's pipeline may share this process
            self._worker.log_event(self._topic, self.format(record))


@contextmanager
def _relayed(topic: str) -> Iterator[None]:
    """So that the sender's console shows the progress, as that of a run on one machine does."""
    logging.getLogger("softgauge").addHandler(relay := _Relay(topic))
    try:
        yield
    finally:
        logging.getLogger("softgauge").removeHandler(relay)
