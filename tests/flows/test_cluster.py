"""Several machines, as folders on loopback that share only PostgreSQL, an S3 server and Dask."""

import json
import logging
import os
import select
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx
import pandas as pd
import pytest

from harness import services
from harness.commands import free_port, wait_for
from machines import Cluster, needs_services, second_s3  # noqa: F401  It is a fixture.
from plant import Plant
from softgauge import Workspace
from softgauge.data import dvc_store
from softgauge.errors import Fault
from softgauge.registry.approval import Decider, approve
from softgauge.registry.ledger import open_ledger
from softgauge.registry.run_files import RunFiles
from unattended import running, schedule

TRIALS = 24  # enough that a fast machine is still searching when the kill comes
# Dask samples itself up to a thousand times a second, for a dashboard that these workers do not have.
UNSAMPLED = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED": "False",
}
with_wrong_key = mock.patch.dict(os.environ, AWS_ACCESS_KEY_ID="nobody")


@needs_services
def test_a_workspace_brings_its_history_along_and_other_machines_see_it(contested, cluster):
    wagons = contested.save(contested.simulate("loading", rows=100, seed=5))
    before = contested.run("audit", "loading"), contested.table("predict", "loading", wagons)
    built_from, stale = contested.table("export", "loading", "--version", 1), cluster.folder / "stale"
    shutil.copytree(contested.root, stale)

    assert cluster.join(contested).aliases("loading") == (1, 2)
    contested.workspace.cluster_file.unlink()
    assert "cluster.toml is missing" in contested.run("status", status=1)["error"]
    other = cluster.machine("other")
    shutil.copy(contested.workspace.data_pointer, other.root)  # as a clone has it
    shutil.rmtree(contested.root)
    assert other.run("doctor")["ok"]
    assert other.run("audit", "loading") == before[0]
    pd.testing.assert_frame_equal(other.table("predict", "loading", wagons), before[1])
    pd.testing.assert_frame_equal(other.table("export", "loading", "--version", 1), built_from)
    assert len(other.table("export", "loading")) == 10_000
    assert other.aliases("loading") == (1, 2)
    assert "Passed" in other.workspace.report("loading", 2).read_text()
    other.feed("btp", rows=1500)
    assert other.retrain("btp").version == 1
    cluster.query("UPDATE softgauge_optuna.alembic_version SET version_num = 'v3.0.0.d' RETURNING 1")
    assert "optuna storage upgrade" in other.run("doctor", status=1)["problems"][0]["remedy"]
    with with_wrong_key:
        assert "storage failed" in other.run("doctor", status=1)["problems"][0]["problem"]
    assert "has models of its own" in cluster.join(Plant(stale)).refusal("status")
    (foreign := Plant.new(cluster.folder / "foreign")).feed("btp", rows=10)
    assert "has rows of its own" in cluster.join(foreign).refusal("export", "btp", "-o", cluster.folder / "rows.csv")


@needs_services
def test_two_clusters_in_one_process_each_keep_to_their_own_s3_server(cluster, second_s3):  # noqa: F811
    (endpoint, bucket), second = second_s3, Cluster(cluster.stores, cluster.folder)
    second.settings = f'{second.settings.splitlines()[0]}\nstorage = "s3://bucket/plant"\nendpoint = "{endpoint}"'
    environment, plants = dict(os.environ), [cluster.machine("first"), second.machine("second")]
    opened = [RunFiles(plant.workspace.cluster.artifact_uri, plant.workspace.cluster) for plant in plants]
    for plant, files, served in zip(plants, opened, (cluster.stores.folder / "s3" / cluster.name, bucket), strict=True):
        plant.feed("btp", rows=10)
        files.log_artifact(plant.workspace.cluster_file, None)
        assert (served / "plant/mlruns/cluster.toml").read_text() == plant.workspace.cluster_file.read_text()
        assert any(served.glob("plant/data/**/*.dir"))
    assert os.environ == environment


def test_with_no_keys_for_an_s3_server_amazons_metadata_service_is_not_asked(plant, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(plant.root / "none"))
    with socket.create_server(("127.0.0.1", 0)) as stand_in:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", url := f"http://127.0.0.1:{stand_in.getsockname()[1]}")
        settings = f'database = "postgresql://127.0.0.1:{free_port()}/d"\nstorage = "s3://b"\nendpoint = "{url}"'
        plant.workspace.cluster_file.write_text(settings)
        workspace = Workspace(plant.root).storage
        with pytest.raises(Fault, match="Set AWS_ACCESS_KEY_ID"), dvc_store.opened(workspace):
            pass
        with pytest.raises(Fault, match="Set AWS_ACCESS_KEY_ID"):
            RunFiles(workspace.cluster.artifact_uri, workspace.cluster)
        assert select.select([stand_in], [], [], 0)[0] == []


