"""Without a GPU, this shows only that training leaves no tensor behind on the processor."""

import contextlib
import sys

import pytest
import torch

from fitted import PLANTS, export
from softgauge.models import cnn_lstm, hardware, sctcn, training
from softgauge.testing.in_memory import prepared
from softgauge.tuning.folds import Recency, whole


class Reached(Exception):
    pass


@pytest.mark.parametrize(
    ("plant", "name"),
    [
        ("btp", "mlp"),
        ("btp", "dsted"),
        ("loading", "sctcn-lightgbm"),
        ("stockline", "ridge"),
        ("stockline", "cnn-lstm"),
    ],
)
def test_a_loss_and_its_slopes_are_computed_on_another_device(plant, name, monkeypatch):
    def stop(parameters, *_, **__):
        raise Reached({parameter.grad.device.type for parameter in parameters})

    monkeypatch.setitem(sys.modules, "triton", None)  # this device imports it, and it is noisy at exit
    for module in (hardware, training):
        monkeypatch.setattr(module, "device", lambda: torch.device("meta"))
    for module in (cnn_lstm, sctcn):
        monkeypatch.setattr(module, "half_precision", lambda *_: contextlib.nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", stop)
    training_data = prepared(PLANTS[plant][0], export(plant))[3]
    candidate = training_data.candidates[name]
    with pytest.raises(Reached, match=r"\{'meta'\}"):
        candidate.fit(
            training_data.training(whole(training_data.labels, training_data.split, Recency()), 0), candidate.defaults
        )
