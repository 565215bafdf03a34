"""Trains ScTCN through its one-unit head, then LightGBM on the frozen features."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from softgauge.arrays import Ints
from softgauge.kinds.loading.deviations import LOADING
from softgauge.kinds.loading.inputs import NetworkThenTrees, PointVector, Trucks, extract, readings
from softgauge.kinds.networks import attach, rmse, thinned
from softgauge.kinds.regression import grow_trees, require_examples
from softgauge.models.sctcn import Sctcn, SctcnConfig
from softgauge.models.training import Recipe, shuffled, tensor, train
from softgauge.sensor import Params, Training
from softgauge.stored import Scale

MOST_TRUCKS = 16  # each one lengthens the vector that every layer convolves
UNKNOWN_SHARE = 0.1  # of training points shown without their truck, so that the unknown class is learnt too
# The paper's Table 7. Without a bagging frequency, LightGBM ignores the fraction.
TREES = {"max_depth": 6, "bagging_fraction": 0.6, "bagging_freq": 1, "feature_fraction": 0.8}


def fit_sctcn(training: Training, params: Params) -> NetworkThenTrees:
    rows, mass, taught = training.rows, training.labels.values, training.taught
    require_examples(taught)
    loading, adjusting = np.hsplit(readings(rows)[taught], [len(LOADING)])
    trucks = Trucks.of(training, MOST_TRUCKS)
    vector = PointVector(trucks=trucks, loading=Scale.min_max(loading), adjusting=Scale.max_abs(adjusting))
    mass_scale = Scale.standard(mass[taught])
    classes = len(trucks.known) + 1
    example, checked = vector(rows, taught[:2]), thinned(training.validation, 500)

    def loss(network: Sctcn, batch: Ints) -> Tensor:
        points, weights = tensor(vector(rows, batch)), tensor(training.weights[batch])
        points[torch.rand(len(batch)) < UNKNOWN_SHARE, :classes] = torch.eye(classes)[-1]
        squared: Tensor = (network(points)[1] - tensor(mass_scale(mass[batch])[:, 0])) ** 2
        return (squared * weights).sum() / weights.sum()

    def validation_rmse(network: Sctcn) -> float:
        _, scaled = extract(attach(network, example), vector, rows, checked)
        return rmse(mass_scale.undo(scaled[:, None]), mass[checked])

    filters = tuple(params["width"] * factor for factor in (1, 1, 2, 2))
    config = SctcnConfig(classes + len(LOADING), filters=filters, kernel=params["kernel"], ratio=params["ratio"])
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
        (extract(network, vector, rows, taught)[0], mass[taught], training.weights[taught]),
        (extract(network, vector, rows, training.validation)[0], mass[training.validation]),
        TREES | {"learning_rate": params["tree_rate"]},
        rounds=500,
    )
    return NetworkThenTrees(vector=vector, network=network, trees=trees)
