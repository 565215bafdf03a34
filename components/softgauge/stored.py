"""Fitted values as plain data: JSON, with ONNX graphs and LightGBM text in files beside it. Never a pickle."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, PlainSerializer, PlainValidator
from pydantic_core import CoreSchema, core_schema

from softgauge.arrays import Floats

Numbers = Annotated[
    Floats,
    PlainValidator(lambda values: np.asarray(values, dtype=np.float64)),
    PlainSerializer(lambda values: values.tolist()),
]


class Stored(BaseModel):
    """Dump and validate with `context={"folder": path}`, the home of its attachments."""

    model_config = ConfigDict(extra="forbid", frozen=True, ser_json_inf_nan="constants")


class Attachment:
    """A field that is kept in a file of its own. The JSON holds the file's name."""

    suffix: ClassVar[str]

    def __init__(self, content: Callable[[], bytes]) -> None:
        self._content = content

    @classmethod
    def _read(cls, value: Any, info: core_schema.ValidationInfo) -> Self:
        if isinstance(value, cls):
            return value
        assert info.context is not None
        content = (Path(info.context["folder"]) / Path(value).name).read_bytes()
        return cls(lambda: content)

    def _write(self, info: core_schema.SerializationInfo) -> str:
        assert info.context is not None
        folder = Path(info.context["folder"])
        content = self._content()
        file = folder / f"{hashlib.sha256(content).hexdigest()[:16]}{self.suffix}"  # so a blend's members share parts
        file.write_bytes(content)
        return file.name

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        write = core_schema.plain_serializer_function_ser_schema(cls._write, info_arg=True)
        return core_schema.with_info_plain_validator_function(cls._read, serialization=write)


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
        options.intra_op_num_threads = 1  # waking another takes longer than a small network does
        return onnxruntime.InferenceSession(self._content(), options, providers=["CPUExecutionProvider"])

    def __call__(self, *inputs: Floats) -> list[Floats]:
        arrays = [np.ascontiguousarray(values, dtype=np.float32) for values in inputs]
        if self._original is not None:
            return self._original(*arrays)
        feed = {port.name: values for port, values in zip(self._session.get_inputs(), arrays, strict=True)}
        return list(self._session.run(None, feed))


class Scale(Stored):
    """(x − offset) / unit for each column. A constant column is left unscaled."""

    offset: Numbers
    unit: Numbers

    @classmethod
    def _of(cls, offset: Floats, unit: Floats) -> Self:
        return cls(offset=offset, unit=np.where(unit > 1e-9 * np.maximum(np.abs(offset), 1e-3), unit, 1.0))

    @classmethod
    def min_max(cls, values: Floats) -> Self:
        return cls._of(values.min(axis=0), np.ptp(values, axis=0))

    @classmethod
    def max_abs(cls, values: Floats) -> Self:
        return cls._of(np.zeros(values.shape[1:]), np.abs(values).max(axis=0))

    @classmethod
    def standard(cls, values: Floats) -> Self:
        return cls._of(values.mean(axis=0), values.std(axis=0))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.offset) / self.unit

    def undo(self, scaled: Floats) -> Floats:
        return scaled * self.unit + self.offset
