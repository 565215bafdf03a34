"""A cluster's machines, as folders that share PostgreSQL and an S3 server."""

import json
import os

import pytest

from harness import services
from harness.commands import free_port, wait_for
from plant import Plant

is_required = os.environ.get("SOFTGAUGE_TEST_CLUSTER") == "required"
needs_services = pytest.mark.skipif(
    not (is_required or services.are_installed()), reason="needs PostgreSQL, and rclone with `serve s3`"
)


@pytest.fixture(scope="module")
def stores():
    with services.stores() as started:
        for statement in ("ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()"):  # no test cuts its power
            started.query("postgres", statement)
        yield started


@pytest.fixture
def cluster(stores, monkeypatch, tmp_path):
    for name, value in (services.LOGINS | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    return Cluster(stores, tmp_path)


@pytest.fixture
def second_s3(tmp_path):
    """Another server's address, and the folder of its one bucket."""
    (bucket := tmp_path / "second-s3/bucket").mkdir(parents=True)
    server = [services.program("rclone"), "serve", "s3", bucket.parent, "--addr", f"127.0.0.1:{(port := free_port())}"]
    with services.started([*server, "--auth-key", f"softgauge,{services.PASSWORD}", "--config", ""], tmp_path / "log"):
        wait_for(lambda: services.is_listening(port))
        yield f"http://127.0.0.1:{port}", bucket


class Cluster:
    def __init__(self, stores, folder):
        self.stores, self.folder = stores, folder
        self.name, self.settings = stores.new_plant()

    def join(self, plant, dask=None):
        plant.workspace.cluster_file.write_text(self.settings + (f'scheduler = "{dask.address}"' if dask else ""))
        return Plant(plant.root)

    def machine(self, name, dask=None):
        return self.join(Plant.new(self.folder / name / "plant"), dask)

    def query(self, statement):
        return self.stores.query(self.name, statement)

    def finished_trials(self):
        if self.query("SELECT to_regclass('softgauge_optuna.trial_user_attributes')") == [(None,)]:
            return []
        return [
            json.loads(record)
            for (record,) in self.query("SELECT value_json FROM softgauge_optuna.trial_user_attributes")
        ]
