"""The Python API, as its page describes it."""

import re
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import softgauge
from lab import hours

PAGE = (Path(__file__).parents[2] / "docs/how-to/python.md").read_text()


@pytest.fixture
def lab(plant):
    return softgauge.Workspace(plant.root).add("lab", kind="estimate", period="1h", target="y")


def test_the_pages_example_runs_without_prefect_and_leaves_logging_as_it_was(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    checks = """
import logging, sys
assert run.outcome == "challenger" and run.scores["challenger"].rmse < run.scores["naive"].rmse
assert (answers["prediction"].to_numpy() - rows["NOX"][2800:]).abs().mean() < 0.7 * rows["NOX"].std()
assert plant.status()["nox"].champion == 1
assert "prefect" not in sys.modules and not logging.getLogger("softgauge").hasHandlers()
"""
    done = subprocess.run([sys.executable, "-c", example + checks], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "nox: holdout RMSE" in done.stderr
    assert "nox: read 2,800 rows" in done.stdout
    assert "nox: challenger, version 1 (ridge)\n  RMSE: challenger" in done.stdout


def test_a_dataframe_is_stored_as_its_file_would_be(plant, lab):
    rows = hours(30)
    lab.ingest(rows[:10], plant.save(rows[10:20]))
    lab.ingest(rows[20:].set_index("time").rename_axis(None).astype({"u": object}))
    assert_frame_equal(lab.export(), rows, check_dtype=False)

    assert lab.ingest(rows[3:4].assign(y=50.0)).values_changed == 1
    assert lab.ingest(rows[:9]).values_changed == 1  # a new table is no file that is read again
    lab.withdraw(datetime(2026, 3, 1, 5, tzinfo=UTC), reason="wrong sample")
    assert lab.export()["y"].isna().tolist() == [row == 5 for row in range(30)]
    assert repr(lab.undo()) == "Took back ingest 5."
    assert lab.ingests().frame()["undone"].notna().tolist() == [False] * 4 + [True]


def test_settings_become_a_sensor_file_and_text_stays_text(plant):
    settings = {"kind": "estimate", "period": "1h", "target": 'y"\n[gate]', "source": {"timezone": "Europe/Berlin"}}
    softgauge.Workspace(plant.root).add("odd", **settings)
    assert tomllib.loads(plant.workspace.sensor_file("odd").read_text()) == settings
    assert tomllib.loads(softgauge.draft("estimate", hours(200), target="y"))["inputs"] == ["u"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda plant: plant["lbb"], "Did you mean 'lab'"),
        (lambda plant: plant.add("../up", kind="btp"), "cannot name a sensor"),
        (lambda plant: plant.add("a", kind="btp", windw=3), "^unknown key 'windw'"),
        (lambda plant: plant.add("a", kind="btp", window=object()), "cannot hold"),
        (lambda plant: plant.add("a", kind="btp", schedule={"cron": "0 0 3 * * *"}), "five fields"),
        (lambda plant: plant["lab"].ingest([1, 2]), "not this list"),
        (lambda plant: plant["lab"].ingest(hours(5).drop(columns="time")), "^the DataFrame"),
        (lambda plant: plant["lab"].ingest(pd.concat([hours(5)] * 2, axis=1)), "more than one column"),
        (lambda plant: plant["lab"].retrain(), "no data yet"),
        (lambda plant: plant["lab"].approve(None), "no version to approve"),
        (lambda plant: plant["lab"].simulate(drift=9), "0 to 3"),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(plant, lab, call, cause):
    with pytest.raises(softgauge.Refused, match=cause):
        call(softgauge.Workspace(plant.root))
    assert [*softgauge.Workspace(plant.root)] == ["btp", "lab", "loading", "stockline"]


def test_a_row_that_cannot_be_read_is_answered_with_its_reason(contested):
    loading = softgauge.Workspace(contested.root)["loading"]
    rows = loading.simulate(50).astype({"time": str})
    rows.loc[7, "time"] = "soon"
    for table in (rows, contested.save(rows)):
        answers = loading.predict(table)
        assert (len(answers), answers["time"].isna().sum(), answers["status"].iloc[-1]) == (50, 1, "no_estimate")
