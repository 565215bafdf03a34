"""Trains ScTCN through its one-unit head, then LightGBM on the frozen features."""

from functools import partial

import torch
from torch import Tensor

from softgauge.arrays import Ints
from softgauge.kinds.networks import attach, rmse, thinned
from softgauge.kinds.point_network import NetworkThenTrees, Vector, extract
from softgauge.kinds.regression import grow_trees, require_examples
from softgauge.models.sctcn import Sctcn, SctcnConfig
from softgauge.models.training import Recipe, shuffled, tensor, train
from softgauge.sensor import Params, Training
from softgauge.stored import Scale

UNKNOWN_SHARE = 0.1  # of training points shown without their class, so that the unknown class is learnt too
# The paper's Table 7. Without a bagging frequency, LightGBM ignores the fraction.
TREES = {"max_depth": 6, "bagging_fraction": 0.6, "bagging_freq": 1, "feature_fraction": 0.8}


def fit_sctcn(model: type[NetworkThenTrees], vector: Vector, training: Training, params: Params) -> NetworkThenTrees:
    rows, truth = training.rows, training.labels.values
    taught, validation = (asked[~vector.doubts(rows, asked)[0]] for asked in (training.taught, training.validation))
    require_examples(taught)
    scale = Scale.standard(truth[taught])
    classes, readings, adjustments = vector.widths
    example, checked = vector(rows, taught[:2]), thinned(validation, 500)

    def loss(network: Sctcn, batch: Ints) -> Tensor:
        points, weights = tensor(vector(rows, batch)), tensor(training.weights[batch])
        if classes:
            points[torch.rand(len(batch)) < UNKNOWN_SHARE, :classes] = torch.eye(classes)[-1]
        squared: Tensor = (network(points)[1] - tensor(scale(truth[batch])[:, 0])) ** 2
        return (squared * weights).sum() / weights.sum()

    def validation_rmse(network: Sctcn) -> float:
        _, scaled = extract(attach(network, example), vector, rows, checked)
        return rmse(scale.undo(scaled[:, None]), truth[checked])

    filters = tuple(params["width"] * factor for factor in (1, 1, 2, 2))
    config = SctcnConfig(classes + readings, adjustments, filters, kernel=params["kernel"], ratio=params["ratio"])
    recipe = Recipe(
        build=partial(Sctcn, config),
        epoch=partial(shuffled, taught, 64),
        loss=loss,
        validation_rmse=validation_rmse,
        updates=params["updates"],
        learning_rate=params["learning_rate"],
    )
    network = attach(train(recipe, training.seed, training.watch("network")), example)
    (trees,) = grow_trees(
        training,
        (extract(network, vector, rows, taught)[0], truth[taught], training.weights[taught]),
        (extract(network, vector, rows, validation)[0], truth[validation]),
        TREES | {"learning_rate": params["tree_rate"]},
        rounds=500,
    )
    return model(vector=vector, network=network, trees=trees)
