"""Kills, full disks, runs at the same time, and a registry that does not answer."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness.commands import free_port
from harness.faults import promises


def test_a_seeded_sample_of_faults_breaks_no_promise():
    command = [sys.executable, "-m", "harness.faults", "--sample", "6", "--seed", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("stopped: ") >= 4  # a blow may also come too late


def test_three_retrains_an_ingest_and_an_approval_at_once(contested):
    contested.workspace.state("prefect")  # so that they also race to make its database
    contested.feed("btp", rows=1500)
    later = contested.save(contested.simulate("loading", rows=1000, seed=2, start="2026-03-01", drift=1), "later.csv")
    search = ("--candidate", "ridge", "--trials", 1)
    commands = [
        ("retrain", "btp", *search),
        ("retrain", "btp", *search),
        ("retrain", "loading", *search, "--seed", 1),
        ("ingest", "loading", later),
        ("approve", "loading", 2),
    ]
    with ThreadPoolExecutor(len(commands)) as threads:
        (first,), (second,), (loading,), ingested, approved = threads.map(lambda each: contested.spawn(*each), commands)
    assert sorted([first["outcome"], second["outcome"]]) == ["challenger", "no_new_data"]
    assert (loading["version"], ingested["rows_new"], approved["changed"]) == (3, 1000, True)
    assert (contested.aliases("btp"), contested.aliases("loading")[0]) == ((None, 1), 2)
    assert len(promises.rows(contested.root)) == 11_000
    assert contested.run("doctor")["ok"]


@pytest.mark.parametrize("trouble", ["down", "overloaded", "silent"])
def test_a_registry_that_does_not_answer_gets_a_few_retries_and_is_named(plant, trouble):
    requests, over = [], threading.Event()

    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            over.wait() if trouble == "silent" else self.send_error(503)

    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{free_port() if trouble == 'down' else server.server_port}"
        hurried = {
            "MLFLOW_HTTP_REQUEST_TIMEOUT": "1",
            "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
            "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0",
        }
        failed = plant.spawn("status", status=1, MLFLOW_TRACKING_URI=f"http://me:secret@{address}", **hurried)
        over.set()
        server.shutdown()
    assert f"The MLflow server at http://{address} cannot be used" in failed["error"]
    assert "secret" not in json.dumps(failed)
    assert len(requests) == (0 if trouble == "down" else 4)


def test_a_retraining_fails_before_any_search_when_the_registry_is_down(plant, webhook):
    plant.feed("btp", rows=1500)
    (result,) = plant.spawn("retrain", status=1, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{free_port()}", **webhook[0])
    assert (result["outcome"], "MLflow server" in result["reasons"][0]) == ("failed", True)
    assert [notice["event"] for notice in webhook[1]] == ["softgauge.run-failed"]
    assert not plant.workspace.blobs.below("trials")
