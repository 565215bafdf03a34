"""Trains ScTCN through its one-unit head, then LightGBM on the frozen features."""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor, nn

from softgauge.candidates.networks import attach, rmse
from softgauge.candidates.point_network import NetworkThenTrees, Vector, extract
from softgauge.candidates.tabular import grow_trees
from softgauge.core.arrays import Ints, sample
from softgauge.core.sensor import Params, Training, require_examples
from softgauge.core.stored import Scale
from softgauge.models.hardware import tensor
from softgauge.models.sctcn import Sctcn, SctcnConfig
from softgauge.models.training import Recipe, shuffled, train

UNKNOWN_SHARE = 0.1  # of training points shown without their class, so that the unknown class is learnt too
# The paper's Table 7. Without a bagging frequency, LightGBM ignores the fraction.
TREES = {"rounds": 500, "max_depth": 6, "bagging_fraction": 0.6, "bagging_freq": 1, "feature_fraction": 0.8}


def fit_sctcn(
    model: type[NetworkThenTrees],
    vector: Vector,
    training: Training,
    params: Params,
    architecture: Callable[[SctcnConfig], nn.Module] = Sctcn,
) -> NetworkThenTrees:
    rows, truth = training.rows, training.labels.values
    train_rows, validation = (
        asked[~vector.quality_flags(rows, asked)[0]] for asked in (training.train_rows, training.validation)
    )
    require_examples(train_rows)
    scale = Scale.standard(truth[train_rows])
    classes, readings, adjustments = vector.widths
    example, checked = vector(rows, train_rows[:2]), sample(validation, 500)

    random = np.random.default_rng(training.seed)

    def loss(network: nn.Module, batch: Ints) -> Tensor:
        points, weights = vector(rows, batch), tensor(training.weights[batch])
        if classes:
            points[random.random(len(batch)) < UNKNOWN_SHARE, :classes] = np.eye(classes)[-1]
        squared: Tensor = (network(tensor(points))[1] - tensor(scale(truth[batch])[:, 0])) ** 2
        return (squared * weights).sum() / weights.sum()

    def validation_rmse(network: nn.Module) -> float:
        _, scaled = extract(attach(network, example), vector, rows, checked)
        return rmse(scale.undo(scaled[:, None]), truth[checked])

    filters = tuple(params["width"] * factor for factor in (1, 1, 2, 2))
    config = SctcnConfig(classes + readings, adjustments, filters, kernel=params["kernel"], ratio=params["ratio"])
    recipe = Recipe(
        build=partial(architecture, config),
        epoch=partial(shuffled, train_rows, params["batch"]),
        loss=loss,
        validation_rmse=validation_rmse,
        updates=params["updates"],
        learning_rate=params["learning_rate"],
    )
    network = attach(train(recipe, training.seed, training.stopping("network")), example)
    features, settings = extract(network, vector, rows, train_rows)[0], TREES | {"learning_rate": params["tree_rate"]}
    (trees,) = grow_trees(training, features, truth[train_rows], training.weights[train_rows], settings).trees
    return model(vector=vector, network=network, trees=trees)
