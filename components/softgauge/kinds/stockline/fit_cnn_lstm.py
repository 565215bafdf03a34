"""Trains CNN-LSTM on windows of one radar's sweeps."""

from functools import partial

import numpy as np
from torch import Tensor

from softgauge.arrays import Ints
from softgauge.kinds.networks import attach, rmse, thinned
from softgauge.kinds.regression import require_examples
from softgauge.kinds.stockline.radar import Radars, radar_numbers
from softgauge.kinds.stockline.sequence import EncoderDecoder, SweepInput
from softgauge.models.cnn_lstm import CnnLstm, CnnLstmConfig
from softgauge.models.export import run
from softgauge.models.training import Recipe, shuffled, tensor, train
from softgauge.sensor import Params, Training
from softgauge.stored import Scale

WINDOWS_PER_BATCH = 8  # the paper's 120 would be 8,640 sweeps an update: too few updates in a night's budget
CHECKED_WINDOWS = 25


def fit_cnn_lstm(radars: Radars, length: int, training: Training, params: Params) -> EncoderDecoder:
    rows, taught, flags = training.rows, training.taught, training.labels.flags
    assert flags is not None
    require_examples(taught)
    source = SweepInput(radars=radars, view=params["view"], length=length)
    depth = training.labels.values[:, 0]
    scale = Scale.standard(depth[taught, None])

    def loss(network: CnnLstm, ends: Ints) -> Tensor:
        windows, step = source.windows(rows, ends)
        weights = training.weights[windows] * (np.arange(length) <= step[:, None])
        predicted, logits = network(*map(tensor, source(rows, windows)))
        return network.loss(predicted, logits, tensor(scale(depth[windows])), tensor(flags[windows]), tensor(weights))

    def validation_rmse(network: CnnLstm) -> float:
        # Drawn, not evenly spaced: radars take turns, and an even stride could meet only one of them.
        ends = thinned(np.random.default_rng(0).permutation(training.validation), CHECKED_WINDOWS)
        windows, _ = source.windows(rows, ends)
        truth = np.where(np.isin(windows, training.validation), depth[windows], np.nan)
        return rmse(scale.undo(run(network, *source(rows, windows))[0]), truth)

    sweep, radar = source(rows, taught[:2])
    config = CnnLstmConfig(sweep.shape[1], radars.count, hidden=params["hidden"], dropout=params["dropout"])
    recipe = Recipe(
        build=partial(CnnLstm, config),
        epoch=partial(shuffled, taught, WINDOWS_PER_BATCH),
        loss=loss,
        validation_rmse=validation_rmse,
        updates=params["updates"],
        learning_rate=params["learning_rate"],
        weight_decay=params["weight_decay"],
    )
    network = train(recipe, training.seed, training.watch("network"))
    return EncoderDecoder(
        input=source,
        trained_radars=np.unique(radar_numbers(rows)[taught]).tolist(),
        depth_scale=scale,
        encoder=attach(network.encoder, sweep, radar),
        decoder=attach(network.decoder, np.zeros((2, length, config.features + config.radars))),
    )
