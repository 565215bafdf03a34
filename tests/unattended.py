"""Runs `softgauge up`, and speaks to its Prefect server."""

import json
import os
import subprocess
from contextlib import contextmanager

import httpx
import psutil
from ruamel.yaml import YAML

from common import free_port, wait_for
from plant import is_alive
from softgauge_flows.services.supervisor import PatientTransport


class Up:
    def __init__(self, process):
        self.process = process
        addresses = json.loads(process.stdout.readline())
        self.prefect, self.mlflow = addresses["prefect"], addresses["mlflow"]

    def api(self, path, body=None):
        with httpx.Client(transport=PatientTransport(), timeout=60) as client:
            return client.post(f"{self.prefect}/api/{path}", json=body or {}).raise_for_status().json()

    def runs(self, name, state):
        wanted = {"name": {"like_": name}, "state": {"type": {"any_": [state]}}}
        return self.api("flow_runs/filter", {"flow_runs": wanted})

    def start(self, name, **parameters):
        (deployment,) = self.api("deployments/filter", {"deployments": {"name": {"any_": [name]}}})
        return self.api(f"deployments/{deployment['id']}/create_flow_run", {"parameters": parameters})["id"]

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, how):
        family = self.family()
        self.process.send_signal(how)
        status = self.process.wait(60)
        wait_for(lambda: not any(map(is_alive, family)), 30)
        return status


@contextmanager
def running(plant, **environment):
    command = plant.command("up", "--json", "--prefect-port", free_port(), "--mlflow-port", free_port())
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | environment, cwd=plant.root.parent
    ) as process:
        try:
            yield Up(process)
        finally:
            process.terminate()


def schedule(plant, **seconds):
    """Keeps only the named schedules, and makes them quick."""
    document = YAML().load(plant.workspace.deployments)
    for deployment in document["deployments"]:
        interval = seconds.get(deployment["name"].replace("-", "_"))
        deployment["schedules"] = [{"interval": interval}] if interval else []
    YAML().dump(document, plant.workspace.deployments)
