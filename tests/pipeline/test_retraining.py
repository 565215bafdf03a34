"""The line on real stores. Tests that go through Prefect are in test_flow.py."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import softgauge
from plant import Plant
from softgauge.errors import Fault
from softgauge.registry.versions import BUNDLE


def test_a_version_carries_what_it_was_built_from(contested):
    registry = contested.registry("loading")
    version = registry.version(2)
    assert version.tags["data_version"] in (contested.root / "data.dvc").read_text()
    assert (version.tags["verdict"], version.tags["simulated"], version.tags["labels"]) == ("pass", "true", "reference")
    assert float(version.tags["rmse_challenger"]) < float(version.tags["rmse_champion"])
    with registry.artifact(2, "brief.json") as file:
        spec = json.loads(file.read_text())
    assert spec["suite"] == json.loads(contested.workspace.suite_file("loading").read_text())
    assert (spec["settings"]["kind"], spec["code_version"]) == ("loading", version.tags["code_version"])
    experiment = registry.client.get_run(version.run_id).info.experiment_id
    trials = registry.client.search_runs([experiment], f"tags.`mlflow.parentRunId` = '{version.run_id}'")
    assert len(trials) == 4
    assert all(trial.data.metrics["validation_rmse"] > 0 for trial in trials)


def test_both_models_are_scored_afresh_on_the_same_rows_as_registered(contested):
    registry, export = contested.registry("loading"), contested.table("export", "loading")
    with registry.artifact(2, "holdout.parquet") as file:
        holdout = pd.read_parquet(file)
    for role, version in (("champion", 1), ("challenger", 2)):
        again = holdout.merge(softgauge.load("loading", contested.root, version).predict(export))
        rmse = np.sqrt(np.mean((again["prediction"] - again.merge(export)["mass_t"]) ** 2))
        assert rmse == pytest.approx(float(registry.version(2).tags[f"rmse_{role}"]), rel=1e-4)


def test_no_new_data_is_keyed_on_the_sensors_own_rows_suite_and_settings(contested):
    assert contested.retrain("loading").outcome == "no_new_data"
    contested.feed("btp", rows=50)
    contested.edit("loading", prefix='approval = "manual"  # a comment')
    assert contested.retrain("loading", trials=9).outcome == "no_new_data"
    assert list(contested.registry("loading").versions()) == [1, 2]
    contested.edit("loading", suffix="[gate]\nmargin = 0.03")
    assert contested.retrain("loading").version == 3


def test_an_edited_limit_acts_on_the_next_run_and_a_refusal_is_not_remembered(plant):
    plant.feed("loading", rows=4000)
    suite = plant.workspace.suite_file("loading")
    original = suite.read_text()
    suite.write_text(original.replace('"max_value": 0.31', '"max_value": 0.26'))
    for _ in range(2):
        refused = plant.retrain("loading")
        assert (refused.outcome, refused.version) == ("data_refused", None)
    assert "flow_tps is outside 0.0 to 0.26" in refused.reasons[0]
    assert len(pd.read_csv(plant.workspace.set_aside("loading") / "validation.csv")) > 100
    suite.write_text(original)
    assert plant.retrain("loading").outcome == "challenger"


def test_a_waiting_challenger_yields_only_to_one_that_beats_it(contested):
    result = contested.retrain("loading", seed=1, trials=1)
    assert (result.outcome, result.version) == ("kept", 3)
    assert "waiting" in result.scores
    assert contested.aliases("loading") == (1, 2)
    assert "did not pass" in contested.refusal("approve", "loading", 3)


def test_too_little_unseen_data_is_undecided(plant):
    plant.feed("loading", rows=4000)
    plant.run("approve", "loading", plant.retrain("loading").version)
    plant.feed("loading", rows=200, start="2026-02-01")
    result = plant.retrain("loading")
    assert result.outcome == "undecided"
    assert "would settle it" in result.reasons[0]
    assert plant.aliases("loading") == (1, None)


def test_automatic_approval_is_opt_in_and_stops_at_a_changed_label(plant):
    plant.edit("btp", prefix='approval = "auto"')
    plant.feed("btp", rows=1500)
    assert plant.retrain("btp").outcome == "promoted"
    file = plant.workspace.sensor_file("btp")
    file.write_text(file.read_text().replace("horizon = 3", "horizon = 2"))
    result = plant.retrain("btp")
    assert (result.outcome, set(result.scores)) == ("challenger", {"challenger", "naive"})
    assert "cannot be compared" in result.reasons[-1]
    assert plant.aliases("btp") == (1, 2)
    assert "prediction_3" in plant.table("predict", "btp", plant.root.parent / "export.csv")


def test_a_model_on_derived_labels_is_marked(plant):
    plant.ingest("stockline", plant.simulate("stockline", rows=4800).drop(columns=["depth_m", "distorted"]))
    result = plant.retrain("stockline", ["lightgbm"], trials=1)
    assert plant.registry("stockline").version(result.version).tags["labels"] == "derived"
    assert "derived labels" in (plant.workspace.reports / "stockline-1.html").read_text()


def test_a_bundle_that_does_not_load_in_a_fresh_process_never_wins(plant, monkeypatch):
    from softgauge.pipeline.learning import train

    def train_then_lose_a_file(folder):
        train(folder)
        next((folder / "bundle").glob("*.txt")).write_text("")

    monkeypatch.setattr("softgauge.pipeline.running.train", train_then_lose_a_file)
    plant.feed("loading", rows=4000)
    result = plant.retrain("loading", ["lightgbm"], trials=1)
    assert result.outcome == "kept"
    assert "fresh process" in result.reasons[0]
    assert "even by force" in plant.refusal("approve", "loading", 1, "--force", "--reason", "trust me")


def test_a_changed_bundle_is_caught_by_its_reference_predictions(contested):
    run = contested.registry("loading").version(1).run_id
    (manifest,) = contested.workspace.mlruns.glob(f"artifacts/*/{run}/artifacts/{BUNDLE}/bundle.json")
    content = json.loads(manifest.read_text())
    content["models"][0]["fitted"]["intercept"][0] += 0.01
    manifest.write_text(json.dumps(content))
    with pytest.raises(Fault, match="reference predictions"):
        softgauge.load("loading", contested.root)


def test_the_command_python_and_mlflow_agree(contested):
    import mlflow.pyfunc

    wagons = contested.simulate("loading", rows=600, seed=9, faults=0.05).assign(truck="0622220")
    by_command = contested.table("predict", "loading", contested.save(wagons))
    assert set(by_command["status"]) >= {"ok", "degraded"}
    assert_frame_equal(softgauge.load("loading", contested.root).predict(wagons), by_command)
    model = mlflow.pyfunc.load_model(contested.registry("loading").version(1).source)
    assert_frame_equal(model.predict(wagons.astype({"time": str, "point": float})), by_command)
    lacking = contested.save(wagons.drop(columns="flow_tps"))
    assert "flow_tps" in contested.refusal("predict", "loading", lacking, "-o", lacking.with_name("out.csv"))


def test_a_copied_workspace_never_touches_the_original(contested, tmp_path):
    contested.run("status")
    shutil.copytree(contested.root, tmp_path / "elsewhere" / "plant")
    shutil.rmtree(contested.root)
    moved = Plant(tmp_path / "elsewhere" / "plant")
    assert moved.retrain("loading", seed=3).version == 3
    moved.run("approve", "loading", 2)
    assert not contested.root.exists()


def test_a_copy_keeps_to_its_own_registry_when_the_shell_names_the_originals(contested, tmp_path, monkeypatch):
    contested.run("status")
    copy = Plant(shutil.copytree(contested.root, tmp_path / "copy"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", contested.workspace.mlflow_uri)
    copy.run("approve", "loading", 2)
    assert (contested.aliases("loading"), copy.aliases("loading")) == ((1, 2), (2, None))
