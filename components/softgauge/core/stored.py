"""Fitted values as plain data: JSON, with ONNX graphs, LightGBM text and arrays in files beside it. Never a pickle."""

import hashlib
import io
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, PlainSerializer, PlainValidator
from pydantic_core import CoreSchema, core_schema

from softgauge.core.arrays import Floats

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


class Array(Attachment):
    """Too many numbers for JSON."""

    suffix = ".npy"

    @classmethod
    def of(cls, values: Floats) -> Self:
        np.save(file := io.BytesIO(), values)
        return cls(file.getvalue)

    @cached_property
    def values(self) -> Floats:
        return np.asarray(np.load(io.BytesIO(self._content()), allow_pickle=False))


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

    @classmethod
    def robust(cls, values: Floats) -> Self:
        """By the middle 90 %, unless a column seldom moves. Blanks are passed over."""
        low, middle, high = np.nanquantile(values, [0.05, 0.5, 0.95], axis=0)
        spread, deviation = (high - low) / 3.29, np.nanstd(values, axis=0)
        return cls._of(middle, np.where(spread > 0.3 * deviation, spread, deviation))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.offset) / self.unit

    def undo(self, scaled: Floats) -> Floats:
        return scaled * self.unit + self.offset
