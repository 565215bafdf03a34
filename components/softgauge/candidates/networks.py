"""Joins a trained torch network to the bundle. Only training imports this."""

from functools import cache, partial

import numpy as np
from torch import nn

from softgauge.candidates.attachments import Network
from softgauge.core.arrays import Floats
from softgauge.models.export import run, to_onnx


def attach(network: nn.Module, *examples: Floats) -> Network:
    return Network(cache(partial(to_onnx, network, *(values.copy() for values in examples))), partial(run, network))


def rmse(predicted: Floats, truth: Floats) -> float:
    squared = (predicted - truth) ** 2
    known = np.isfinite(truth)
    return float(np.sqrt(squared[known].mean())) if known.any() else float("nan")
