"""The installed command, through Prefect."""

import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pandas as pd
import psutil

from harness.commands import wait_for
from plant import is_alive
from short_training import shorten_the_papers_networks
from softgauge_flows.prefect_records import forget_records
from unattended import assert_closed_to_pages

STEPS = ["collect", "snapshot", "validate", "label", "split", "tune", "train", "evaluate", "register"]
CHEAP = ("--candidate", "ridge", "--trials", 2)
SMALL_FURNACE = 'kind = "stockline"\nwindow = 12\n[radars]\ncount = 3\nsamples = 256\nsearch_m = [1.5, 11]'


def prefect_records(plant, query):
    with closing(sqlite3.connect(plant.workspace.state("prefect") / "prefect.db")) as database:
        return database.execute(query).fetchall()


def test_one_sensor_failing_stops_no_other_but_fails_the_run(plant, webhook):
    plant.feed("btp", rows=1500)
    plant.feed("loading", rows=4000)
    plant.feed("stockline", rows=100)
    plant.workspace.suite_file("btp").write_text("{")

    results = plant.spawn("retrain", *CHEAP, status=2, **webhook[0])
    assert [result["outcome"] for result in results] == ["failed", "challenger", "data_refused"]
    assert "btp.json is not valid JSON" in results[0]["reasons"][0]
    assert results[1].keys() >= {"sensor", "outcome", "version", "data_version", "candidate", "scores", "reasons"}
    ((state, message),) = prefect_records(
        plant, "select type, message from flow_run_state order by timestamp desc limit 1"
    )
    assert state == "FAILED"
    assert "loading: challenger (version 1)" in message
    assert prefect_records(plant, "select name, state_type from task_run order by start_time") == [
        ("btp: collect", "COMPLETED"),
        ("btp: snapshot", "FAILED"),
        *((f"loading: {step}", "COMPLETED") for step in STEPS),
        ("stockline: collect", "COMPLETED"),
        ("stockline: snapshot", "COMPLETED"),
        ("stockline: validate", "FAILED"),
    ]
    notices = ["softgauge.run-failed", "softgauge.challenger-waiting", "softgauge.data-refused"]
    assert [notice["event"] for notice in webhook[1]] == notices
    assert webhook[1][1]["url"].endswith("/#/models/loading/versions/1")
    events = prefect_records(plant, "select event from events where event like 'softgauge.%' order by occurred")
    assert [event for (event,) in events] == notices
    docs = plant.workspace.data_docs("stockline").read_text()
    assert "Unsuccessful Expectations" in docs
    assert not re.search(r"<script|<link|<img|url\(\W*http", docs)
    artifacts = dict(prefect_records(plant, "select key, data from artifact"))
    assert "data:image/png" in artifacts["loading-contest"]
    assert "Refused" in artifacts["stockline-validation"]
    assert prefect_records(plant, "select 1 from log where message like 'loading: holdout RMSE%'")

    (second,) = plant.spawn("retrain", "loading", *CHEAP, PREFECT_SERVER_API_AUTH_STRING="admin:as set for `up`")
    assert (second["outcome"], second["version"]) == ("no_new_data", None)
    assert list(plant.registry("loading").versions()) == [1]

    ((second_began,),) = prefect_records(plant, "select max(created) from flow_run")
    later = prefect_records(plant, f"select id from events where occurred > '{second_began}'")
    between = datetime.fromisoformat(second_began).replace(tzinfo=UTC)
    planned = forget_records(plant.workspace, between, dry_run=True)
    assert forget_records(plant.workspace, between, dry_run=False) == planned
    assert min(planned.values()) > 0
    assert sorted(prefect_records(plant, "select id from events")) == sorted(later) != []
    freed = plant.spawn("gc", "--older-than", 0)["freed"]
    assert (freed["runs in Prefect"]["items"], freed["events in Prefect"]["items"]) == (2, len(later))
    for kept in ("flow_run", "log", "artifact", "artifact_collection", "event_resources"):
        assert prefect_records(plant, f"select 1 from {kept}") == [], kept


