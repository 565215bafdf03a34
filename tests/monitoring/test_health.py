"""What `monitor` says of a sensor with an hourly process and a lab value every eight hours."""

import shutil

import numpy as np
import pandas as pd
import pytest

import softgauge
from harness.commands import as_records
from plant import Plant
from softgauge.monitoring.health import check
from softgauge.server.endpoint import Endpoint
from softgauge.server.metrics import Metrics

TRAINED, WEEK = 3200, 168
INPUTS = ["y_cause_1", "y_cause_2", "y_cause_3"]


@pytest.fixture(scope="module")
def _trained(tmp_path_factory):
    plant = Plant.new(tmp_path_factory.mktemp("health") / "plant")
    plant.add(
        "lab", 'kind = "estimate"\nperiod = "1h"\ntarget = "y"\nlabel_delay = "8h"\n[monitor]\nstale_after = "36500d"'
    )
    rows = plant.simulate("lab", rows=TRAINED + 8 * WEEK, start="2025-01-01").drop(columns="simulated", errors="ignore")
    rows["y"] = (rows["y"] + np.random.default_rng(0).normal(0, 0.1, len(rows))).where(rows.index % 8 == 7)
    plant.ingest("lab", rows[:TRAINED])
    plant.run("approve", "lab", plant.retrain("lab", trials=1).version)
    return plant, rows[TRAINED:].reset_index(drop=True)


@pytest.fixture
def lab(_trained, tmp_path):
    return Plant(shutil.copytree(_trained[0].root, tmp_path / "plant"))


@pytest.fixture
def rows(_trained):
    return _trained[1].copy()


def after(lab, rows):
    lab.ingest("lab", rows)
    return check(lab.workspace, "lab")


def kinds(health):
    return {finding.kind for finding in health.findings}


def endpoint_of(lab):
    endpoint = Endpoint(lab.workspace, "lab", Metrics())
    endpoint.load("champion", softgauge.load("lab", lab.root))
    return endpoint


def test_it_is_unknown_until_inputs_and_errors_can_be_judged(lab, rows):
    assert check(lab.workspace, "lab").summary == "unknown"
    few_labels = after(lab, rows[:100])
    assert (few_labels.summary, len(few_labels.notes)) == ("unknown", 1)
    assert "There are 12" in few_labels.notes[0]
    assert after(lab, rows[:WEEK]).model_dump()["summary"] == "healthy"


@pytest.mark.parametrize("reading", [np.nan, -9999.0])
def test_a_dead_input_is_found_however_few_labels_there_are_unless_excluded(lab, rows, reading):
    rows.loc[WEEK:, "y_cause_2"] = reading
    health = after(lab, rows[: WEEK + 72])
    assert kinds(health) == {"dead-input", "no-estimate"}
    assert all("y_cause_2" in finding.message for finding in health.findings)
    assert not health.needs_retraining

    lab.edit("lab", suffix=f"[[exclude]]\nstart = {rows['time'][WEEK].isoformat()}\nend = 2026-01-01T00:00:00")
    health = check(lab.workspace, "lab")
    assert (health.summary, health.new_rows, health.labelled_rows) == ("healthy", WEEK, WEEK // 8)


def test_a_silent_lab_is_reported_and_drift_without_labels_asks_for_no_retraining(lab, rows):
    rows.loc[2 * WEEK :, "y"] = np.nan
    assert after(lab, rows[: 2 * WEEK + 64]).summary == "healthy"  # a weekend
    rows.loc[3 * WEEK :, "y_cause_1"] += 3
    health = after(lab, rows)
    assert kinds(health) >= {"silent-lab", "drift"}
    assert any(finding.persistent for finding in health.findings)
    assert not health.needs_retraining


def test_a_stop_is_neither_a_dead_input_nor_a_silent_lab(lab, rows):
    lab.edit("lab", prefix='running = { column = "y_cause_1", above = -9 }')
    rows.loc[2 * WEEK :, [*INPUTS, "y"]] = [-10.0, 0.0, 0.0, np.nan]
    endpoint_of(lab).step(as_records(rows[: 4 * WEEK]))
    assert after(lab, rows[: 4 * WEEK]).summary == "healthy"


def test_errors_are_those_of_the_answers_served_and_a_clients_fault_asks_for_no_retraining(lab, rows):
    sent = rows.drop(columns="y").assign(y_cause_1=rows["y_cause_1"] * 0.1)
    served = pd.DataFrame(endpoint_of(lab).step(as_records(sent)))[rows["y"].notna()]
    truth, health = rows["y"].dropna(), after(lab, rows)
    assert health.rmse == pytest.approx(((served["prediction"] - truth) ** 2).mean() ** 0.5)
    assert health.within_interval == pytest.approx(truth.between(served["lower"], served["upper"]).mean())
    assert kinds(health) == {"error", "coverage"}
    assert health.findings[0].persistent
    assert "clients send" in health.findings[0].message
    assert not health.needs_retraining


def test_rows_and_labels_that_came_only_by_step_are_judged(lab, rows):
    endpoint = endpoint_of(lab)
    endpoint.step(as_records(rows.drop(columns="y")))
    endpoint.step(as_records(rows[["time"]].assign(y=rows["y"] * 2).dropna()))
    health = check(lab.workspace, "lab")
    assert (health.new_rows, health.served_rows, health.served[0].no_estimate) == (len(rows), len(rows) // 8, 0)
    assert "error" in kinds(health)
    assert health.needs_retraining


def test_answers_of_predict_are_judged_where_only_the_lab_is_ingested(lab, rows):
    endpoint = endpoint_of(lab)
    endpoint.predict(as_records(rows[: 4 * WEEK].drop(columns="y")))
    health = after(lab, rows[: 4 * WEEK][["time", "y"]].dropna())
    assert (health.summary, health.served_rows) == ("unknown", 4 * WEEK // 8)
    assert pd.Timestamp(health.newest_row) < rows["time"][0]
    endpoint.predict(as_records(rows[4 * WEEK : 5 * WEEK].drop(columns="y").assign(y_cause_2=-9999)))
    assert "no-estimate" in kinds(check(lab.workspace, "lab"))


def test_a_champion_of_another_target_is_a_finding(lab):
    file = lab.workspace.sensor_file("lab")
    file.write_text(file.read_text().replace('target = "y"', 'target = "y_cause_3"'))
    health = check(lab.workspace, "lab")
    assert (health.summary, health.needs_retraining) == ("wrong target", True)
