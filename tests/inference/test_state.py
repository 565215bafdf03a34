"""A version's answers can be rebuilt however long it has served, and people can pause and reset its learning."""

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import softgauge
from harness.commands import as_records
from plant import Plant
from softgauge.inference import label_store, late_labels, step_log, stored_rows
from softgauge.inference.learner import Learner
from softgauge.inference.learning_events import events_file
from softgauge.inference.predictor import Predictor
from softgauge.server.endpoint import Endpoint
from softgauge.server.metrics import Metrics

SENSOR = """kind = "estimate"
period = "1h"
target = "y"
label_delay = "6h"
inputs = ["a", "b"]
window = 8
[learning]
limit = 4.0
[monitor]
stale_after = "36500d"
"""
TRAINED, EVERY = 1400, 4
NUMBERS = ["prediction", "lower", "upper", "correction"]


def history(rows=5400):
    """A dead time of 170 rows, and a lab value every fourth hour. After training, the plant drifts."""
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    a, b = lfilter([0.6], [1, -0.8], [a, b])
    drift = np.sin(np.maximum(np.arange(rows) - TRAINED, 0) / 60)
    y = np.where(np.arange(rows) % EVERY, np.nan, 50 + 2 * a - 3 * np.roll(b, 170) + drift + 0.2 * noise)
    return pd.DataFrame({"time": pd.date_range("2020-01-01", periods=rows, freq="h", tz="UTC"), "a": a, "b": b, "y": y})


def readings(rows):
    return rows.drop(columns="y")


def labels(rows):
    """On rows of their own, as a lab reports them."""
    return rows.dropna(subset="y").assign(time=rows["time"] + pd.Timedelta("20min"))[["time", "y"]].dropna()


def apart(rows):
    return pd.concat([readings(rows), labels(rows)]).sort_values("time")


@pytest.fixture(scope="module")
def _approved(tmp_path_factory):
    plant = Plant.new(tmp_path_factory.mktemp("state") / "plant")
    plant.add("lab", SENSOR)
    softgauge.Workspace(plant.root)["lab"].ingest(history()[170:TRAINED])
    plant.run("approve", "lab", plant.retrain("lab", trials=1).version, "--force", "--reason", "first")
    return plant


@pytest.fixture
def plant(_approved, tmp_path):
    return _approved.copied_to(tmp_path / "plant")


@pytest.fixture
def sensor(plant):
    return softgauge.Workspace(plant.root)["lab"]


@pytest.fixture
def lessons(monkeypatch):
    """Grows by one for each label that is learnt."""
    learnt, learn_one = [], Learner.learn_one
    monkeypatch.setattr(Learner, "learn_one", lambda *given: learnt.append(1) or learn_one(*given))
    return learnt


def started(sensor):
    endpoint = Endpoint(sensor.storage, "lab", Metrics())
    endpoint.load("champion", sensor.predictor())
    return endpoint


def sent(endpoint, rows):
    return pd.DataFrame(endpoint.step(as_records(rows)))


def in_one_table(sensor, rows):
    """The oracle: the bundle alone, given every row and label at once."""
    return (
        Predictor(sensor.predictor().bundle)
        .predict(pd.concat([rows[170:TRAINED], apart(rows[TRAINED:])]))
        .set_axis(rows.index[170:])
    )


def assert_same(found, expected):
    assert pd.DataFrame(found)[NUMBERS].to_numpy(float) == pytest.approx(expected[NUMBERS].to_numpy(float), abs=1e-7)


def test_every_interface_answers_from_all_rows_since_training(plant, sensor, lessons, monkeypatch):
    for module, name, small in [
        (stored_rows, "MOST_ROWS", 2400),
        (stored_rows, "RECENT_ROWS", 500),
        (step_log, "FILE_BYTES", 20_000),
        (step_log, "KEPT_BYTES", 20_000),
        (late_labels, "MOST_LABELS", 200),
        (late_labels, "ROWS_AT_ONCE", 100),
        (label_store, "MOST_LABELS", 200),
    ]:
        monkeypatch.setattr(module, name, small)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", plant.workspace.mlflow_uri)
    rows, end = history(), 5380
    sensor.ingest(readings(rows[TRAINED:4000]), labels(rows[TRAINED:3900]))
    endpoint, expected = started(sensor), in_one_table(sensor, rows)
    endpoint.step(as_records(labels(rows[3900:4000])))
    for start in range(4000, end, 345):
        assert_same(sent(endpoint, apart(rows[start : start + 345])), expected.loc[start : start + 344])

    new = readings(rows[end : end + 6])
    for found in (
        endpoint.predict(as_records(new)),
        sensor.predict(new),
        mlflow.pyfunc.load_model("models:/lab@champion").predict(new.assign(time=new["time"].astype(str))),
        sensor.predictor().step(new),
    ):
        assert_same(found, expected.loc[new.index])
    for past in (rows[end - 200 : end - 190], rows[end - 600 : end - 590], rows[2000:2020]):
        assert_same(endpoint.predict(as_records(readings(past))), expected.loc[past.index])
    assert len(endpoint.models["champion"].stream.late_labels._labels) < 300

    predictor = sensor.predictor()
    lessons.clear()
    assert_same(predictor.predict(new), expected.loc[new.index])
    assert len(lessons) < label_store.SAVE_EVERY + 10  # a new process starts from a checkpoint
    lessons.clear()
    sent(endpoint, apart(rows[end : end + 2]))
    assert_same(predictor.predict(new[2:]), expected.loc[new.index[2:]])
    assert len(lessons) < 2 * late_labels.CURSOR_EVERY  # and a running one from where it was

    rows.loc[4600, "y"] += 0.3  # before all that either holds
    corrected = in_one_table(sensor, rows).loc[new.index[2:]]
    assert (corrected["prediction"] - expected["prediction"]).abs().max() > 1e-6
    endpoint.step(as_records(labels(rows.loc[[4600]])))
    assert_same(predictor.predict(new[2:]), corrected)
    assert_same(sent(endpoint, new[2:]), corrected)
    for file in (saved := [*plant.root.glob(".softgauge/checkpoints/*/*/*")]):
        file.write_bytes(file.read_bytes()[:-9])
    assert_same(sensor.predict(new[2:]), corrected)

    sensor.ingest(readings(rows[4000:4700]))
    freed = softgauge.Workspace(plant.root).gc(older_than=0).items
    assert (freed["checkpoints"] >= len(saved) > 1, freed["ingested steps"]) == (True, 2)


