"""Fits the ridge, and each other learner on the ridge's residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from softgauge.candidates.attachments import Trees
from softgauge.candidates.regression import ROWS_AT_ONCE, KernelRefiner, Refiner, Regression, TreeRefiner, softened
from softgauge.core.arrays import Floats, Ints, in_parts, sample
from softgauge.core.sensor import Candidate, Choice, Params, Range, Space, Training, require_examples
from softgauge.core.stored import Scale
from softgauge.features.vectors import Features
from softgauge.models.kernel import fit_kernel
from softgauge.models.ridge import fit_reweighted_ridge, huber_weights

RIDGE_SPACE: Space = {"robust": Choice((True, False)), "focus": Choice((1.0, 0.0, 2.0))}
KERNEL_SPACE: Space = {
    "reach_of_kernel": Range(0.3, 4.0, 1.5, log=True),
    "smoothing": Range(3e-3, 3.0, 0.1, log=True),
    "selectivity": Range(0.2, 1.3, 0.7),
}
TREE_SPACE: Space = {
    "rounds": Range(60, 500, 120, log=True),
    "num_leaves": Range(4, 48, 8, log=True),
    "learning_rate": Range(0.02, 0.15, 0.05, log=True),
    "min_data_in_leaf": Range(10, 100, 20, log=True),
    "feature_fraction": Range(0.15, 0.8, 0.3),
    "extra_trees": Choice((True, False)),
}
MLP_SPACE: Space = {
    "on_ridge": Choice((False, True)),
    "length": Range(0.5, 4.0, 1.0, log=True),  # times the usual number of updates for this many rows
    "hidden": Choice((32, 64)),
    "closing": Range(3e-3, 0.3, 0.05, log=True),  # the L1 penalty on its gates
    "dropout": Choice((0.1, 0.0)),
    "weight_decay": Range(0.03, 1.0, 0.3, log=True),
}
MOST_CELLS = 10_000_000  # of a design matrix; beyond it, rows are sampled
MOST_KERNEL_ROWS = 12_000
FAINTEST = 0.05  # of the most relevant input: a kernel drops those below


@dataclass(frozen=True)
class Residuals:
    """The ridge's residuals on the training rows."""

    inputs: Floats
    targets: Floats
    weights: Floats
    groups: Ints  # of the inputs
    relevance: Floats  # of each input's group, as its share of the ridge's prediction
    nearness: Floats


Refine = Callable[[Residuals, Training, Params], Refiner]
Describe = Callable[[Training, Params], Features]


def tabular_candidates(model: type[Regression], features: Describe, space: Space) -> list[Candidate]:
    """`features` may read only the parameters in `space`."""
    base = {**space, **RIDGE_SPACE}

    def fit(refine: Refine | None, training: Training, params: Params) -> Regression:
        chosen = features(training, params)
        matrix, compact, change, weights = _examples(chosen, training, compact=refine is not None)
        groups, penalties = chosen.groups(), chosen.penalties(params)
        coefficients: Floats = np.zeros((matrix.shape[1], change.shape[1]))
        intercept: Floats = np.zeros(change.shape[1])
        if params.get("on_ridge", True):
            coefficients, intercept = fit_reweighted_ridge(
                matrix, change, weights, penalties, groups, params["robust"], params["focus"]
            )
        refiner = None
        if refine is not None:
            linear, own, outputs = matrix @ coefficients + intercept, chosen.groups(compact=True), change.shape[1]
            parts = [(matrix[:, groups == group] @ coefficients[groups == group]) for group in range(groups.max() + 1)]
            relevance = np.array([part.std(axis=0).mean() for part in parts])
            residuals = Residuals(
                inputs=np.hstack([compact, linear]),
                targets=change - linear,
                weights=weights,
                groups=np.r_[own, np.full(outputs, own.max() + 1)],
                relevance=np.r_[relevance[own] / (relevance.max() or 1.0), np.ones(outputs)],
                nearness=np.r_[chosen.nearness() * np.ones(len(own)), np.ones(outputs)],
            )
            refiner = refine(residuals, training, params)
        return model(features=chosen, coefficients=coefficients, intercept=intercept, refiner=refiner)

    learners = {"kernel": (_kernel, KERNEL_SPACE), "mlp": (_mlp, MLP_SPACE), "lightgbm": (_trees, TREE_SPACE)}
    return [
        Candidate("ridge", partial(fit, None), base, model=model),
        *(
            Candidate(name, partial(fit, refine), {**base, **own}, "ridge", model=model)
            for name, (refine, own) in learners.items()
        ),
    ]


def grow_trees(training: Training, inputs: Floats, targets: Floats, weights: Floats, params: Params) -> TreeRefiner:
    from softgauge.models.trees import fit_trees

    texts = fit_trees(inputs, targets, weights, params, training.seed, training.stopping("trees"))
    return TreeRefiner(trees=tuple(map(Trees.from_text, texts)))


def _examples(features: Features, training: Training, compact: bool) -> tuple[Floats, Floats, Floats, Floats]:
    """The full and compact matrices, the change to learn, and the weights."""
    train_rows = sample(training.train_rows, MOST_CELLS // len(features.groups()))
    designs = [features.lesson(training.rows, part, compact) for part in in_parts(train_rows, ROWS_AT_ONCE)]
    change = training.labels.values[train_rows] - np.concatenate([design.baseline for design in designs])
    sound = np.isfinite(change).all(axis=1)
    require_examples(train_rows[sound])
    matrix = fewer = np.concatenate([design.matrix for design in designs])[sound]
    if designs[0].compact is not None:
        fewer = np.concatenate([design.compact for design in designs if design.compact is not None])[sound]
    return matrix, fewer, change[sound], training.weights[train_rows][sound]


def _kernel(left: Residuals, training: Training, params: Params) -> Refiner:
    scale, used = Scale.standard(left.inputs), sample(np.arange(len(left.inputs)), MOST_KERNEL_ROWS)
    stretch = left.relevance ** params["selectivity"] * left.nearness
    stretch = np.where(stretch < FAINTEST, 0.0, stretch)
    stretch /= np.linalg.norm(stretch) * params["reach_of_kernel"]
    points = (softened(scale, left.inputs[used]) * stretch)[:, stretch > 0]
    weights = left.weights * (np.sqrt(huber_weights(left.targets)) if params["robust"] else 1.0)
    centres, coefficients = fit_kernel(points, left.targets[used], weights[used], params["smoothing"], training.seed)
    return KernelRefiner(scale=scale, stretch=stretch, centres=centres, coefficients=coefficients)


def _trees(left: Residuals, training: Training, params: Params) -> Refiner:
    settings = {name: params[name] for name in TREE_SPACE} | {"max_bin": 63}
    return grow_trees(training, left.inputs, left.targets, left.weights, settings)


def _mlp(left: Residuals, training: Training, params: Params) -> Refiner:
    from softgauge.candidates.fit_mlp import fit_mlp

    return fit_mlp(
        left.inputs, left.targets, left.weights, left.groups, params, training.seed, training.stopping("mlp")
    )
