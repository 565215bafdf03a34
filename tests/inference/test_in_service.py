"""What a model has learnt in service follows from the rows and labels that the workspace holds."""

import json
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import softgauge
from harness.commands import as_records
from plant import Plant
from softgauge.inference import storage
from softgauge.inference.predictor import Predictor
from softgauge.server.app import build_app
from softgauge.server.endpoint import Endpoint, NoChampion
from softgauge.server.following import Follower
from softgauge.server.metrics import Metrics

SENSOR = 'kind = "estimate"\nperiod = "1h"\ntarget = "y"\nlabel_delay = "4h"\ninputs = ["a", "b"]\nwindow = 4\n'
TRAINED, DRIFT = 600, 8


def history(rows=1100):
    """A steady plant, whose target steps up 20 rows after those that are trained on."""
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    y = 60 + 3 * a - 2 * b + 0.3 * noise + DRIFT * (np.arange(rows) >= TRAINED + 20)
    return pd.DataFrame({"time": pd.date_range("2025-01-01", periods=rows, freq="h", tz="UTC"), "a": a, "b": b, "y": y})


@pytest.fixture(scope="module")
def _approved(tmp_path_factory):
    plant = Plant.new(tmp_path_factory.mktemp("in-service") / "plant")
    plant.add("lab", SENSOR)
    plant.ingest("lab", history()[:TRAINED])
    plant.run("approve", "lab", plant.retrain("lab", trials=1).version)
    return plant


@pytest.fixture
def plant(_approved, tmp_path):
    return _approved.copied_to(tmp_path / "plant")


@pytest.fixture
def live():
    return history()[TRAINED:].reset_index(drop=True)


def started(plant):
    endpoint = Endpoint(plant.workspace, "lab", Metrics())
    endpoint.load("champion", softgauge.load("lab", plant.root))
    return endpoint


def sent(endpoint, rows, size=1):
    records = as_records(rows)
    return pd.DataFrame([row for at in range(0, len(rows), size) for row in endpoint.step(records[at : at + size])])


def numbers(answers):
    return answers[["prediction", "lower", "upper"]].to_numpy(dtype=float)


def unlabelled(rows):
    return rows.drop(columns="y")


def test_a_restart_changes_no_answer(plant, live):
    live.loc[140, "a"] = np.nan
    expected = softgauge.load("lab", plant.root).predict(live[:200])
    endpoint, found = started(plant), []
    for start in range(0, 200, 4):
        if start in (60, 64, 144):
            endpoint = started(plant)
        found.append(sent(endpoint, unlabelled(live[start : start + 4]), size=1 + start % 3))
        endpoint.step(as_records(live[start : start + 4][["time", "y"]]))
    found = pd.concat(found)
    assert numbers(found) == pytest.approx(numbers(expected))
    assert found["status"].tolist() == expected["status"].tolist()
    assert abs((live["y"][150:200] - expected["prediction"][150:]).mean()) < 0.3


