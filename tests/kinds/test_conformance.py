"""What every kind and every candidate must do."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from common import prepared, starter_limits, stored_form
from fitted import PLANTS, export, fit, trained
from softgauge.core.sensor import Simulation
from softgauge.data.screening import screen
from softgauge.inference import storage
from softgauge.inference.predictor import Predictor
from softgauge.kinds import KINDS, build_kind
from softgauge.tuning.fitting import Plan, TrainingData
from softgauge.tuning.folds import Recency
from softgauge.tuning.scheduler import Effort, tune
from softgauge.tuning.studies import StudyStorage
from softgauge.tuning.workers import Workers

CASES = [
    (plant, candidate.name)
    for plant, (settings, _) in PLANTS.items()
    for candidate in build_kind(settings).candidates()
    if "-" not in plant or candidate.name in ("ridge", "cnn-lstm")
]
every_candidate = pytest.mark.parametrize(("plant", "name"), CASES)
every_model = pytest.mark.parametrize(("plant", "name"), CASES + [(plant, "naive") for plant in PLANTS])


def files_of(bundle, folder):
    bundle.write(folder)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_every_kind_is_covered():
    assert {settings["kind"] for settings, _ in PLANTS.values()} == set(KINDS)


@every_model
def test_later_rows_change_no_prediction(plant, name):
    predictor, frame = Predictor(trained(plant, name)[0]), export(plant, seed=1).head(400)
    whole = predictor.predict(frame)
    assert whole.filter(like="prediction").notna().mean().min() > 0.9
    just_after_a_blank = int(np.flatnonzero(frame.isna().any(axis=1))[0]) + 1
    # The echo finder rounds differently in a batch of another size, and that can flip one tree's split.
    tolerance = 5e-3 if (plant, name) == ("stockline", "lightgbm") else 1e-5
    for cut in (1, 47, just_after_a_blank, 333):
        assert_frame_equal(predictor.predict(frame.head(cut)), whole.head(cut), rtol=1e-5, atol=tolerance)


@every_model
def test_holdout_rows_change_no_fitted_value(plant, name, tmp_path):
    bundle, split = trained(plant, name)
    frame, other = export(plant), export(plant, seed=5)
    held = frame["time"] >= pd.Timestamp(split.holdout_from, tz="UTC")
    readings = frame.columns.drop(bundle.kind.schema.row_name)
    frame.loc[held, readings] = other.loc[held, readings]
    assert held.mean() > 0.1
    assert not frame.equals(export(plant))
    kind, rows, labels, _ = prepared(PLANTS[plant][0], frame)
    again = fit(kind, TrainingData.of(kind, rows, labels, split), name)
    assert files_of(again, tmp_path / "again") == files_of(bundle, tmp_path / "first")


@every_model
def test_a_stored_model_predicts_as_the_trained_one(plant, name, tmp_path):
    bundle, frame = trained(plant, name)[0], export(plant, seed=2).head(500)
    storage.save(bundle, tmp_path / "bundle", stored_form(bundle.kind, export(plant)).tail(60))
    assert {file.suffix for file in (tmp_path / "bundle").iterdir()} <= {".json", ".onnx", ".txt", ".parquet"}
    assert_frame_equal(storage.load(tmp_path / "bundle").predict(frame), Predictor(bundle).predict(frame), atol=1e-4)


@every_candidate
def test_order_and_extra_columns_change_nothing(plant, name):
    predictor, frame = Predictor(trained(plant, name)[0]), export(plant, seed=3).head(150)
    shuffled = frame.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0).copy().assign(extra=np.nan)
    assert_frame_equal(predictor.predict(shuffled), predictor.predict(frame))
    assert predictor.predict(frame.head(0)).columns.equals(predictor.predict(frame).columns)


@pytest.mark.parametrize("plant", PLANTS)
def test_a_seed_repeats_under_trials(plant, tmp_path):
    training_data = prepared(PLANTS[plant][0], export(plant))[3]

    def search(seed, folder):
        effort, here = Effort(math.inf, 6), Workers.here(training_data)
        winner, trials = tune(
            ["ridge", "kernel"], training_data, effort, seed, StudyStorage.in_folder(tmp_path, folder), here
        )
        return winner, [trial.model_dump(exclude={"seconds", "elapsed"}) for trial in trials]

    first = search(7, "a")
    assert first == search(7, "b")
    assert first[1] != search(8, "c")[1]


@pytest.mark.parametrize("plant", PLANTS)
def test_no_label_reaches_into_the_next_part(plant):
    _, rows, labels, training_data = prepared(PLANTS[plant][0], export(plant))
    held = training_data.split.holdout(rows, labels)
    for rolling in (True, False):
        folds = training_data.folds(Plan(Recency(), 0, 3, rolling))
        assert len(folds) == 3
        for fold in folds:
            train_rows, checked = training_data.training(fold, 0).train_rows, fold.validation
            before, after = train_rows[train_rows < checked[0]], train_rows[train_rows >= checked[0]]
            assert not (rolling and len(after))
            for earlier, later in pairwise(part for part in (before, checked, after, held) if len(part)):
                assert labels.known_at[earlier].max() < rows.time[later].min()
                assert not set(labels.unit[earlier]) & set(labels.unit[later])


@pytest.mark.parametrize("plant", PLANTS)
def test_the_simulator_keeps_its_own_limits_and_repeats(plant):
    kind = build_kind(PLANTS[plant][0])
    clean, drifted = (kind.simulate(Simulation(PLANTS[plant][1], seed=4, drift=drift)) for drift in (0, 1))
    assert_frame_equal(clean, kind.simulate(Simulation(PLANTS[plant][1], seed=4)))
    assert not clean.equals(drifted)
    for frame in (clean, drifted):
        assert screen(kind, stored_form(kind, frame), starter_limits(kind)).findings().empty
    assert not screen(kind, stored_form(kind, export(plant)), starter_limits(kind)).findings().empty
