"""The checks. Each raises AssertionError, and none needs a test framework."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal

from softgauge.core.arrays import rmse_of
from softgauge.core.sensor import Range, Simulation
from softgauge.data.screening import screen
from softgauge.inference import storage
from softgauge.inference.bundle import Bundle
from softgauge.inference.predictor import Predictor
from softgauge.testing.case import NAIVE, Case
from softgauge.testing.in_memory import starter_limits, stored_form
from softgauge.tuning.fitting import Plan
from softgauge.tuning.folds import Recency
from softgauge.tuning.scheduler import Effort, tune
from softgauge.tuning.studies import StudyStorage
from softgauge.tuning.workers import Workers

LEAST_GAIN = 0.05  # in RMSE, over a constant


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[], None]

    def __call__(self) -> None:
        self.run()

    def __str__(self) -> str:
        return self.name


def checks(*cases: Case) -> list[Check]:
    """Every check of these cases. Nothing is fitted until one is called."""
    found = []
    for case in cases:
        for check in (no_label_reaches_into_the_next_part, a_seed_repeats_a_search, the_simulator_keeps_its_limits):
            if check is not the_simulator_keeps_its_limits or isinstance(case.rows, int):
                found.append(Check(f"{case.name}-{check.__name__}", partial(check, case)))
        for name in [*case.candidates, NAIVE]:
            found += [
                Check(f"{case.name}-{name}-{each.__name__}", partial(each, case, name))
                for each in (_OF_EVERY_MODEL if name == NAIVE else _OF_EVERY_CANDIDATE)
            ]
    return found


def beats_a_constant(case: Case, name: str) -> None:
    """On the holdout, and before any correction from late labels, which would make a constant follow them."""
    _, rows, labels, training_data = case.prepared
    held = training_data.split.holdout(rows, labels)
    predicted = case.trained(name).model.predict(rows, held).values
    both = np.isfinite(predicted - labels.values[held]).all(axis=1)
    _require(both.mean() > 0.9, f"{name} answers only {both.mean():.0%} of the holdout.")
    predicted, truth = predicted[both], labels.values[held][both]
    _require(np.ptp(predicted, axis=0).all(), f"{name} predicts a constant.")
    if training_data.candidates[name].costly and case.params.keys() & training_data.candidates[name].space:
        return  # a network whose training was cut short need not be good
    error, constant = rmse_of(truth - predicted), rmse_of(truth - np.nanmean(training_data.labels.values, axis=0))
    _require(
        error < (1 - LEAST_GAIN) * constant,
        f"{name} is no better than a constant: its RMSE is {error:.3g}, and the training mean's {constant:.3g}.",
    )


def later_rows_change_no_prediction(case: Case, name: str) -> None:
    predictor, frame = Predictor(case.trained(name)), case.export(seed=1).head(400)
    whole = predictor.predict(frame)
    _require(whole.filter(like="prediction").notna().mean().min() > 0.9, f"{name} answers too few rows.")
    just_after_a_blank = np.flatnonzero(frame.isna().any(axis=1))[:1] + 1
    for cut in (1, 47, *just_after_a_blank, 333):
        part = predictor.predict(frame.head(cut))
        _require(len(part) == cut, "A case must have one row for each prediction.")
        assert_frame_equal(part, whole.head(cut), rtol=1e-5, atol=case.tolerances.get(name, 1e-5))


def steps_give_the_answers_of_a_batch(case: Case, name: str) -> None:
    """This fails for a model that reads further back than the kind's `memory`."""
    predictor, frame = Predictor(case.trained(name)), case.export(seed=1).head(400)
    stepped = pd.concat([predictor.step(frame.iloc[:390]), predictor.step(frame.iloc[390:])], ignore_index=True)
    found, expected = (answers.filter(like="prediction") for answers in (stepped, predictor.predict(frame)))
    assert_frame_equal(found, expected, rtol=1e-5, atol=case.tolerances.get(name, 1e-5))


def holdout_rows_change_no_fitted_value(case: Case, name: str) -> None:
    first, again = _files(case.trained(name)), _files(case.trained(name, case.with_another_holdout))
    _require(first == again, f"{name} learnt from the holdout, or its fit does not repeat with the same seed.")


