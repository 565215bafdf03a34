"""Habits of MLflow, Great Expectations, Optuna and LightGBM that must not reach a user."""

import json
import math
import shutil
import tarfile
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.pyfunc.scoring_server import invocations
from packaging.requirements import Requirement
from pandas.testing import assert_frame_equal
from ruamel.yaml import YAML

import softgauge
from plant import Plant
from softgauge.core import rules
from softgauge.core.early_stopping import Whole
from softgauge.inference import storage
from softgauge.models.trees import fit_trees
from softgauge.registry import pyfunc
from softgauge.storage.workspace import WorkspaceStorage


def trials_of(plant, version):
    """The trials that were run for this version, and not taken over from an earlier search."""
    registry = plant.registry("loading")
    run = registry.client.get_run(registry.version(version).run_id).info
    return registry.client.search_runs([run.experiment_id], f"tags.`mlflow.parentRunId` = '{run.run_id}'")


def kept_with(plant, version, name):
    with plant.registry("loading").artifact(version, name) as file:
        return json.loads(file.read_text())


def test_the_signature_admits_gaps_and_mlflows_server_keeps_leading_zeros(contested):
    model = mlflow.pyfunc.load_model(contested.registry("loading").version(1).source)
    schema = model.metadata.get_input_schema()
    types = {column.name: column.type.name for column in schema.inputs}
    assert (types["truck"], types["point"], set(types.values())) == ("string", "double", {"string", "double"})

    wagon = contested.simulate("loading", rows=50, seed=9).drop(columns=["mass_t", "simulated"])
    wagon = wagon.assign(loading="007", truck="0622220", height_m=wagon["height_m"].mask(wagon.index == 20))
    stranger = contested.table("predict", "loading", contested.save(wagon.assign(truck="6222200")))
    by_file = contested.table("predict", "loading", file := contested.save(wagon))
    assert not np.allclose(by_file["prediction"], stranger["prediction"])
    served = pd.DataFrame(json.loads(invocations(file.read_text(), "text/csv", model, schema).response)["predictions"])
    columns = ["loading", "prediction", "status"]
    assert_frame_equal(served[columns], by_file[columns])
    assert (served["loading"][0], served["status"][20]) == ("007", "degraded")


def test_a_champion_outlives_its_deleted_run_and_nothing_stands_in_for_its_deleted_version(contested):
    file, registry = contested.save(contested.simulate("loading", rows=50)), contested.registry("loading")
    before = contested.table("predict", "loading", file)
    registry.client.delete_run(registry.version(1).run_id)
    assert_frame_equal(contested.table("predict", "loading", file), before)
    contested.run("approve", "loading", 2)
    assert contested.run("rollback", "loading")["champion"] == 1

    registry.client.delete_model_version("loading", "1")
    assert "champion" in contested.refusal("predict", "loading", file, "-o", file.with_name("out.csv"))


def test_a_version_trained_under_new_limits_leaves_the_champions_answers_alone(contested):
    rows = contested.simulate("loading", rows=300, seed=9)
    rows.loc[50, "height_m"] = 0.25
    before = contested.table("predict", "loading", file := contested.save(rows))
    suite = contested.workspace.suite_file("loading")
    suite.write_text(suite.read_text().replace('"max_value": 0.2,', '"max_value": 0.3,'))
    version = contested.retrain("loading", trials=1).version

    newer = softgauge.load("loading", contested.root, version).predict(rows)
    assert "height_m is outside" in before["reason"][50]
    assert newer["reason"][50] == "height_m has jumped to an unusual value"  # within the limit, so it was used
    assert_frame_equal(softgauge.load("loading", contested.root, 1).predict(rows), before)
    assert_frame_equal(contested.table("predict", "loading", file), before)


def test_an_easy_week_promotes_nothing(plant):
    plant.edit("loading", prefix='approval = "auto"')
    wagons = plant.simulate("loading", rows=8000)
    wagons.loc[3200:3999, "mass_t"] += np.random.default_rng(0).normal(0, 0.02, 800).round(3)
    plant.ingest("loading", wagons.head(4000))
    first = plant.retrain("loading", trials=1)
    assert first.outcome == "promoted"

    plant.ingest("loading", wagons.tail(4000))
    second = plant.retrain("loading", trials=1)
    for role in ("challenger", "champion"):
        assert second.scores[role].rmse < first.scores["challenger"].rmse / 2
    assert plant.aliases("loading") == (1, None)


