"""A stream's last rows as plain arrays. Building a pandas table would take longer than all the rest of a step."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Texts
from softgauge.core.rows import RUN, Rows, RunIndex
from softgauge.io.readers.times import utc_times


class Columns:
    """Where each numeric column stands. One serves all of a predictor's rows."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.place = list(names), {name: place for place, name in enumerate(names)}
        self._found: dict[tuple[str, ...], Any] = {}

    def places(self, names: Sequence[str]) -> Any:
        """A slice where they stand side by side, which spares a copy."""
        if (key := tuple(names)) not in self._found:
            places = np.array([self.place[name] for name in key], dtype=int)
            together = len(places) and (np.diff(places) == 1).all()
            self._found[key] = slice(places[0], places[-1] + 1) if together else places
        return self._found[key]


class LiveRows(Rows):
    def __init__(self, columns: Columns, time: Ints, numbers: Floats, texts: Mapping[str, Texts], run: Ints) -> None:
        self.columns, self.time, self.numbers, self.texts, self.run = columns, time, numbers, texts, run
        self._derived, self._per_row, self._room = {}, {}, numbers

    @classmethod
    def of(cls, rows: Rows, columns: Columns, texts: Sequence[str], dtype: str) -> LiveRows:
        numbers = np.array(rows.table.reindex(columns=columns.names).to_numpy(dtype=dtype), order="C")
        return cls(columns, rows.time, numbers, {name: rows.text(name) for name in texts}, rows.history.run)

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def table(self) -> pd.DataFrame:  # type: ignore[override]
        texts = {name: pd.array(values, dtype="str") for name, values in self.texts.items()}
        numbers = pd.DataFrame(self.numbers, columns=self.columns.names)
        return numbers.assign(time=utc_times(self.time), **texts, **{RUN: self.run})

    @cached_property
    def history(self) -> RunIndex:
        return RunIndex(self.run)

    def has(self, name: str) -> bool:
        return name in self.columns.place

    def column(self, name: str) -> Floats:
        return self.numbers[:, self.columns.place[name]].astype(np.float64, copy=False)

    def matrix(self, names: Sequence[str], dtype: type = np.float64) -> Floats:
        return self.numbers[:, self.columns.places(names)].astype(dtype, copy=False)

    def text(self, name: str) -> Texts:
        return self.texts[name]

    def in_this_step[T](self, key: Hashable, asked: Ints, compute: Callable[[], T]) -> T:
        return self.derived((key, asked.tobytes()), compute)

    @classmethod
    def joined(cls, parts: Sequence[LiveRows], numbers: Floats | None = None) -> LiveRows:
        return cls(
            parts[0].columns,
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.numbers for part in parts]) if numbers is None else numbers,
            {name: np.concatenate([part.texts[name] for part in parts]) for name in parts[0].texts},
            np.concatenate([part.run for part in parts]),
        )

    def followed_by(self, later: LiveRows) -> LiveRows:
        """What has been worked out for each row so far is carried on. May be called only once on these rows."""
        # Copying all the remembered sweeps at every step would cost more than scoring the new ones.
        count, room = len(self) + len(later), self._room
        if len(room) < count:
            room = np.empty((count + len(self) // 2, later.numbers.shape[1]), later.numbers.dtype)
            room[: len(self)] = self.numbers
        room[len(self) : count] = later.numbers
        joined = self.joined([self, later], room[:count])
        joined._room = room
        joined._per_row = {
            key: [np.concatenate([array, np.zeros((len(later), *array.shape[1:]), array.dtype)]) for array in arrays]
            for key, arrays in self._per_row.items()
        }
        return joined

    def take(self, kept: Ints) -> LiveRows:
        texts = {name: values[kept] for name, values in self.texts.items()}
        taken = LiveRows(self.columns, self.time[kept], self.numbers[kept], texts, self.run[kept])
        taken._per_row = {key: [array[kept] for array in arrays] for key, arrays in self._per_row.items()}
        return taken