def a_stored_model_predicts_as_the_trained_one(case: Case, name: str) -> None:
    bundle, frame = case.trained(name), case.export(seed=2).head(500)
    with TemporaryDirectory() as parent:
        storage.save(bundle, folder := Path(parent) / "bundle", stored_form(case.kind, case.export()).tail(60))
        others = {file.suffix for file in folder.iterdir()} - {".json", ".npy", ".onnx", ".txt", ".parquet"}
        _require(not others, f"A bundle holds data only, and this one has files of the types {others}.")
        stored = storage.load(folder).predict(frame)
    assert_frame_equal(stored, Predictor(bundle).predict(frame), atol=max(case.tolerances.get(name, 0), 1e-4))


def order_and_extra_columns_change_nothing(case: Case, name: str) -> None:
    predictor, frame = Predictor(case.trained(name)), case.export(seed=3).head(150)
    shuffled = frame.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0).copy().assign(extra=np.nan)
    assert_frame_equal(predictor.predict(shuffled), answers := predictor.predict(frame))
    _require(predictor.predict(frame.head(0)).columns.equals(answers.columns), "No rows give other columns.")


def a_seed_repeats_a_search(case: Case) -> None:
    """Of two cheap candidates, the case's own first. A search would train a costly one at its full length."""
    training_data = case.training_data
    offered = dict.fromkeys([*case.candidates, *training_data.candidates])
    if not (names := [name for name in offered if not training_data.candidates[name].costly][:2]):
        return

    def search(seed: int) -> tuple[Any, list[dict[str, Any]]]:
        with TemporaryDirectory() as folder:
            studies, here = StudyStorage.in_folder(Path(folder), "search"), Workers.here(training_data)
            winner, trials = tune(names, training_data, Effort(math.inf, 6), seed, studies, here)
        return winner, [trial.model_dump(exclude={"seconds", "elapsed"}) for trial in trials]

    first = search(7)
    _require(first == search(7), "Two searches with one seed differ: take all randomness from `training.seed`.")
    searched = [dimension for name in names for dimension in training_data.candidates[name].space.values()]
    if any(isinstance(each, Range) and isinstance(each.default, float) for each in searched):
        _require(first[1] != search(8)[1], "Another seed gives the same trials.")


def no_label_reaches_into_the_next_part(case: Case) -> None:
    _, rows, labels, training_data = case.prepared
    held = training_data.split.holdout(rows, labels)
    for rolling in (True, False):
        folds = training_data.folds(Plan(Recency(), 0, 3, rolling))
        _require(len(folds) == 3, "There are too few labels for three folds.")
        for fold in folds:
            train_rows, checked = training_data.training(fold, 0).train_rows, fold.validation
            before, after = train_rows[train_rows < checked[0]], train_rows[train_rows >= checked[0]]
            _require(not (rolling and len(after)), "A rolling fold trains on later rows.")
            for earlier, later in pairwise(part for part in (before, checked, after, held) if len(part)):
                _require(labels.known_at[earlier].max() < rows.time[later].min(), "A label draws on the next part.")
                _require(not set(labels.unit[earlier]) & set(labels.unit[later]), "A unit lies in two parts.")


def the_simulator_keeps_its_limits(case: Case) -> None:
    """It also repeats with a seed, and its `drift` and `faults` have an effect."""
    kind, count = case.kind, len(case.export())

    def is_clean(frame: pd.DataFrame) -> bool:
        return screen(kind, stored_form(kind, frame), starter_limits(kind)).findings().empty

    clean, drifted = (kind.simulate(Simulation(count, seed=4, drift=drift)) for drift in (0, 1))
    assert_frame_equal(clean, kind.simulate(Simulation(count, seed=4)))
    _require(not clean.equals(drifted), "The simulator ignores `drift`.")
    _require(is_clean(clean) and is_clean(drifted), "Simulated rows break the starter rules.")
    _require(not is_clean(case.export()), "The simulator ignores `faults`, or screening finds none of them.")


def _files(bundle: Bundle) -> dict[str, bytes]:
    with TemporaryDirectory() as parent:
        bundle.write(folder := Path(parent) / "bundle")
        return {file.name: file.read_bytes() for file in folder.iterdir()}


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


_OF_EVERY_MODEL = (
    later_rows_change_no_prediction,
    steps_give_the_answers_of_a_batch,
    holdout_rows_change_no_fitted_value,
    a_stored_model_predicts_as_the_trained_one,
)
_OF_EVERY_CANDIDATE = (beats_a_constant, *_OF_EVERY_MODEL, order_and_extra_columns_change_nothing)
