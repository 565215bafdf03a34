"""Runs `softgauge up`, and speaks to its Prefect server."""

import json
import os
import subprocess
from contextlib import contextmanager, nullcontext

import httpx
import psutil
import pytest
from ruamel.yaml import YAML
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from harness.commands import free_port, wait_for
from plant import is_alive
from softgauge_flows.services.supervisor import PatientTransport


class Up:
    def __init__(self, process, client):
        self.process, self._client = process, client
        addresses = json.loads(process.stdout.readline())
        self.prefect, self.mlflow = (
            str(httpx.URL(addresses[name]).copy_with(host="127.0.0.1")) for name in ("prefect", "mlflow")
        )

    def log_in(self, user, password):
        self._client.auth = user, password

    def api(self, path, body=None):
        return self._client.post(f"{self.prefect}/api/{path}", json=body or {}).raise_for_status().json()

    def runs(self, name, state):
        wanted = {"name": {"like_": name}, "state": {"type": {"any_": [state]}}}
        return self.api("flow_runs/filter", {"flow_runs": wanted})

    def start(self, name, **parameters):
        return self.api(f"{self._deployment(name)}/create_flow_run", {"parameters": parameters})["id"]

    def pause(self, name):
        """A quick schedule would keep a core busy for the rest of the test."""
        self.api(f"{self._deployment(name)}/pause_deployment")

    def switch_off(self, automation):
        (found,) = (each for each in self.api("automations/filter") if each["name"].startswith(automation))
        self._client.patch(f"{self.prefect}/api/automations/{found['id']}", json={"enabled": False}).raise_for_status()

    def _deployment(self, name):
        (found,) = self.api("deployments/filter", {"deployments": {"name": {"any_": [name]}}})
        return f"deployments/{found['id']}"

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, how):
        family = self.family()
        self.process.send_signal(how)
        status = self.process.wait(60)
        wait_for(lambda: not any(map(is_alive, family)), 30)
        return status


@contextmanager
def running(plant, *options, **environment):
    plant.skip_prefects_migration()
    command = plant.command("up", "--json", "--prefect-port", free_port(), "--mlflow-port", free_port(), *options)
    unpooled = httpx.Limits(max_keepalive_connections=0)  # the server may close an idle one just as it is reused
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, env=os.environ | environment, cwd=plant.root.parent
        ) as process,
        httpx.Client(transport=PatientTransport(limits=unpooled), timeout=60) as client,
    ):
        try:
            yield Up(process, client)
        finally:
            process.terminate()


def assert_closed_to_pages(url, socket_url=None):
    """`url` takes a POST, and `socket_url` a websocket."""
    own = httpx.URL(url)
    for headers, status in (
        ({"Origin": f"http://127.0.0.1:{own.port}"}, 200),
        ({"Origin": f"http://127.0.0.1:{own.port + 1}"}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Host": f"elsewhere.example:{own.port}"}, 403),
    ):
        assert httpx.post(url, json={"max_results": 1}, headers=headers, timeout=60).status_code == status, headers
        if socket_url and "Origin" in headers:
            with (
                pytest.raises(InvalidStatus, match="403") if status == 403 else nullcontext(),
                connect(socket_url, origin=headers["Origin"], subprotocols=["prefect"], proxy=None),
            ):
                pass


def schedule(plant, **seconds):
    """Keeps only the named schedules, and makes them quick."""
    document = YAML().load(plant.workspace.deployments)
    for deployment in document["deployments"]:
        interval = seconds.get(deployment["name"].replace("-", "_"))
        deployment["schedules"] = [{"interval": interval}] if interval else []
    YAML().dump(document, plant.workspace.deployments)
