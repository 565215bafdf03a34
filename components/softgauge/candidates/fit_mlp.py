"""Trains the gated perceptrons on a matrix, to regress or to classify."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from softgauge.candidates.networks import attach
from softgauge.candidates.regression import NetworkRefiner, softened
from softgauge.core.arrays import Floats, Ints
from softgauge.core.early_stopping import EarlyStopping
from softgauge.core.sensor import Params
from softgauge.core.stored import Scale
from softgauge.models.hardware import tensor
from softgauge.models.mlp import Mlp, MlpConfig
from softgauge.models.training import Recipe, train

BATCH = 64  # for each member
USUAL_UPDATES, USUAL_ROWS = 350, 1500


def fit_mlp(
    inputs: Floats,
    targets: Floats,
    weights: Floats,
    groups: Ints,
    params: Params,
    seed: int,
    stopping: EarlyStopping,
    classify: bool = False,
) -> NetworkRefiner:
    """With `classify`, the network's output is a logit."""
    scale = Scale.standard(inputs)
    unit = 1.0 if classify else float(np.sqrt(np.mean(targets**2))) or 1.0
    given, wanted, weighed = map(tensor, (softened(scale, inputs), targets / unit, weights[:, None] / weights.mean()))
    config = MlpConfig(groups.tolist(), targets.shape[1], params["hidden"], params["dropout"])
    misfit = functional.binary_cross_entropy_with_logits if classify else functional.huber_loss
    # More rows need more updates and less regularisation, each by about the square root of their number.
    plenty = max(len(inputs) / USUAL_ROWS, 1.0) ** 0.5

    def loss(network: Mlp, batch: Ints) -> Tensor:
        drawn = torch.from_numpy(batch).to(given.device)
        losses: Tensor = misfit(network.each(given[drawn]), wanted[drawn], reduction="none") * weighed[drawn]
        return losses.mean() + float(params["closing"] / plenty) * network.openness()

    recipe = Recipe(
        build=partial(Mlp, config),
        epoch=lambda random: list(random.integers(len(inputs), size=(100, config.members, BATCH))),
        loss=loss,
        updates=int(USUAL_UPDATES * plenty * params["length"]),
        learning_rate=1e-2,
        weight_decay=params["weight_decay"] / plenty,
        decoupled=True,
    )
    return NetworkRefiner(scale=scale, network=attach(train(recipe, seed, stopping), inputs[:2]), unit=unit)
