"""Drives a real workspace, as a user would."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
import pytest

from harness.forks import run_command
from once import made_once
from softgauge import Sensor
from softgauge.maintenance import scaffold
from softgauge.registry.versions import Registry
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.cli import main
from softgauge_flows.prefect_store import migrating, store_settings

FLOWS = {"retrain", "monitor", "promote", "replay"}
SHARED = Path(__file__).parents[2] / "shared"
needs_real_data = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the real data sets are not here")


class Plant:
    def __init__(self, root):
        self.root, self.workspace = root, WorkspaceStorage(root)

    @classmethod
    def new(cls, root):
        return cls(scaffold.init(root).root)

    def copied_to(self, root):
        return Plant(shutil.copytree(self.root, root))

    def command(self, *arguments):
        return [sys.executable, "-m", "softgauge_flows", *map(str, arguments), "--workspace", str(self.root)]

    def run(self, *arguments, status=0):
        """A command that needs no Prefect, in this process. Returns its JSON."""
        out, err = io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main([*self.command(*arguments)[3:], "--json"])
        assert ended.value.code == status, err.getvalue()
        return json.loads(out.getvalue())

    def refusal(self, *arguments):
        return " ".join(self.run(*arguments, status=2).values())

    def spawn(self, *arguments, status=0, prepare=None, **environment):
        """A command in a process of its own: a fork, unless a PYTHON… variable is given. Returns its JSON."""
        if arguments[0] in FLOWS:
            self.skip_prefects_migration()
        command, settings = [*self.command(*arguments), "--json"], os.environ | environment
        if any(name.startswith("PYTHON") for name in environment):
            done = subprocess.run(command, capture_output=True, text=True, env=settings, check=False)
            ended, out, err = done.returncode, done.stdout, done.stderr
        else:
            ended, out, err = run_command(command[3:], settings, prepare)
        assert ended == status, err
        assert "nanobind: leaked" not in err
        return json.loads(out)

    def skip_prefects_migration(self):
        """It takes four seconds. A test that wants it makes Prefect's folder first."""
        if not (self.workspace.cluster_file.exists() or (folder := self.workspace.state() / "prefect").exists()):
            shutil.copytree(made_once("prefect", _migrate_prefect) / folder.relative_to(self.workspace.root), folder)

    def add(self, name, text):
        (file := self.root.parent / f"{name}.toml").write_text(text)
        return self.run("add", file)

    def edit(self, sensor, prefix="", suffix=""):
        file = self.workspace.sensor_file(sensor)
        file.write_text(f"{prefix}\n{file.read_text()}\n{suffix}\n")

    def simulate(self, sensor, **options):
        file = self.root.parent / "simulated.parquet"
        self.run("simulate", sensor, "-o", file, *(f"--{name}={value}" for name, value in options.items()))
        return pd.read_parquet(file)

    def save(self, frame, name="export.csv"):
        frame.to_csv(file := self.root.parent / name, index=False)
        return file

    def ingest(self, sensor, frame):
        return self.run("ingest", sensor, self.save(frame))

    def feed(self, sensor, **options):
        return self.ingest(sensor, self.simulate(sensor, **options))

    def table(self, *arguments):
        """The file that `export` or `predict` writes."""
        self.run(*arguments, "-o", file := self.root.parent / "output.parquet")
        return pd.read_parquet(file)

    def retrain(self, sensor, candidates=("ridge",), trials=4, **search):
        """Through the Python API, which saves each test Prefect's start."""
        if not (self.workspace.cluster or os.environ.get("MLFLOW_TRACKING_URI") or self._has_registry()):
            shutil.copytree(_empty_registry()[0], self.workspace.mlruns, dirs_exist_ok=True)
        return Sensor(self.workspace, sensor).retrain(candidates=candidates, trials=trials, **{"workers": 1, **search})

    def _has_registry(self):
        return any(file.name != "README.md" for file in self.workspace.mlruns.glob("*"))

    def registry(self, sensor):
        return Registry(self.workspace, sensor)

    def aliases(self, sensor):
        found = self.run("status", sensor)[sensor]
        return found["champion"], found["challenger"]


def _migrate_prefect(root):
    workspace = Plant.new(root).workspace
    upgrade = [sys.executable, "-m", "prefect", "server", "database", "upgrade", "--yes"]
    with migrating(workspace):
        subprocess.run(upgrade, env=os.environ | store_settings(workspace), capture_output=True, check=True)


@cache
def _empty_registry():
    """MLflow takes most of a second to make its tables. The folder lasts as long as the object beside it."""
    folder = TemporaryDirectory()
    plant = Plant.new(Path(folder.name) / "plant")
    plant.registry("loading")
    return plant.workspace.mlruns, folder


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