def test_a_run_that_fails_after_registering_registers_nothing_when_repeated(contested, monkeypatch):
    (blocked := contested.root / "a file").touch()
    with monkeypatch.context() as patch:  # the copy of the report is the only step after the version is registered
        patch.setattr(WorkspaceStorage, "report", lambda *_: blocked / "report.html")
        with pytest.raises(softgauge.Fault, match=blocked.name):
            contested.retrain("loading", seed=1, trials=1)
    assert list(contested.registry("loading").versions()) == [1, 2, 3]
    assert contested.retrain("loading", seed=1, trials=1).outcome == "no_new_data"
    assert list(contested.registry("loading").versions()) == [1, 2, 3]


def test_other_candidates_or_another_split_of_the_same_rows_start_a_new_search(contested):
    assert contested.retrain("loading", ["ridge", "kernel"], trials=1).version == 3
    contested.run("approve", "loading", 2)
    assert contested.retrain("loading", ["ridge", "kernel"], trials=1).version == 4
    assert kept_with(contested, 3, "split.json") != kept_with(contested, 4, "split.json")
    for version in (3, 4):
        assert len(trials_of(contested, version)) == len(kept_with(contested, version, "trials.json")) == 1


def test_one_process_keeps_a_workspace_and_its_copy_apart(contested, tmp_path):
    copy = Plant(shutil.copytree(contested.root, tmp_path / "copy"))
    for plant in (contested, copy):
        with plant.registry("loading").artifact(1, "report.html") as file:
            assert file.is_relative_to(plant.root)


def test_no_model_asks_the_index_for_softgauge_or_holds_a_uv_projects_files(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "formats/1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    plant = Plant(tmp_path / "plant")
    models = [file.parent for file in plant.workspace.mlruns.rglob("MLmodel")]
    assert "softgauge>=" in (models[0] / "requirements.txt").read_text()
    for folder in (tmp_path, models[0]):
        for name in ("uv.lock", "pyproject.toml"):
            (folder / name).write_text("# https://plant:password@index.example/simple")
    monkeypatch.chdir(tmp_path)
    pyfunc.wrap(bundle := tmp_path / "bundles/loading-ridge", storage.load(bundle), tmp_path / "new")
    plant.run("status")
    for model in [*models, tmp_path / "new"]:
        assert not [*model.glob("uv.lock"), *model.glob("pyproject.toml")]
        conda = YAML().load(model / "conda.yaml")["dependencies"][-1]["pip"]
        for lines in (conda, (model / "requirements.txt").read_text().splitlines()):
            (own,) = (each for each in map(Requirement, lines) if each.name == "softgauge")
            assert own.url.startswith("file://")


def test_trees_ask_for_one_thread_whatever_openmp_offers():
    inputs = np.random.default_rng(0).normal(size=(100, 2))
    (trees,) = fit_trees(inputs, inputs[:, :1], np.ones(100), {"rounds": 20}, 0, Whole())
    assert "[num_threads: 1]" in trees


def test_a_score_that_does_not_exist_is_not_logged_as_a_number(contested):
    registry = contested.registry("loading")
    metrics = registry.client.get_run(registry.version(2).run_id).data.metrics
    assert "challenger_within_interval" in metrics
    assert "naive_within_interval" not in metrics  # the naive rule has no interval
    assert all(map(math.isfinite, metrics.values()))


def test_rules_that_are_left_no_rows_to_judge_refuse_the_run(plant):
    plant.feed("loading", rows=1000)
    plant.edit("loading", prefix='exclude = [{ start = "2025-01-01", end = "2027-01-01", reason = "overhaul" }]')
    result = plant.retrain("loading", trials=1)
    assert result.outcome == "data_refused"
    assert "Number of rows: found 0" in result.reasons[0]


def test_every_row_that_breaks_a_gx_rule_is_set_aside_and_text_is_counted_as_blank(plant):
    suite = json.loads((file := plant.workspace.suite_file("loading")).read_text())
    pair = {"column_A": "duration_s", "column_B": "speed_adj", "mostly": 0.9}
    suite["expectations"].append(rules.rule("expect_column_pair_values_a_to_be_greater_than_b", "", **pair))
    file.write_text(json.dumps(suite))
    wagons = plant.simulate("loading", rows=1000).astype({"height_m": object})
    wagons.loc[5::20, "speed_adj"] = 9.0
    wagons.loc[3::5, "height_m"] = "Bad Input"
    plant.ingest("loading", wagons)

    result = plant.retrain("loading", trials=1)
    assert result.outcome == "data_refused"
    assert "height_m is blank in 200 rows" in result.reasons[0]
    listed = pd.read_csv(plant.workspace.set_aside("loading") / "validation.csv")
    broken = listed[listed["reason"].str.contains("duration_s and speed_adj")]
    assert broken["action"].tolist() == ["set aside"] * 50
