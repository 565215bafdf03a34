"""Trains CNN-LSTM on windows of one radar's sweeps."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from softgauge.candidates.networks import attach, rmse
from softgauge.core.arrays import Ints, sample
from softgauge.core.sensor import Params, Training, require_examples
from softgauge.core.stored import Scale
from softgauge.kinds.stockline.radar import Radars, radar_numbers
from softgauge.kinds.stockline.sequence import EncoderDecoder, SweepInput
from softgauge.models.cnn_lstm import CnnLstm, CnnLstmConfig
from softgauge.models.hardware import tensor
from softgauge.models.training import Recipe, shuffled, train

# The paper's 120 windows would be 8,640 sweeps an update: too few updates in a night's budget.
WINDOWS_PER_BATCH = 8
CHECKED_WINDOWS = 25
PAPER_LENGTH = 72


def fit_cnn_lstm(
    radars: Radars,
    length: int,
    training: Training,
    params: Params,
    architecture: Callable[[CnnLstmConfig], CnnLstm] = CnnLstm,
) -> EncoderDecoder:
    rows, train_rows, flags = training.rows, training.train_rows, training.labels.flags
    assert flags is not None
    require_examples(train_rows)
    source = SweepInput(radars=radars, view=params["view"], length=length)
    depth = training.labels.values[:, 0]
    scale = Scale.standard(depth[train_rows, None])

    shorter = max(PAPER_LENGTH // length, 1)  # shorter windows get larger batches
    # Pairs of windows that share three quarters of their sweeps, each of which is encoded once.
    shifts = np.unique([0, length // 4 * params["overlap"]])
    checked = sample(training.validation, CHECKED_WINDOWS * shorter)

    def through(network: CnnLstm, windows: Ints) -> tuple[Tensor, Tensor]:
        needed, where = np.unique(windows, return_inverse=True)
        sweeps, radar = map(tensor, source(rows, needed))
        outputs: tuple[Tensor, Tensor] = network(
            sweeps, radar, torch.from_numpy(where.reshape(windows.shape)).to(sweeps.device)
        )
        return outputs

    def loss(network: CnnLstm, ends: Ints) -> Tensor:
        windows, step = source.windows(rows, rows.history.back(ends, shifts).ravel())
        weights = training.weights[windows] * (np.arange(length) <= step[:, None])
        return network.loss(*through(network, windows), *map(tensor, (scale(depth[windows]), flags[windows], weights)))

    @torch.no_grad()
    def validation_rmse(network: CnnLstm) -> float:
        windows, _ = source.windows(rows, checked)
        truth = np.where(np.isin(windows, training.validation), depth[windows], np.nan)
        return rmse(scale.undo(through(network, windows)[0].cpu().numpy()), truth)

    sweep, radar = source(rows, train_rows[:2])
    config = CnnLstmConfig(sweep.shape[1], radars.count, hidden=params["hidden"], dropout=params["dropout"])
    recipe = Recipe(
        build=partial(architecture, config),
        epoch=partial(shuffled, train_rows, WINDOWS_PER_BATCH * shorter // len(shifts)),
        loss=loss,
        validation_rmse=validation_rmse,
        updates=params["updates"],
        learning_rate=params["learning_rate"],
        weight_decay=params["weight_decay"],
    )
    network = train(recipe, training.seed, training.stopping("network"))
    return EncoderDecoder(
        input=source,
        trained_radars=np.unique(radar_numbers(rows)[train_rows]).tolist(),
        depth_scale=scale,
        encoder=attach(network.encoder, sweep, radar),
        decoder=attach(network.decoder, np.zeros((2, length, config.features + config.radars))),
    )