@needs_services
def test_machines_that_ingest_at_once_end_with_the_same_rows_which_dvc_can_pull(cluster):
    machines = [cluster.machine(name) for name in "abc"]
    rows = machines[0].simulate("btp", rows=900)
    files = [machine.save(rows[300 * number :][:400]) for number, machine in enumerate(machines)]
    sensors = [Workspace(machine.root)["btp"] for machine in machines]
    with ThreadPoolExecutor(3) as threads:  # each has a session, and so locks, of its own
        done = list(threads.map(lambda sensor, file: sensor.ingest(file), sensors, files))
    assert sum(each.rows_new for each in done) == 900
    assert [len(machine.table("export", "btp")) for machine in machines] == [900] * 3
    assert len({machine.workspace.data_pointer.read_text() for machine in machines}) == 1

    plain = Plant.new(cluster.folder / "plain").root
    shutil.copy(machines[0].workspace.data_pointer, plain)
    commands = [
        ["remote", "add", "-d", "plant", f"s3://{cluster.name}/plant/data"],
        ["remote", "modify", "plant", "endpointurl", f"http://127.0.0.1:{cluster.stores.s3_port}"],
        ["pull"],
    ]
    script = f"from dvc.cli import main; raise SystemExit(any(map(main, {commands})))"
    subprocess.run([sys.executable, "-c", script], cwd=plain, check=True, capture_output=True)
    assert len(Plant(plain).table("export", "btp")) == 900


@needs_services
def test_an_ingest_that_was_not_published_is_completed_or_else_set_aside(cluster):
    ours, theirs = cluster.machine("ours"), cluster.machine("theirs")
    rows = ours.simulate("btp", rows=400)
    ours.ingest("btp", rows[:100])

    def cut_off(piece):
        with with_wrong_key:
            assert "storage" in ours.run("ingest", "btp", ours.save(piece), status=1)["error"]

    cut_off(rows[100:200])
    assert len(theirs.table("export", "btp")) == 100
    assert len(ours.table("export", "btp")) == len(theirs.table("export", "btp")) == 200
    cut_off(rows[200:250])
    theirs.ingest("btp", rows[300:])
    pd.testing.assert_frame_equal(ours.table("export", "btp"), theirs.table("export", "btp"))
    assert len(ours.table("export", "btp")) == 300
    assert len(pd.read_parquet(next(ours.workspace.set_aside("btp").glob("unpublished-*")))) == 50


@needs_services
def test_a_share_that_is_not_mounted_takes_nothing(cluster):
    share = cluster.folder / "share"
    cluster.settings = f'{cluster.settings.splitlines()[0]}\nstorage = "{share}"\n'
    ours, theirs = cluster.machine("ours"), cluster.machine("theirs")
    rows = ours.simulate("btp", rows=200)
    assert "is not a folder" in ours.run("ingest", "btp", ours.save(rows[:100]), status=1)["error"]
    share.mkdir()
    ours.ingest("btp", rows[:100])
    share.rename(unmounted := share.with_name("unmounted"))
    share.mkdir()
    assert "lacks the latest" in ours.run("ingest", "btp", ours.save(rows), status=1)["error"]
    unmounted.rename(share)  # which fails unless it is empty
    ours.ingest("btp", rows)
    assert len(theirs.table("export", "btp")) == 200


