"""A torch network as a function on arrays, and as an ONNX graph that computes the same."""

import io

import torch
from torch import nn

from softgauge.core.arrays import Floats
from softgauge.core.host import ignoring_warnings
from softgauge.models.hardware import tensor


def run(network: nn.Module, *inputs: Floats) -> list[Floats]:
    place = next(network.parameters()).device
    with torch.inference_mode():
        outputs = network(*(tensor(values, place) for values in inputs))
    return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else (outputs,))]


def to_onnx(network: nn.Module, *examples: Floats) -> bytes:
    """Every input's first axis stays free. The network is on the processor."""
    names = [f"input_{number}" for number in range(len(examples))]
    graph = io.BytesIO()
    with ignoring_warnings():
        # The tracing exporter is ten times faster on unrolled cells, and warns of itself on every call.
        # A bundle's reference predictions, made by the original, prove each export.
        torch.onnx.export(
            network.eval(),
            tuple(tensor(values, torch.device("cpu")) for values in examples),
            graph,  # type: ignore[arg-type]
            input_names=names,
            dynamic_axes={name: {0: "batch"} for name in names},
            opset_version=18,
            dynamo=False,
        )
    return graph.getvalue()
