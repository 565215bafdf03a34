"""Predictions for some rows, and their two written forms."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from softgauge.core.arrays import Ints, Texts, any_of
from softgauge.inference.bundle import Bundle
from softgauge.io.readers.times import utc_times

FEW_ROWS = 16
_TEXT = pd.StringDtype(na_value=np.nan)


@dataclass
class Answers:
    time: Ints
    keys: Mapping[str, np.ndarray]
    suffixes: list[str]
    values: np.ndarray  # NaN: no estimate
    halves: np.ndarray
    reasons: Texts
    extras: Mapping[str, np.ndarray]
    version: int | None

    @classmethod
    def blank(
        cls, bundle: Bundle, time: Ints, keys: Mapping[str, np.ndarray], reasons: Texts, version: int | None
    ) -> Answers:
        none = np.full((len(time), len(bundle.kind.output_suffixes)), np.nan)
        extras = dict.fromkeys(bundle.extra_columns, none[:, 0])
        return cls(time, keys, bundle.kind.output_suffixes, none, none, reasons, extras, version)

    @property
    def status(self) -> list[str]:
        unanswered = np.isnan(self.values[:, 0]).tolist()
        return [
            "no_estimate" if none else "degraded" if why else "ok"
            for none, why in zip(unanswered, self.reasons.tolist(), strict=True)
        ]

    def _numbers(self) -> tuple[list[str], np.ndarray]:
        names = [name + suffix for name in ("prediction", "lower", "upper") for suffix in self.suffixes]
        values, halves = self.values.T, self.halves.T
        return names, np.concatenate([values, values - halves, values + halves])

    def frame(self) -> pd.DataFrame:
        """From ready blocks: the usual constructor inspects every column, and takes longer than the model."""
        (names, numbers), count = self._numbers(), len(self.time)
        versions = pd.arrays.IntegerArray(np.full(count, self.version or 0), np.full(count, self.version is None))
        before = {"time": utc_times(self.time), **self.keys}
        after = {"status": self.status, "model_version": versions, **self.extras, "reason": self.reasons}
        header = _header((*before, *names, *after))
        places, columns = np.arange(len(header)), (before | after).values()
        own = [*range(len(before)), *range(len(before) + len(names), len(header))]
        blocks = [(_block(column), places[at : at + 1]) for at, column in zip(own, columns, strict=True)]
        blocks.append((numbers, places[len(before) :][: len(names)]))
        frame: pd.DataFrame = create_dataframe_from_blocks(blocks, pd.RangeIndex(count), header.view())
        return frame

    def records(self) -> list[dict[str, Any]]:
        """For JSON: ISO times, and None for no number."""
        names, numbers = self._numbers()
        times, fractions = self.time.view("M8[ns]").astype("M8[us]").tolist(), any_of(self.time % 10**9)
        columns: dict[str, Any] = {
            "time": [time.isoformat(timespec="microseconds" if fractions else "seconds") + "Z" for time in times],
            **{name: values.tolist() for name, values in self.keys.items()},
            **dict(zip(names, _without_nan(numbers), strict=True)),
            "status": self.status,
            "model_version": [self.version] * len(times),
            **{name: _without_nan(values) for name, values in self.extras.items()},
            "reason": self.reasons.tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass(frozen=True)
class SetAside:
    """Rows that could not be read as rows of the sensor, and so have no name. The reasons say which they were."""

    answers: Answers

    def frame(self) -> pd.DataFrame:
        frame = self.answers.frame()
        return frame.assign(**{name: frame[name].mask(frame[name].notna()) for name in ("time", *self.answers.keys)})

    def records(self) -> list[dict[str, Any]]:
        return [row | dict.fromkeys(("time", *self.answers.keys)) for row in self.answers.records()]


@lru_cache(32)
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _block(column: Any) -> Any:
    if isinstance(column, pd.api.extensions.ExtensionArray):
        return column
    if isinstance(column, list) or column.dtype == object:
        return _few_texts(tuple(column)).copy() if len(column) <= FEW_ROWS else _texts(column)
    return column[None]


def _texts(cells: Any) -> Any:
    return pd.arrays.ArrowStringArray(pa.array(cells, pa.large_string()), dtype=_TEXT)  # type: ignore[call-arg]


# Step after step has the same status and reason. Arrow's memory is never written to, so copies may share it.
_few_texts = lru_cache(256)(_texts)


def _without_nan(values: np.ndarray) -> list[Any]:
    found: list[Any] = (np.where(blank, None, values) if any_of(blank := np.isnan(values)) else values).tolist()  # type: ignore[call-overload]
    return found