def test_a_pause_holds_and_a_reset_clears_the_correction_and_earlier_answers_stand(plant, sensor, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", plant.workspace.mlflow_uri)
    rows, endpoint, python = history()[TRAINED:], started(sensor), sensor.predictor()
    pyfunc, served = mlflow.pyfunc.load_model("models:/lab@champion"), []
    rows = rows.assign(y=rows["y"] - np.sin(np.arange(len(rows)) / 60) + 1).reset_index(drop=True)
    rows.loc[100:399, "y"] -= 2

    def serve(first, beyond):
        served.append(sent(endpoint, rows[first:beyond]))
        return served[-1]["correction"]

    holdout = sensor.learning().labels_used + sensor.learning().labels_waiting
    assert serve(0, 100).iloc[-1] == pytest.approx(1, abs=0.25)
    assert "needs a --reason" in plant.refusal("learning", "lab", "--pause")
    assert plant.run("learning", "lab", "--pause", "--reason", "new analyser")["paused"]
    assert serve(100, 400).tolist() == pytest.approx([1] * 300, abs=0.35)
    health = sensor.monitor()
    assert "new analyser" in next(each.message for each in health.findings if each.kind == "learning-paused")
    assert {"silent-lab", "ignored-labels"}.isdisjoint(each.kind for each in health.findings)

    status = sensor.learning(resume=True, reason="calibrated")
    assert (status.labels_used - holdout, status.ignored_by_reason) == (25, {"learning was paused": 75})
    assert serve(400, 440).tolist() == pytest.approx([1] * 40, abs=0.35)
    status = sensor.learning(reset=True, reason="new catalyst")
    assert (status.correction, status.labels_used, status.labels_waiting) == (0, 0, 0)
    after = serve(440, 500)
    assert (after[:6].tolist(), after.iloc[-1]) == ([0] * 6, pytest.approx(1, abs=0.3))
    assert (sensor.learning().labels_used, sensor.learning().labels_waiting) == (14, 1)

    expected, again = pd.concat(served), readings(rows[:500])
    for found in (python.predict(again), pyfunc.predict(again.assign(time=again["time"].astype(str)))):
        assert_same(found, expected)
    events_file(plant.workspace, "lab").unlink()  # as on another machine
    assert_same(started(sensor).predict(as_records(again)), expected)
    assert [(event["action"], event["reason"]) for event in plant.run("audit", "lab")[-3:]] == [
        ("learning_paused", "new analyser"),
        ("learning_resumed", "calibrated"),
        ("learning_reset", "new catalyst"),
    ]
    assert plant.aliases("lab") == (1, None)


def test_audit_rebuilds_an_answer_and_names_what_has_changed_since(plant, sensor):
    rows, endpoint = history()[TRAINED : TRAINED + 60].reset_index(drop=True), started(sensor)
    live = sent(endpoint, rows.assign(y=rows["y"].drop(44)))
    (answer,) = plant.run("audit", "lab", "--at", "2100-01-01")["answers"]
    assert (answer["agree"], answer["rebuilt"]["correction"]) == (True, pytest.approx(live["correction"].iloc[-1]))

    endpoint.step(as_records(rows.assign(y=rows["y"] + 0.2).loc[[40], ["time", "y"]]))
    assert sensor.answer_for(rows["time"][45])["answers"][0]["agree"]  # that label was not yet due
    assert sensor.answer_for(rows["time"][46])["answers"][0]["reasons"] == [
        f"The label of {rows['time'][40]:%F %T} UTC was corrected since."
    ]
    sensor.ingest(rows.loc[[44]])
    (answer,) = plant.run("audit", "lab", "--row", rows["time"][55].isoformat())["answers"]
    assert (answer["agree"], answer["logged"]["prediction"]) == (False, live["prediction"][55])
    assert f"The label of {rows['time'][44]:%F %T} UTC came later than its delay." in answer["reasons"]


def test_monitor_names_the_limit_and_the_labels_that_teach_nothing(plant, sensor):
    rows = history()[TRAINED : TRAINED + 400].reset_index(drop=True)
    rows.loc[100:, "y"] += 6
    rows.loc[[260, 280], "y"] = -9999
    start, end = (rows["time"][row].isoformat() for row in (40, 47))
    plant.edit("lab", suffix=f"[[exclude]]\nstart = {start}\nend = {end}")
    before = sensor.learning()
    sensor.ingest(rows.drop(range(293, 340)), labels(rows[300:340]))
    status = sensor.learning()
    assert (status.mode, status.limit, status.correction, status.at_limit) == ("auto", 4, 4, True)
    assert status.ignored_by_reason == {"no estimate on its row": 10, "implausible": 2, "in an excluded period": 2}
    assert (status.labels_used - before.labels_used - before.labels_waiting, status.labels_waiting) == (84, 1)
    found = {finding.kind: finding for finding in sensor.monitor().findings}
    assert ("degraded" in found, found["learning-at-limit"].retrain) == (False, True)
    assert "12 of the last 40 labels: no estimate on its row (10)" in found["ignored-labels"].message
