"""What must hold after any fault, read from the files and databases themselves."""

import json
import sqlite3
import time
from contextlib import closing, suppress

import pandas as pd
import psutil
from filelock import FileLock

import softgauge
from softgauge.data.partitions import partitions
from softgauge.registry.versions import Registry
from softgauge.storage.workspace import WorkspaceStorage

SENSOR = "loading"


def nothing_is_left_running(root):
    def left():
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("STRUCK_IN") == str(root):
                    yield process.cmdline()

    deadline = time.monotonic() + 60
    while orphans := list(left()):
        assert time.monotonic() < deadline, f"orphans: {orphans}"
        time.sleep(0.1)
    for file in root.glob(".softgauge/**/*.lock"):
        FileLock(file).acquire(timeout=0).lock.release()


def rows(root):
    """Every stored row's time and label, unmerged, so that one stored twice shows twice."""
    files = [partition.file for partition in partitions(WorkspaceStorage(root), SENSOR)]
    return [
        row
        for file in files
        for row in pd.read_parquet(file, columns=["time", "mass_t"]).itertuples(index=False, name=None)
    ]


def champion_loads(root):
    """Returns its version."""
    if version := aliases(root).get("champion"):
        assert softgauge.load(SENSOR, root).version == version
    return version


def aliases(root):
    return dict(_query(root / "mlruns/mlflow.db", "SELECT alias, version FROM registered_model_aliases"))


def history_agrees(root):
    """Returns each event's action and version."""
    database = root / "mlruns/mlflow.db"
    found = _query(database, "SELECT value, status FROM tags JOIN runs USING (run_uuid) WHERE key = 'event'")
    events = sorted((json.loads(event) for event, _ in found), key=lambda event: event["number"])
    assert [event["number"] for event in events] == list(range(1, len(events) + 1))
    assert {status for _, status in found} <= {"FINISHED"}
    last = events[-1] if events else {}
    assert aliases(root) == {alias: last[alias] for alias in ("champion", "challenger") if last.get(alias)}
    contests = {event["version"]: event["contest"]["fingerprint"] for event in events if event["contest"]}
    assert sorted(contests) == [
        version for (version,) in _query(database, "SELECT version FROM model_versions ORDER BY 1")
    ]
    assert len(set(contests.values())) == len(contests), "one contest was registered twice"
    return [(event["action"], event["version"]) for event in events]


def finished_trials(root):
    """From Optuna's journals."""
    lines = [
        line for file in root.glob(".softgauge/trials/*/*/journal.log") for line in file.read_text().splitlines(True)
    ]
    entries = [json.loads(line) for line in lines if line.endswith("\n")]
    return [entry["user_attr"]["record"] for entry in entries if "user_attr" in entry]


def registered_trials(root, version):
    with Registry(WorkspaceStorage(root), SENSOR).artifact(version, "trials.json") as file:
        return json.loads(file.read_bytes())


def unended_runs(root):
    return _query(root / ".softgauge/prefect/prefect.db", "SELECT name FROM flow_run WHERE state_type = 'RUNNING'")


def _query(file, query):
    if not file.exists():
        return []
    with closing(sqlite3.connect(file, timeout=60)) as database:
        return database.execute(query).fetchall()
