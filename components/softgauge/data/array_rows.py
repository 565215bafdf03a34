"""Rows as plain arrays. Building a pandas table would take longer than all the rest of a step."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Mask, Texts
from softgauge.core.rows import REPAIRED, RUN, SET_ASIDE, STOPPED, Rows, table_columns
from softgauge.core.sensor import Schema
from softgauge.io.readers.times import utc_times

BLOCK = "~block"


class Columns:
    """Where each of a schema's columns is held: the numbers side by side in one block, and the others apart."""

    def __init__(self, schema: Schema, derived: Sequence[str] = ()) -> None:
        numbers = [name for name in (*schema.known, *derived, STOPPED) if name not in {*schema.row_name, *schema.text}]
        self.dtype = schema.input_dtype
        self.block = numbers if self.dtype == "float64" else list(schema.inputs)  # only inputs may lose digits
        self.place = {name: place for place, name in enumerate(self.block)}
        self.apart = {name: "float64" for name in numbers if name not in self.place}
        self.apart |= dict.fromkeys(schema.keys, "int64") | dict.fromkeys(schema.text, "object")
        self._found: dict[tuple[str, ...], Any] = {}

    def places(self, names: Sequence[str]) -> Any:
        """In the block, or None if any is apart. A slice where they stand side by side, which spares a copy."""
        if (key := tuple(names)) not in self._found:
            self._found[key] = indexer([self.place[name] for name in key]) if self.place.keys() >= {*key} else None
        return self._found[key]

    def arrays_of(self, rows: Rows) -> ArrayRows:
        if isinstance(rows, ArrayRows):
            return rows
        block = np.array(rows.table.reindex(columns=self.block).to_numpy(dtype=self.dtype), order="C")
        others = rows.table.reindex(columns=list(self.apart))
        apart = {name: others[name].to_numpy(dtype, copy=True) for name, dtype in self.apart.items()}
        notes = {name: rows.values(name) for name in (SET_ASIDE, REPAIRED, RUN) if rows.has(name)}
        return ArrayRows(self, {"time": rows.time, BLOCK: block, **apart, **notes})


class ArrayRows(Rows):
    def __init__(self, columns: Columns, arrays: dict[str, np.ndarray]) -> None:
        """`arrays` holds `time` in nanoseconds, the BLOCK, and each column that is apart."""
        self._columns, self._arrays, self.time = columns, arrays, arrays["time"]
        self._derived, self._per_row = {}, {}
        self._room: dict[Hashable, np.ndarray] = {}  # longer arrays, of which ours are the start

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def table(self) -> pd.DataFrame:  # type: ignore[override]
        apart = {name: values for name, values in self._arrays.items() if name not in {"time", BLOCK}}
        block = pd.DataFrame(self._arrays[BLOCK], columns=self._columns.block)
        return pd.concat([block, pd.DataFrame({"time": utc_times(self.time), **table_columns(apart)})], axis=1)

    @property
    def names(self) -> list[str]:
        return [*self._columns.block, *(name for name in self._arrays if name != BLOCK)]

    def has(self, name: str) -> bool:
        return name in self._columns.place or name in self._arrays

    def values(self, name: str) -> np.ndarray:
        return self._arrays[name] if name in self._arrays else self._arrays[BLOCK][:, self._columns.place[name]]

    def column(self, name: str) -> Floats:
        return self.values(name).astype(np.float64, copy=False)

    def matrix(self, names: Sequence[str], dtype: Any = np.float64) -> Floats:
        places = self._columns.places(names)
        found = np.column_stack([*map(self.values, names)]) if places is None else self._arrays[BLOCK][:, places]
        return found.astype(dtype, copy=False)

    def text(self, name: str) -> Texts:
        return self._arrays[name]

    def assign(self, **columns: np.ndarray) -> ArrayRows:
        arrays, place = self._arrays.copy(), self._columns.place
        if not place.keys().isdisjoint(columns):
            arrays[BLOCK] = arrays[BLOCK].copy()
        for name, values in columns.items():
            if name in place:
                arrays[BLOCK][:, place[name]] = values
            else:
                arrays[name] = values
        return ArrayRows(self._columns, arrays)

    def take(self, kept: Ints | Mask) -> ArrayRows:
        taken = ArrayRows(self._columns, {name: values[kept] for name, values in self._arrays.items()})
        taken._per_row = {key: [array[kept] for array in arrays] for key, arrays in self._per_row.items()}
        return taken

    def in_this_step[T](self, key: Hashable, asked: Ints, compute: Callable[[], T]) -> T:
        """Only the latest is kept: a large batch is asked for in parts so that it need not be held at once."""
        if (known := self._derived.get(key)) is None or known[0] != asked.tobytes():
            known = self._derived[key] = asked.tobytes(), compute()
        return cast(T, known[1])

    def followed_by(self, later: ArrayRows) -> ArrayRows:
        """What has been worked out for each row so far is carried on. May be called only once on these rows."""
        # Copying all the remembered rows at every step would cost more than scoring the new ones.
        first, room = len(self.time), self._room
        count = first + len(later.time)

        def lengthened(key: Hashable, values: np.ndarray) -> np.ndarray:
            if (longer := room.get(key)) is None or len(longer) < count:
                longer = room[key] = np.zeros((count + first // 2, *values.shape[1:]), values.dtype)
                longer[:first] = values
            return longer[:count]

        arrays = {name: lengthened(name, values) for name, values in self._arrays.items()}
        for name, values in arrays.items():
            values[first:] = later._arrays[name]
        joined = ArrayRows(self._columns, arrays)
        joined._room = room
        for key, known in self._per_row.items():
            joined._per_row[key] = [lengthened((key, place), values) for place, values in enumerate(known)]
        return joined


def indexer(places: Sequence[int]) -> slice | Ints:
    together = places and list(places) == list(range(places[0], places[-1] + 1))
    return slice(places[0], places[-1] + 1) if together else np.array(places, dtype=int)
