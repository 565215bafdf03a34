"""The cheap candidates for any kind with tabular features: a ridge, and LightGBM on what the ridge leaves."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from softgauge.arrays import Floats, Ints, Mask
from softgauge.errors import Refused
from softgauge.models.ridge import fit_ridge
from softgauge.rows import Rows
from softgauge.sensor import Candidate, Choice, Estimate, Model, Params, Range, Training
from softgauge.stored import Numbers, Stored, Trees

TREE_SPACE: dict[str, Range | Choice] = {
    "num_leaves": Range(4, 64, 15, log=True),
    "learning_rate": Range(0.02, 0.2, 0.06, log=True),
    "min_data_in_leaf": Range(10, 200, 30, log=True),
    "feature_fraction": Range(0.1, 1.0, 0.5),
}
MOST_ROUNDS = 600
ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Design:
    matrix: Floats  # (asked, features)
    baseline: Floats  # (asked, outputs): the naive rule, which the model corrects. NaN: no estimate
    doubts: Mapping[str, Mask]
    flags: Floats | None = None


class Features(Stored):
    @abstractmethod
    def design(self, rows: Rows, asked: Ints) -> Design: ...

    @abstractmethod
    def penalties(self, params: Params) -> Floats:
        """The ridge penalty on each feature, or one for all."""


class Regression(Model):
    features: Features  # each kind narrows this
    coefficients: Numbers
    intercept: Numbers
    trees: tuple[Trees, ...] = ()

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        return Estimate.joined([self._predict(rows, part) for part in in_parts(asked, ROWS_AT_ONCE)])

    def _predict(self, rows: Rows, asked: Ints) -> Estimate:
        design = self.features.design(rows, asked)
        values = design.baseline + design.matrix @ self.coefficients + self.intercept
        for output, trees in enumerate(self.trees):
            values[:, output] += trees(design.matrix)
        return Estimate(values, design.doubts, design.flags)


def in_parts(asked: Ints, most: int) -> list[Ints]:
    """At least one part, so that no caller needs a case for an empty request."""
    return np.split(asked, range(most, len(asked), most))


def regression_candidates(
    model: type[Regression], features: Callable[[Training, Params], Features], space: Mapping[str, Range | Choice]
) -> list[Candidate]:
    def fit(training: Training, params: Params, boosted: bool) -> Regression:
        chosen = features(training, params)
        matrix, change, taught = _examples(chosen, training, training.taught)
        require_examples(taught)
        weights = training.weights[taught]
        coefficients, intercept = fit_ridge(matrix, change, weights, chosen.penalties(params))
        trees: tuple[Trees, ...] = ()
        if boosted:
            checked, checked_change, _ = _examples(chosen, training, training.validation)
            trees = grow_trees(
                training,
                (matrix, change - matrix @ coefficients - intercept, weights),
                (checked, checked_change - checked @ coefficients - intercept),
                {name: params[name] for name in TREE_SPACE} | {"max_bin": 63},
            )
        return model(features=chosen, coefficients=coefficients, intercept=intercept, trees=trees)

    return [
        Candidate("ridge", lambda training, params: fit(training, params, boosted=False), space),
        Candidate("lightgbm", lambda training, params: fit(training, params, boosted=True), {**space, **TREE_SPACE}),
    ]


def grow_trees(
    training: Training,
    taught: tuple[Floats, Floats, Floats],
    checked: tuple[Floats, Floats],
    params: Mapping[str, Any],
    stage: str = "trees",
    rounds: int = MOST_ROUNDS,
) -> tuple[Trees, ...]:
    """`taught` is features, targets and weights; `checked` is the validation rows' features and targets."""
    from softgauge.models.trees import Examples, fit_trees

    texts = fit_trees(Examples(*taught), Examples(*checked), params, rounds, training.seed, training.watch(stage))
    return tuple(map(Trees.from_text, texts))


def require_examples(taught: Ints) -> None:
    if len(taught) < 10:
        raise Refused(f"Only {len(taught)} training rows have a label and enough unbroken history.")


def _examples(features: Features, training: Training, asked: Ints) -> tuple[Floats, Floats, Ints]:
    design = features.design(training.rows, asked)
    change = training.labels.values[asked] - design.baseline
    sound = np.isfinite(change).all(axis=1)
    return design.matrix[sound], change[sound], asked[sound]