def test_ingested_labels_reach_every_interface(plant, live, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", plant.workspace.mlflow_uri)
    endpoint, python = started(plant), softgauge.load("lab", plant.root)
    expected = python.predict(pd.concat([live[:100], unlabelled(live[100:120])]))[100:]
    python.step(unlabelled(live[:100]))
    sent(endpoint, unlabelled(live[:100]), size=50)
    plant.ingest("lab", live[:100][["time", "y"]])
    new = unlabelled(live[100:120])
    for found in (
        pd.DataFrame(endpoint.predict(as_records(new))),
        plant.table("predict", "lab", plant.save(new)),
        mlflow.pyfunc.load_model("models:/lab@champion").predict(new.assign(time=new["time"].astype(str))),
        python.predict(new),
        python.step(new),
        sent(endpoint, new),
    ):
        assert numbers(found)[5:] == pytest.approx(numbers(expected)[5:])
    assert abs((live["y"][100:120] - expected["prediction"]).mean()) < 0.3


def test_a_corrected_or_overtaken_label_counts_as_if_it_had_been_right_and_on_time(plant, live):
    expected = softgauge.load("lab", plant.root).predict(live[:60])[40:]
    endpoint, wrong = started(plant), live[:40].copy()
    wrong.loc[30, "y"] += 1
    wrong.loc[28, "y"] = np.nan
    sent(endpoint, wrong, size=10)
    endpoint.step(as_records(live.loc[[28, 30], ["time", "y"]]))
    assert numbers(sent(endpoint, live[40:50])) == pytest.approx(numbers(expected[:10]))
    assert numbers(sent(started(plant), live[50:60])) == pytest.approx(numbers(expected[10:]))


def test_sent_and_ingested_labels_are_one_store_in_which_the_later_word_stands(plant, live):
    endpoint, truth = started(plant), live[:60]
    expected = softgauge.load("lab", plant.root).predict(truth.assign(y=truth["y"].drop(33)))[40:]
    sent(endpoint, truth[:40].assign(y=truth["y"] + truth.index.isin([30, 33]) / 2), size=40)
    # The historian's export corrects one label and spoils another, which is then sent again.
    plant.ingest("lab", truth[:40].assign(y=truth["y"][[30, 31]] + [0, 0.5]))
    endpoint.step(as_records(truth.loc[[31], ["time", "y"]]))
    assert plant.table("export", "lab")["y"].tail(40)[:33].tolist() == pytest.approx(truth["y"][:33].tolist())
    plant.run("ingest", "lab", "--withdraw", truth["time"][33].isoformat(), "--reason", "wrong sample")
    assert numbers(sent(endpoint, truth[40:])) == pytest.approx(numbers(expected))
    assert plant.run("ingest", "lab", "--list")[-2]["files"] == ["/step"]

    plant.ingest("lab", unlabelled(truth))
    version = plant.retrain("lab", trials=1).version
    trained_on = plant.table("export", "lab", "--version", version)["y"].tail(60)
    assert trained_on.tolist() == pytest.approx(truth["y"].mask(truth.index == 33).tolist(), nan_ok=True)

    expected = softgauge.load("lab", plant.root).predict(live[60:90])[20:]
    plant.run("approve", "lab", version, "--force", "--reason", "to roll back from")
    sent(started(plant), live[60:80], size=20)
    plant.run("rollback", "lab")
    assert numbers(sent(started(plant), live[80:90])) == pytest.approx(numbers(expected))


def test_a_first_lasting_offset_is_corrected_though_validation_chose_the_slowest_mean(plant, live):
    bundle = softgauge.load("lab", plant.root).bundle
    slowest = replace(bundle, correction=bundle.correction.model_copy(update={"shares": [0, 0, 0, 1.0]}))
    rows = history()[TRAINED - 200 : TRAINED + 100].reset_index(drop=True)
    for predictor in map(Predictor, (slowest, replace(slowest, learning=None))):
        assert (rows["y"] - predictor.predict(rows)["prediction"])[220 + 4 + 8 :].abs().max() < DRIFT / 5


@pytest.mark.parametrize(
    ("count", "spoil", "fault", "unnoticed"),
    [
        (2, lambda y: y * 10, "implausible", 0),
        (50, lambda y: -9999.0, "implausible", 0),
        (150, lambda y: y.iloc[0], "stuck", 10),
    ],
)
def test_a_run_of_bad_labels_is_named_and_teaches_nothing(plant, live, count, spoil, fault, unnoticed):
    bad, endpoint = live.index[200 : 200 + count], started(plant)
    expected = softgauge.load("lab", plant.root).predict(live.assign(y=live["y"].drop(bad)))
    live.loc[bad, "y"] = spoil(live["y"][bad])
    found = sent(endpoint, live, size=25)["prediction"]
    assert found[200 + unnoticed :].tolist() == pytest.approx(expected["prediction"][200 + unnoticed :].tolist())
    assert [time for time, _ in endpoint.labels_left_out()] == [time.value for time in live["time"][bad]]
    assert {named for _, named in endpoint.labels_left_out()} <= {fault, "off by a decimal place"}


def test_runs_of_bad_labels_are_named_and_neither_trained_on_nor_judged_by(plant):
    plant.add("spoilt", SENSOR)
    rows = history()[:TRAINED]
    rows.loc[[100, 101], "y"] *= 10
    rows.loc[200:349, "y"] = rows.loc[200, "y"]
    rows.loc[530:579, "y"] = -9999
    plant.ingest("spoilt", rows)
    result = plant.retrain("spoilt", trials=1)
    assert result.scores["challenger"].rmse < 0.4
    listed = pd.read_csv(plant.workspace.set_aside("spoilt") / "faults.csv")
    assert listed.groupby("fault")["rows"].sum().to_dict() == {
        "implausible": 50,
        "off by a decimal place": 2,
        "stuck": 150,
    }
    assert any("y: stuck from 2025-01-09 08:00:00" in warning for warning in result.warnings)


def test_labels_of_an_excluded_period_teach_nothing(plant, live):
    endpoint, expected = started(plant), softgauge.load("lab", plant.root).predict(unlabelled(live[:60]))
    sent(endpoint, live[:50], size=50)
    start, end = (live["time"][row].isoformat() for row in (0, 60))
    plant.edit("lab", suffix=f"[[exclude]]\nstart = {start}\nend = {end}")
    assert numbers(sent(endpoint, live[50:60])) == pytest.approx(numbers(expected[50:]))


def test_a_running_condition_acts_at_once(plant, live):
    endpoint, live = started(plant), live.assign(load=np.where(live.index < 30, 1.0, 0.0))
    sent(endpoint, live[:20], size=20)
    plant.edit("lab", suffix='[running]\ncolumn = "load"\nabove = 0.5')
    for found in (sent(endpoint, live[20:40]), plant.table("predict", "lab", plant.save(live[:40]))[20:]):
        assert found["status"].tolist() == ["ok"] * 10 + ["no_estimate"] * 10


def test_another_target_under_the_same_name_is_refused_everywhere(plant, live):
    endpoint, file = started(plant), plant.workspace.sensor_file("lab")
    file.write_text(SENSOR.replace('"y"', '"z"'))
    said = r"predicts y \(estimate\), but its sensor file now names z"
    with pytest.raises(NoChampion, match=said):
        sent(endpoint, live[:1])
    with pytest.raises(softgauge.Refused, match=said):
        softgauge.load("lab", plant.root)
    assert "now names z" in plant.refusal("predict", "lab", plant.save(live), "-o", plant.root / "out.csv")
    assert "now names z" in plant.run("status", "lab")["lab"]["problems"][0]
    file.unlink()
    with pytest.raises(NoChampion, match="is gone"):
        sent(endpoint, live[:1])
    file.write_text(SENSOR + "[half saved")
    assert sent(endpoint, live[:10])["status"].iloc[-1] == "ok"
    assert "not valid TOML" in endpoint.problem


@pytest.mark.parametrize("count", [4, 1500])
def test_rows_from_the_future_jam_nothing(plant, live, count):
    expected, endpoint = softgauge.load("lab", plant.root).predict(live[:60]), started(plant)
    sent(endpoint, live[:40], size=40)
    sent(endpoint, history(count).assign(time=lambda rows: rows["time"] + pd.DateOffset(years=65)), size=500)
    assert numbers(sent(endpoint, live[40:50]))[5:] == pytest.approx(numbers(expected[45:50]), abs=0.1)
    assert set(sent(started(plant), live[50:60])["status"]) == {"ok"}


def test_over_http_every_row_gets_an_answer_or_a_reason(plant, live):
    follower = Follower(plant.workspace, ["lab"], shadow=False)
    follower.endpoints = {"lab": started(plant)}
    client, rows = TestClient(build_app(follower, None), base_url="http://localhost"), as_records(live[:50])
    rows[10]["time"] = "soon"
    rows[30]["time"] = rows[20]["time"]
    for path in ("/sensors/lab/predict", "/sensors/lab/step"):
        answers = client.post(path, json={"rows": rows}).json()["rows"]
        assert len(answers) == 50
        assert [(row["time"], row["status"], row["reason"][:7]) for row in answers[47:]] == [
            (None, "no_estimate", f"row {number}:") for number in (11, 21, 31)
        ]
        for row in (
            '"a": "\\ud800", "b": 1',
            '"a": 1, "b": null, "\\ud800": 1',
            '"a": 1, "b": 1, "\\ud800": "\\ud800"',
        ):
            body = f'{{"rows": [{{"time": "2025-01-28T02:00Z", {row}}}]}}'
            response = client.post(path, content=body, headers={"content-type": "application/json"})
            assert (response.status_code, "half a character" in response.text) == (422, True)
    assert softgauge.load("lab", plant.root).predict(rows)["time"].isna().sum() == 3


def test_rows_with_a_key_each_make_no_square_table(plant):
    rows = [row | {f"note {number}": 1} for number, row in enumerate(as_records(history(3000)))]
    predictor = softgauge.load("lab", plant.root)
    assert predictor.reader._tabulated(rows).shape[1] < 60
    assert numbers(predictor.predict(rows)) == pytest.approx(numbers(predictor.predict(history(3000))))


def test_a_bundle_whose_reference_rows_hold_bad_labels_is_proved_without_the_checks(plant, live, tmp_path):
    """As one from before there were checks must be."""
    predictor = Predictor(softgauge.load("lab", plant.root).bundle)
    live.loc[30:60, "y"] = live.loc[30, "y"]
    storage.save(predictor.bundle, tmp_path / "bundle", live[:80])
    stored = np.array(json.loads((tmp_path / "bundle/reference.json").read_text()), float)[:, 0]
    assert np.abs(stored - predictor.predict(live[:80])["prediction"]).max() > 1
    assert storage.load(tmp_path / "bundle").bundle.correction == predictor.bundle.correction
