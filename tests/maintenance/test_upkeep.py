import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

from plant import Plant
from softgauge.data import snapshots
from softgauge.errors import Fault
from softgauge.storage.scratch import scratch


def files_of(plant):
    return {file for file in plant.root.rglob("*") if file.is_file() and file.suffix != ".lock"}


def sql(file, statement):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement).fetchall()


def test_gc_frees_what_is_old_and_spares_every_version(contested):
    plant, workspace = contested, contested.workspace
    plant.run("approve", "loading", 2)
    plant.run("rollback", "loading")
    plant.run("reject", "loading", plant.retrain("loading", seed=1, trials=2).version)
    assert plant.retrain("loading", seed=2, trials=2).outcome == "challenger"
    for month in (3, 4):
        plant.feed("btp", rows=100, start=f"2026-0{month}-01")
        unused = snapshots.take(workspace, "btp").version
    plant.feed("btp", rows=100, start="2026-05-01")
    (workspace.state("logs") / "worker.log.1").write_text("old")
    workspace.served("loading").mkdir(parents=True)
    (answers := workspace.served("loading") / "2026-01-01.jsonl").write_text("{}\n")
    tables = [plant.table("export", "loading", "--version", version) for version in (1, 2, 3, 4)]
    trial_runs = "SELECT count(*) FROM tags WHERE key = 'role' AND value = 'trial'"

    (workspace.state("scratch", "of-a-killed-run") / "rows").write_bytes(bytes(1000))
    assert plant.run("gc")["freed"] == {"leftovers": {"items": 1, "bytes": 1000}}
    before = files_of(plant)
    planned = plant.run("gc", "--older-than", 0, "--dry-run")
    assert (files_of(plant), sql(workspace.mlflow_database, trial_runs)) == (before, [(12,)])
    assert plant.run("gc", "--older-than", 0)["freed"] == planned["freed"]
    counts = {kind: found["items"] for kind, found in planned["freed"].items()}
    assert counts == {"logs": 1, "searches": 1, "snapshots": 2, "trial runs in MLflow": 2}
    assert sql(workspace.mlflow_database, trial_runs) == [(10,)]
    assert not list(plant.root.rglob(f"*{unused[2:]}"))
    assert answers.exists()
    assert plant.run("gc", "--older-than", 0, "--answers")["freed"].keys() == {"answers"}

    subprocess.run([sys.executable, "-m", "dvc", "gc", "-w", "-f"], cwd=plant.root, check=True, capture_output=True)
    for version, table in enumerate(tables, 1):
        pd.testing.assert_frame_equal(plant.table("export", "loading", "--version", version), table)
    assert plant.run("doctor")["ok"]
    assert plant.run("approve", "loading", 4)["changed"]


def test_gc_keeps_the_data_of_versions_that_it_cannot_see_and_of_a_run_under_way(contested, monkeypatch):
    contested.feed("btp", rows=100)
    under_way = snapshots.take(contested.workspace, "btp").version
    contested.feed("btp", rows=200)
    with scratch(contested.workspace):
        assert "under way" in contested.run("gc", "--older-than", 0)["notes"][0]
    assert snapshots.recall(contested.workspace, "btp", under_way).partitions
    with monkeypatch.context() as patched:
        patched.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{contested.root.parent}/another.db")
        assert contested.run("gc", "--older-than", 0)["freed"]["snapshots"]["items"] == 1
    assert len(contested.table("export", "loading", "--version", 1)) == 4000


def overwrite(file, at=200):
    file.chmod(0o644)
    with file.open("rb+") as content:
        content.seek(at)
        content.write(b"damage" * 1000)


def bundle_of(plant, version):
    return next(
        plant.root.glob(f"mlruns/artifacts/*/{plant.registry('loading').version(version).run_id}/artifacts/model")
    )


def drift(plant):
    reference = bundle_of(plant, 2) / "data/bundle/reference.json"
    reference.write_text(reference.read_text().replace("[0.", "[1."))


