"""Trains DSTED on a forecast's series."""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor, nn

from softgauge.candidates.networks import attach, rmse
from softgauge.candidates.windowed import WindowedNetwork
from softgauge.core.arrays import Ints, sample
from softgauge.core.sensor import Params, Training, require_examples
from softgauge.core.stored import Scale
from softgauge.features.series import Series
from softgauge.models.dsted import Dsted, DstedConfig, forecast_loss
from softgauge.models.hardware import tensor
from softgauge.models.training import Recipe, shuffled, train


def fit_dsted(
    series: Series,
    length: int,
    training: Training,
    params: Params,
    architecture: Callable[[DstedConfig], nn.Module] = Dsted,
) -> WindowedNetwork:
    rows, truth = training.rows, training.labels.values
    values, history = series.read(rows)
    ready = history.position + 1 >= series.fewest_rows
    train_rows = training.train_rows[ready[training.train_rows]]
    require_examples(train_rows)
    checked = sample(training.validation[ready[training.validation]], 1000)
    scale = Scale.min_max(np.column_stack([truth[train_rows, 0], values[train_rows, 1:]]))
    future = (truth - scale.offset[0]) / scale.unit[0]
    # Changes are a small part of the min-max range. In their own unit, weight decay means the same at any plant.
    typical_change = float(np.mean((future[train_rows] - scale(values[train_rows])[:, :1]) ** 2)) or 1.0

    def loss(network: nn.Module, batch: Ints) -> Tensor:
        window, target = tensor(scale(series.windows(rows, batch, length)[0])), tensor(future[batch])
        forecast = network(window, target if params["teacher_forcing"] else None)
        return forecast_loss(forecast, target, tensor(training.weights[batch])) / typical_change

    def stored(network: nn.Module) -> WindowedNetwork:
        example = np.zeros((2, length, len(series.names)))
        return WindowedNetwork(series=series, length=length, scale=scale, network=attach(network, example))

    config = DstedConfig(len(series.names), truth.shape[1], params["hidden"], params["dropout"], params["denoise"])
    recipe = Recipe(
        build=partial(architecture, config),
        epoch=partial(shuffled, train_rows, params["batch"]),
        loss=loss,
        validation_rmse=lambda network: rmse(stored(network).predict(rows, checked).values, truth[checked]),
        updates=params["updates"],
        learning_rate=params["learning_rate"],
        weight_decay=params["weight_decay"],
    )
    return stored(train(recipe, training.seed, training.stopping("network")))
