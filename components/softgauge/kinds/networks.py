"""Joins a trained torch network to the bundle. Only training imports this."""

from functools import partial

import numpy as np
from torch import nn

from softgauge.arrays import Floats, Ints
from softgauge.models.export import run, to_onnx
from softgauge.stored import Network


def attach(network: nn.Module, *examples: Floats) -> Network:
    return Network(partial(to_onnx, network, *examples), original=partial(run, network))


def thinned(asked: Ints, most: int) -> Ints:
    """An even sample, which keeps the checks during training cheaper than the training."""
    return asked[:: max(-(-len(asked) // most), 1)]


def rmse(predicted: Floats, truth: Floats) -> float:
    squared = (predicted - truth) ** 2
    known = np.isfinite(truth)
    return float(np.sqrt(squared[known].mean())) if known.any() else float("nan")