DAMAGE = {
    "lost bundle": (lambda p: shutil.rmtree(bundle_of(p, 1)), "missing", "softgauge rollback loading"),
    "other answers": (drift, "reference predictions", "softgauge reject loading 2"),
    "lost alias": (
        lambda p: p.registry("loading").point("champion", None),
        "vanished",
        "softgauge approve loading 1",
    ),
    "snapshot": (lambda p: overwrite(next(p.root.glob("snapshots/" + "?" * 32))), "built from have changed", "backup"),
    "registry": (lambda p: overwrite(p.workspace.mlflow_database, 8192), "is damaged", "Restore mlruns/"),
    "lost registry": (lambda p: p.workspace.mlflow_database.unlink(), "mlflow.db is missing", "backup"),
    "prefect": (
        lambda p: (p.workspace.state("prefect") / "prefect.db").write_text("damage" * 99),
        "is damaged",
        "Delete",
    ),
    "pointer": (lambda p: p.workspace.data_pointer.write_text("<<<<<<< HEAD"), "data.dvc is damaged", "git"),
    "suite": (lambda p: p.workspace.suite_file("btp").write_text("{"), "not valid JSON", ""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_doctor_names_each_fault_and_its_remedy(contested, damage):
    do, problem, remedy = DAMAGE[damage]
    do(contested)
    found = contested.run("doctor", status=1)["problems"]
    assert any(problem in each["problem"] and remedy in each["remedy"] for each in found), found


def test_doctors_remedy_mends_changed_data_and_lost_snapshots_return_unasked(contested):
    shutil.rmtree(contested.workspace.snapshots)
    overwrite(file := next(contested.root.glob("data/loading/*/*")))
    (found,) = contested.run("doctor", status=1)["problems"]
    assert (file.name in found["problem"], "dvc checkout" in found["remedy"]) == (True, True)
    file.unlink()
    subprocess.run([sys.executable, "-m", "dvc", "checkout"], cwd=contested.root, check=True, capture_output=True)
    assert contested.run("doctor")["ok"]


@pytest.mark.parametrize(
    ("lost", "remedy"),
    [("expectations/btp.json", "softgauge add"), (".dvc/cache", "dvc add data"), ("data/loading", "dvc checkout")],
)
def test_the_remedy_for_a_lost_file_works(contested, lost, remedy, monkeypatch):
    monkeypatch.chdir(contested.root)
    os.renames(lost, "../lost")
    (found,) = contested.run("doctor", status=1)["problems"]
    (command,) = (quoted.split() for quoted in found["remedy"].split("`")[1::2] if quoted.startswith(remedy))
    subprocess.run([sys.executable, "-m", command[0].replace("softgauge", "softgauge_flows"), *command[1:]], check=True)
    assert contested.run("doctor")["ok"]


def test_status_names_a_champion_whose_files_are_gone_and_a_deleted_run_comes_back(contested):
    registry = contested.registry("loading")
    registry.client.delete_run(run := registry.version(1).run_id)
    assert contested.run("status")["loading"]["problems"] == []
    assert registry.client.get_run(run).info.lifecycle_stage == "active"
    shutil.rmtree(bundle_of(contested, 1))
    assert "are missing" in contested.run("status")["loading"]["problems"][0]


def test_an_older_registry_is_left_as_it_is_until_the_user_migrates_it(plant, monkeypatch):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    plant.feed("btp", rows=1500)
    plant.run("status")
    shutil.copytree(plant.root, old := plant.root.with_name("old"))
    plant = Plant(old)
    command.downgrade(_get_alembic_config(plant.workspace.mlflow_uri), "-1")
    before = plant.workspace.mlflow_database.read_bytes()
    with monkeypatch.context() as patched:
        team = shutil.copy(plant.workspace.mlflow_database, old.with_name("team.db"))
        sql(team, "DROP TABLE webhook_events")  # where a table is missing, MLflow migrates unasked
        patched.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{team}")
        unmigrated = team.read_bytes()
        assert "has schema" in plant.run("status", status=1)["error"]
        assert team.read_bytes() == unmigrated
    with pytest.raises(Fault, match="back the database up"):
        plant.retrain("btp")
    (found,) = plant.run("doctor", status=1)["problems"]
    assert f"mlflow db upgrade '{plant.workspace.mlflow_uri}'" in found["remedy"]
    assert plant.workspace.mlflow_database.read_bytes() == before
    subprocess.run([sys.executable, "-m", "mlflow", "db", "upgrade", plant.workspace.mlflow_uri], check=True)
    assert plant.run("doctor")["ok"]


@pytest.mark.parametrize(
    ("line", "cause"), [("0 0 3 * * *", "sixth as seconds"), ("0 3 LW * *", "not a cron line"), ("0 3 31 2 *", "never")]
)
def test_a_cron_line_that_prefect_would_misread_is_refused_by_add_and_named_by_doctor(contested, line, cause):
    (file := contested.workspace.sensor_file("north")).write_text(f'kind = "btp"\n[schedule]\ncron = "{line}"')
    assert cause in contested.refusal("add", file)
    if "sixth" in cause:
        shutil.copy(contested.workspace.suite_file("btp"), contested.workspace.suite_file("north"))
        assert cause in contested.run("doctor", status=1)["problems"][0]["problem"]


def test_a_file_managers_leavings_are_not_data_and_a_path_that_misleads_mlflow_is_refused(plant):
    (stray := plant.workspace.data / ".DS_Store").write_text("")
    plant.feed("btp", rows=100)
    stray.unlink()
    assert plant.feed("btp", rows=200)["rows_new"] == 100
    assert "cannot hold '%20'" in plant.refusal("init", plant.root.with_name("my%20plant"))