@needs_services
def test_decisions_on_two_machines_queue_and_a_lost_lock_writes_nothing(contested, cluster, caplog, monkeypatch):
    first, second = cluster.join(contested), Workspace(cluster.machine("second").root)["loading"]
    monkeypatch.setattr(logging.getLogger(locks := "softgauge.storage.workspace"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, locks)
    with ThreadPoolExecutor(1) as other_session, open_ledger(first.workspace, "loading") as ledger:
        rejecting = other_session.submit(second.reject, 2)
        wait_for(lambda: "holds the registry-loading lock" in caplog.text, 30)
        approve(ledger, 2, Decider.at_keyboard())
    assert "is in service" in str(rejecting.exception())

    with ThreadPoolExecutor(1) as other_session, open_ledger(first.workspace, "loading") as ledger:
        cluster.query("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'")
        other_session.submit(second.rollback).result()
        with pytest.raises(Fault, match="The database"):
            ledger.record("rejected", 1)
    assert [event["action"] for event in first.run("audit", "loading")][-2:] == ["approved", "rolled_back"]


def retrain_and_kill(cluster, dask, sender, search, leader):
    """Kills the worker that leads btp's search, or the one that only takes its trials. Also returns those finished."""
    older = cluster.finished_trials()
    alive = {dask.folder / f"worker-{number}": each for number, each in enumerate(dask.workers) if each.poll() is None}

    def finished():
        return [trial for trial in cluster.finished_trials() if trial not in older]

    with subprocess.Popen(sender.command("retrain", "btp", *search, "--json"), stdout=subprocess.PIPE) as run:
        wait_for(lambda: len(finished()) >= 4 and all(any(home.glob("**/sensors/btp.toml")) for home in alive))
        (victim,) = (each for home, each in alive.items() if any(home.glob("**/scratch/*/kept/run.json")) == leader)
        victim.kill()
        before = finished()
        assert len(before) < TRIALS
        (result,) = json.load(run.stdout)
    return result, before


@needs_services
def test_dask_gives_the_local_model_and_outlives_either_worker(cluster, plant, outside_contacts):
    environment, hosts = outside_contacts
    search = ("--candidate", "ridge", "--candidate", "kernel", "--trials", TRIALS)
    with services.dask(2, **environment, **UNSAMPLED) as dask:
        sender = cluster.machine("sender", dask)
        sender.feed("loading", rows=4000)
        sender.feed("stockline", rows=100)
        loading, stockline = sender.spawn("retrain", "--candidate=ridge", "--trials=2", status=2, **environment)
        assert (loading["outcome"], stockline["outcome"]) == ("challenger", "data_refused")
        assert loading["report"] == str(sender.workspace.report("loading", 1))
        assert str(sender.root) in stockline["reasons"][0]
        assert "Unsuccessful" in sender.workspace.data_docs("stockline").read_text()
        homes = [
            sorted(file.stem for file in home.glob("**/sensors/*")) for home in sorted(dask.folder.glob("worker-?"))
        ]
        assert sorted(homes) == [["loading"], ["stockline"]]

        for machine in (plant, sender):
            machine.feed("btp", rows=1500)
        result, finished = retrain_and_kill(cluster, dask, sender, search, leader=True)
        assert (result["outcome"], result["version"]) == ("challenger", 1)
        with sender.registry("btp").artifact(1, "trials.json") as file:
            trials = json.loads(file.read_bytes())
        assert len(trials) == TRIALS
        assert all(trial in trials for trial in finished)
        assert cluster.query("SELECT 1 FROM softgauge_optuna.trials WHERE state = 'RUNNING'") == []
        assert cluster.query("SELECT name FROM softgauge_prefect.task_run WHERE state_type = 'RUNNING'") == []

        dask.add_worker()
        with subprocess.Popen(
            sender.command("retrain", "btp", *search[:2], "--trials", 9999, "--seed", 2),
            stderr=subprocess.PIPE,
            text=True,
        ) as run:
            next(line for line in run.stderr if "ridge #0" in line)
            run.kill()
        wait_for(lambda: not cluster.query("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"), 30)
        spread, _ = retrain_and_kill(cluster, dask, sender, (*search, "--seed", 1), leader=False)
        registered = (
            "SELECT count(*) FROM softgauge_prefect.task_run WHERE name LIKE '%: register' AND end_time IS NOT NULL"
        )
        assert cluster.query(registered) == [(3,)]
        assert sender.run("doctor")["ok"]
    alone = plant.retrain("btp", ["ridge", "kernel"], trials=TRIALS, seed=1)
    assert spread["candidate"] == alone.candidate
    assert spread["scores"]["challenger"]["rmse"] == pytest.approx(alone.scores["challenger"].rmse)
    assert hosts() == set()
    assert sender.spawn("gc", "--older-than", 0)["freed"]["searches"]["items"] == 2
    assert cluster.finished_trials() == cluster.query("SELECT 1 FROM softgauge_prefect.artifact") == []


@needs_services
def test_up_serves_the_clusters_stores_on_one_machine_only(contested, cluster):
    plant = cluster.join(contested)
    schedule(plant)
    with running(plant) as up:
        assert "another machine" in cluster.machine("second").refusal("up")
        tag = {"name": "loading", "version": "2", "key": "approval", "value": "approved"}
        httpx.post(f"{up.mlflow}/api/2.0/mlflow/model-versions/set-tag", json=tag).raise_for_status()
        up.start("promote")
        wait_for(lambda: plant.aliases("loading") == (2, None))
        report = {"path": "report.html", "run_uuid": plant.registry("loading").version(2).run_id}
        assert "Passed" in httpx.get(f"{up.mlflow}/get-artifact", params=report, timeout=60).text
    assert cluster.query("SELECT 1 FROM softgauge_prefect.flow_run WHERE name = 'promote'")


@pytest.mark.parametrize(
    ("text", "status", "cause"),
    [
        ('database = "postgresql://u:secret@127.0.0.1/d"\nstorage = "/x"', 2, "password in the environment"),
        ('database = "postgresql://u@127.0.0.1/d"', 2, "storage: Field required"),
        ('databse = "x"', 2, "Did you mean 'database'"),
        ('database = "postgresql://u@127.0.0.1:PORT/d"\nstorage = "/x"', 1, "Check that it runs"),
    ],
)
def test_a_wrong_cluster_file_or_a_dead_database_is_named(plant, text, status, cause):
    plant.workspace.cluster_file.write_text(text.replace("PORT", str(free_port())))
    said = str(plant.run("status", status=status))
    assert cause in said
    assert "secret" not in said
    assert cause in str(plant.run("doctor", status=1)["problems"])
