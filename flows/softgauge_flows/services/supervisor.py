"""Runs the servers and the worker until told to stop. It imports neither Prefect nor MLflow, to stay small."""

import json
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import httpx

from softgauge.errors import Refused
from softgauge.storage.workspace import WORK_POOL
from softgauge_flows.embedded import PREFECT_LOGIN, serving_file
from softgauge_flows.prefect_store import migrating
from softgauge_flows.services.automations import deployments_to_deploy
from softgauge_flows.services.plan import ServicePlan
from softgauge_flows.services.processes import Processes

log = logging.getLogger("softgauge")


class PatientTransport(httpx.HTTPTransport):
    """Prefect answers 503 while another writer holds its SQLite file, and expects to be asked again."""

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        for attempt in range(1, 8):
            if (response := super().handle_request(request)).status_code != httpx.codes.SERVICE_UNAVAILABLE:
                return response
            response.close()
            time.sleep(0.2 * attempt)
        return super().handle_request(request)


def serve(plan: ServicePlan, on_ready: Callable[[], None]) -> None:
    workspace = plan.workspace
    with workspace.lock_if_free("up", this_machine_only=True) as alone:
        if not alone:
            raise Refused(f"`softgauge up` already runs for {workspace.root}.")
        # Each would take the other's runs for abandoned.
        with workspace.lock_if_free("up") as alone:
            if not alone:
                raise Refused("`softgauge up` already runs on another machine of this cluster.")
            _supervise(plan, on_ready)


def _supervise(plan: ServicePlan, on_ready: Callable[[], None]) -> None:
    workspace = plan.workspace
    serving_file(workspace).unlink(missing_ok=True)
    plan.check()
    environment = plan.environment()
    processes = Processes(environment, workspace.state("logs"))
    user, _, password = os.environ.get(PREFECT_LOGIN, "").partition(":")
    login = (user, password) if user else None
    client = httpx.Client(base_url=plan.api, auth=login, transport=PatientTransport(), trust_env=False, timeout=30)
    stopping = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in stopping:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup asks to outlive the terminal
            signal.signal(number, signal.default_int_handler)
    try:
        _start(plan, processes, client)
        shared = {"api": plan.api, "mlflow": environment["SOFTGAUGE_MLFLOW_UI"], "login": bool(user)}
        serving_file(workspace).write_text(json.dumps(shared), encoding="utf-8")
        on_ready()
        while True:
            processes.check()
            time.sleep(1)
    except KeyboardInterrupt:
        log.info("Stopping")
    finally:
        for number in stopping:
            signal.signal(number, signal.SIG_IGN)
        serving_file(workspace).unlink(missing_ok=True)
        processes.stop("worker")
        with suppress(httpx.HTTPError):
            _end_abandoned_runs(client)
        processes.close()


def _start(plan: ServicePlan, processes: Processes, client: httpx.Client) -> None:
    def answers(url: str) -> Callable[[], bool]:
        def ask() -> bool:
            with suppress(httpx.TransportError):
                return client.get(url).is_success
            return False

        return ask

    workspace = plan.workspace
    log.info("Starting Prefect and MLflow. Their logs are in %s", workspace.state("logs"))
    with migrating(workspace):
        processes.start("prefect", plan.server("prefect"), workspace.root)
        processes.start("mlflow", plan.server("mlflow"), workspace.root)
        processes.wait_until("Prefect", answers("/health"))
    processes.wait_until("MLflow", answers(f"{plan.address(plan.mlflow_port)}/health"))
    _end_abandoned_runs(client)
    _drop_missed_runs(client)
    processes.start("worker", plan.worker(), workspace.root)
    processes.wait_until("The worker", answers(f"/work_pools/{WORK_POOL}"))
    processes.run("deploy", plan.deploy(deployments_to_deploy(workspace, client)), workspace.root)


def _pool_runs(client: httpx.Client, states: list[str], **more: Any) -> list[dict[str, Any]]:
    wanted: dict[str, Any] = {
        "flow_runs": {"state": {"type": {"any_": states}}, **more},
        "work_pools": {"name": {"any_": [WORK_POOL]}},
    }
    found: list[dict[str, Any]] = []
    wanted["sort"] = "EXPECTED_START_TIME_DESC"
    while page := client.post("/flow_runs/filter", json=wanted | {"offset": len(found)}).raise_for_status().json():
        found += page
    return found


def _end_abandoned_runs(client: httpx.Client) -> None:
    """With no worker alive they would stay Running for good, and hold their deployment's only slot."""
    crashed = {"type": "CRASHED", "message": "Its worker stopped. The next run carries on from its finished trials."}
    for run in _pool_runs(client, ["PENDING", "RUNNING", "CANCELLING"]):
        client.post(f"/flow_runs/{run['id']}/set_state", json={"state": crashed, "force": True})


def _drop_missed_runs(client: httpx.Client) -> None:
    """Of the runs that a schedule missed while we were down, one is enough."""
    caught_up = set()
    for run in _pool_runs(client, ["SCHEDULED"], expected_start_time={"before_": datetime.now(UTC).isoformat()}):
        if run["auto_scheduled"] and run["deployment_id"] in caught_up:
            client.delete(f"/flow_runs/{run['id']}")
        caught_up.add(run["deployment_id"])
