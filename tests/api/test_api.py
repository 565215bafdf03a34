"""The Python API, as its page describes it."""

import doctest
import logging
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

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "how-to/python.md").read_text()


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
        (lambda plant: plant.gc(older_than=-1), "0 to 100,000 days"),
        (lambda plant: plant.serve("lbb"), "Did you mean 'lab'"),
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


def test_the_docstrings_examples_hold_and_doctor_names_a_fault_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference = (DOCS / "reference/python.md").read_text()  # test_generated_pages.py holds it to the docstrings
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", reference, re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(text, {"softgauge": softgauge}, "python.md", None, 0)
    failed, tried = doctest.DocTestRunner().run(examples)
    assert (failed, tried > 10) == (0, True)

    def broken():
        raise softgauge.Fault("It is down.", "Start it.")

    plant = softgauge.Workspace("plant")
    plant.storage.suite_file("btp").unlink()
    found = plant.doctor(also=[("btp: settings", lambda: None), ("historian", broken)])
    assert (found.ok, [each["check"] for each in found.problems]) == (False, ["btp: settings", "historian"])
    assert repr(found).endswith("historian: It is down.\n  Start it.")


def test_a_notice_reaches_the_webhook_whose_address_is_never_logged(webhook, monkeypatch, caplog):
    notify, ((variable, address),) = softgauge.Workspace.notify, webhook[0].items()
    monkeypatch.delenv(variable, raising=False)
    assert notify("drift", "nox", "It drifts.").problem == f"{variable} is not set"
    monkeypatch.setenv(variable, address)
    with caplog.at_level(logging.INFO, "httpx"):
        assert notify("drift", "nox", "See https://me:hunter2hunter2@lims/x", version=3).delivered
        logging.getLogger("httpx").info("the host's own request")
    assert caplog.messages == ["the host's own request"]
    ((event, sensor, message, version),) = (
        [each[key] for key in ("event", "sensor", "message", "version")] for each in webhook[1]
    )
    assert (event, sensor, version, "hunter2" in message) == ("softgauge.drift", "nox", 3, False)
    monkeypatch.setenv(variable, "no address")
    assert notify("drift", "nox", "It drifts.").problem == "UnsupportedProtocol"


def test_a_draft_keeps_any_column_name_and_its_comments():
    odd = ['a"\\b', "c\x7fd", "# e", "f.g", "温度"]
    rows = hours(200).assign(**dict.fromkeys(odd, range(200)))
    renamed = {"# h": "# e", "i.j": "f.g"}
    text = softgauge.draft("estimate", rows, target="y", source={"columns": renamed})
    assert tomllib.loads(text)["source"]["columns"] == renamed
    assert set(tomllib.loads(text)["inputs"]) == {"u", *odd[:2], *renamed, "温度"}
    assert '\nperiod = "1h"  # faster readings are averaged\n' in text
    assert '\n# label_delay = "24h"  # ' in text
