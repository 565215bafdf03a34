"""Sends sensors' pipelines to a cluster's Dask workers."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from socket import gethostbyname
from urllib.parse import urlsplit
from uuid import uuid4

from distributed import as_completed
from prefect.settings import get_current_settings
from prefect_dask.task_runners import DaskTaskRunner

from softgauge.core.privacy import switch_off_telemetry
from softgauge.data import snapshots
from softgauge.errors import Fault, name_some
from softgauge.pipeline.result import Result
from softgauge.pipeline.spec import RunSpec, code_version
from softgauge.registry.versions import Registry
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.dask_plugin import Quiet
from softgauge_flows.dask_worker import Delivery, Order, line, require_code, send_records
from softgauge_flows.runtime import RECORDING_SECONDS, Tasks, as_task
from softgauge_flows.sensor_run import failure

log = logging.getLogger("softgauge")

PATIENCE_SECONDS = 30  # for the scheduler to answer, and for a first worker


def fan_out(tasks: Tasks, workspace: WorkspaceStorage, scheduler: str, specs: list[RunSpec]) -> Iterator[Result]:
    """In the order in which they end. With fewer sensors than workers, each search gets a share of the workers."""
    topic = f"softgauge-{uuid4().hex}"
    with _connected(scheduler) as (runner, workers):
        _check_api_is_within_reach(workers)
        client = runner.client
        client.run(send_records, 0)
        client.subscribe_topic(topic, lambda event: log.info("%s", event[1]))
        log.info("Sending %s to Dask (workers: %d)", name_some(spec.sensor for spec in specs), len(workers))
        sent = {}
        for number, spec in enumerate(specs):
            files = (workspace.cluster_file, workspace.sensor_file(spec.sensor))
            order = Order(
                spec=spec,
                files={file.relative_to(workspace.root).as_posix(): file.read_bytes() for file in files},
                workers=workers[number :: len(specs)],
                mlflow_ui=os.environ.get("SOFTGAUGE_MLFLOW_UI"),
                topic=topic,
            )
            future = runner.submit(as_task(spec.sensor, line), {"order": order})
            sent[future.wrapped_future] = spec.sensor, future
        for ended in as_completed(sent, loop=client.loop):
            sensor, future = sent[ended]
            try:
                delivery = future.result()
                tasks.ended |= {future.task_run_id, *delivery.task_runs}
                yield _received(workspace, delivery)
            except Exception as error:  # one sensor never stops another
                yield failure(workspace, sensor, error)
        client.run(send_records, RECORDING_SECONDS, on_error="ignore")


def check_workers(scheduler: str) -> None:
    with _connected(scheduler) as (runner, _):
        runner.client.run(require_code, code_version())


@contextmanager
def _connected(scheduler: str) -> Iterator[tuple[DaskTaskRunner, list[str]]]:
    logging.getLogger("prefect.task_runner.dask").setLevel(logging.WARNING)
    with DaskTaskRunner(address=scheduler, client_kwargs={"timeout": PATIENCE_SECONDS}) as runner:
        try:
            runner.client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
        except OSError as error:
            raise Fault(
                f"The Dask scheduler at {scheduler} did not answer, or had no worker, within {PATIENCE_SECONDS} s.",
                "Start them, or take `scheduler` out of cluster.toml to train on this machine.",
            ) from error
        threads: dict[str, int] = runner.client.nthreads()
        if several := [address for address, count in threads.items() if count > 1]:  # torch has one seed a process
            raise Fault(f"The Dask worker {several[0]} has several threads.", "Start it with --nthreads 1.")
        runner.client.run_on_scheduler(switch_off_telemetry)  # it unpickles each task, and so imports Prefect
        runner.client.register_plugin(Quiet())
        yield runner, sorted(threads)


def _check_api_is_within_reach(workers: list[str]) -> None:
    if _is_loopback(get_current_settings().api.url or "") and (afar := [w for w in workers if not _is_loopback(w)]):
        raise Fault(
            f"The Dask worker {afar[0]} may be on another machine, and Prefect's API listens on this one only.",
            "Run `softgauge up` with --host and --public-name, or set PREFECT_API_URL.",
        )


def _is_loopback(address: str) -> bool:
    return ip_address(gethostbyname(urlsplit(address).hostname or "localhost")).is_loopback


def _received(workspace: WorkspaceStorage, delivery: Delivery) -> Result:
    """The files and the paths that a run on this machine would have left."""
    result = delivery.result
    for name, content in delivery.files.items():
        with written_whole(workspace.root / name) as draft:
            draft.write_bytes(content)
    result.reasons = [reason.replace(delivery.root, str(workspace.root)) for reason in result.reasons]
    if result.version and result.data_version:
        snapshots.claim(workspace, result.data_version)
        result.report = str(Registry(workspace, result.sensor).report(result.version))
    return result