def test_each_papers_model_is_trained_and_registered(plant):
    # Each worker spends seconds on importing torch, and one search shows that they can.
    plant.edit("btp", prefix="window = 12", suffix="[search]\ntrials = 2\nworkers = 2")
    plant.edit("loading", suffix="[search]\ntrials = 1")
    plant.add("radars", f"{SMALL_FURNACE}\n[search]\ntrials = 1")
    for sensor, rows in (("btp", 600), ("loading", 1000), ("radars", 1200)):
        plant.feed(sensor, rows=rows)
    papers = ["dsted", "sctcn-lightgbm", "cnn-lstm"]
    chosen = [f"--candidate={name}" for name in papers]
    results = plant.spawn("retrain", "btp", "loading", "radars", *chosen, prepare=shorten_the_papers_networks)
    assert [(result["candidate"], result["version"]) for result in results] == [(name, 1) for name in papers]
    for result in results:
        assert result["scores"]["challenger"]["answered"] == 1
        with plant.registry(result["sensor"]).artifact(1, "holdout.parquet") as file:
            truth = pd.read_parquet(file).filter(like="truth")
        best_constant = truth.var(ddof=0).mean() ** 0.5
        assert result["scores"]["challenger"]["rmse"] < 0.7 * best_constant, result["sensor"]
        assert plant.run("reproduce", result["sensor"], 1)["agree"]
    assert "Did you mean 'dsted'" in plant.refusal("retrain", "--candidate", "dstd")


def test_a_killed_run_is_resumed_with_its_trials(plant):
    plant.feed("loading", rows=4000)
    plant.edit("loading", suffix="[search]\nworkers = 1")
    search = ("retrain", "--candidate", "lightgbm", "--trials", 8)
    plant.skip_prefects_migration()
    process = subprocess.Popen(plant.command(*search), stderr=subprocess.DEVNULL)
    wait_for(lambda: any(plant.root.glob(".softgauge/scratch/*/kept")))
    family = psutil.Process(process.pid).children()
    (port,) = (each.laddr.port for child in family for each in child.net_connections() if each.status == "LISTEN")
    assert_closed_to_pages(f"http://127.0.0.1:{port}/api/flow_runs/count", f"ws://127.0.0.1:{port}/api/events/in")
    wait_for(lambda: len(list(plant.root.glob(".softgauge/trials/*/*/*.npz"))) >= 2)
    server = psutil.Process(process.pid).children()
    assert server
    process.send_signal(signal.SIGKILL)
    process.wait()
    wait_for(lambda: not any(map(is_alive, server)), 30)

    (journal,) = plant.root.glob(".softgauge/trials/*/*/journal.log")
    assert journal.read_text().count('"seconds"') < 8
    assert plant.spawn(*search)[0]["version"] == 1
    assert journal.read_text().count('"seconds"') == 8
    client = plant.registry("loading").client
    runs = client.search_runs([client.get_experiment_by_name("loading").experiment_id], "tags.role = 'retraining'")
    assert [run.info.status for run in runs] == ["FINISHED"]


def test_the_demo_ends_with_champions_and_a_second_verdict_and_contacts_no_one(plant, outside_contacts):
    environment, hosts = outside_contacts
    # Left alone, each of the six searches would use up its ten seconds. That of btp still has a process pool.
    plant.edit("btp", suffix="[search]\ntrials = 2\nworkers = 2")
    plant.edit("loading", suffix="[search]\ntrials = 6")
    plant.workspace.sensor_file("stockline").write_text(f"{SMALL_FURNACE}\n[search]\ntrials = 1\nhistory_rows = 6000")
    demo = plant.spawn("demo", **environment)
    assert [found["champion"] for found in demo["status"].values()] == [1, 1, 1]
    assert [result["version"] for result in demo["rounds"][1]] == [2, 2, 2]
    assert all("champion" in result["scores"] for result in demo["rounds"][1])
    assert hosts() == set()
    real = plant.simulate("btp", rows=10).drop(columns="simulated")
    assert "softgauge init" in plant.refusal("ingest", "btp", plant.save(real))
