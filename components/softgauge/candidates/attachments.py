"""Fitted trees and networks, each kept in a file of its own beside a bundle's JSON."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from softgauge.core.arrays import Floats
from softgauge.core.stored import Attachment


class Trees(Attachment):
    """A LightGBM ensemble in its text format."""

    suffix = ".lgbm.txt"

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(text.encode)

    @cached_property
    def _predict(self) -> Callable[[Floats], Floats]:
        from softgauge.models.trees import load_trees

        return load_trees(self._content().decode())

    def __call__(self, features: Floats) -> Floats:
        return self._predict(features) if len(features) else np.empty(0)


class Network(Attachment):
    """An ONNX graph. While a search runs, `original` stands in for it, since only the winner is exported."""

    suffix = ".onnx"

    def __init__(self, content: Callable[[], bytes], original: Callable[..., list[Floats]] | None = None) -> None:
        super().__init__(content)
        self._original = original

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1  # waking a second thread takes longer than running a small network
        return onnxruntime.InferenceSession(self._content(), options, providers=["CPUExecutionProvider"])

    def __call__(self, *inputs: Floats) -> list[Floats]:
        arrays = [np.ascontiguousarray(values, dtype=np.float32) for values in inputs]
        if self._original is not None:
            return self._original(*arrays)
        feed = {port.name: values for port, values in zip(self._session.get_inputs(), arrays, strict=True)}
        return list(self._session.run(None, feed))
