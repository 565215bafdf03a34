"""Takes rows whose cells are already numbers and ISO times into arrays, without the cost of setting up a `Reader`.

It interprets nothing. Rows with anything to interpret, to put in order or to refuse are left to the reader.
"""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain, pairwise, starmap
from operator import lt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, any_of
from softgauge.core.sensor import Schema
from softgauge.core.settings import Source
from softgauge.data.array_rows import BLOCK, ArrayRows, Columns, indexer
from softgauge.errors import Refused
from softgauge.io.readers.names import QUALITY, Names, find
from softgauge.io.readers.numbers import JUNK
from softgauge.io.readers.reading import WIDE_TABLE
from softgauge.io.readers.times import EARLIEST, LATEST

Records = Sequence[Mapping[str, Any]]

MOST_ROWS = 500  # beyond it the reader is quicker
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?")
_YEARS = frozenset(range(EARLIEST.year + 1, LATEST.year - 1))
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class NotPlain(Exception):
    pass


class Header(NamedTuple):
    names: list[str]  # ours, where a column has one
    taken_from: slice | Ints  # the places of the block's columns that it has
    put_in: slice | Ints  # their places in the block
    apart: dict[str, int]  # the places of the others that it has


class PlainRows:
    def __init__(self, schema: Schema, source: Source, columns: Columns) -> None:
        self._schema, self._source, self._columns = schema, source, columns
        self._applies = source.layout in (None, "wide") and not source.quality
        self._blank_row = np.full((1, len(columns.block)), np.nan, columns.dtype)
        self._spellings = {
            name: re.compile(rf"[0-9]{{{schema.digits[name]}}}" if name in schema.digits else r"[\w:/.-]*\d[\w:/.-]*")
            for name in schema.text
        }
        self._header = lru_cache(8)(self._find_header)
        self._last_header: tuple[pd.Index, Header] | None = None

    def read(self, given: pd.DataFrame | Records) -> ArrayRows | None:
        if not (self._applies and 0 < len(given) <= MOST_ROWS):
            return None
        try:
            header, numbers, others = self._frame(given) if isinstance(given, pd.DataFrame) else self._records(given)
            block = self._blank_row.repeat(len(numbers), axis=0)
            block[:, header.put_in] = numbers
            apart = {name: self._column(name, others.get(name), len(block)) for name in self._columns.apart}
            time = [self._nanoseconds(cell) for cell in others["time"]]
        except NotPlain, Refused:
            return None
        if len(time) > 1:
            names = zip(time, *(apart[key].tolist() for key in self._schema.keys), strict=True)
            if not all(starmap(lt, pairwise(names))):
                return None
        return ArrayRows(self._columns, {"time": np.array(time), BLOCK: block, **apart})

    def renamed(self, given: pd.DataFrame | Records, times: Ints) -> list[dict[str, Any]]:
        """Rows that `read` took, with every cell as it came, but by our names and at these times."""
        records: Sequence[Mapping[Any, Any]] = given.to_dict("records") if isinstance(given, pd.DataFrame) else given
        names = self._header(tuple(records[0])).names
        return [
            dict(zip(names, row.values(), strict=True), time=time)
            for row, time in zip(records, times.tolist(), strict=True)
        ]

    def _find_header(self, given: tuple[Any, ...]) -> Header:
        schema, spelt = self._schema, list(map(str, given))
        ours = Names(schema.known, self._source.columns).translate(spelt)
        places = {name: place for place, name in enumerate(ours)}
        if len(places) < len(ours) or find(spelt, QUALITY) is not None or not places.keys() >= {*schema.required}:
            raise NotPlain
        block = [name for name in self._columns.block if name in places and name in schema.known]
        apart = {name: places[name] for name in schema.known if name in places and name not in self._columns.place}
        return Header(ours, indexer([places[name] for name in block]), self._columns.places(block), apart)

    def _records(self, given: Records) -> tuple[Header, Floats, dict[str, Any]]:
        keys = tuple(given[0])
        if any(tuple(row) != keys for row in given):
            raise NotPlain
        values = chain.from_iterable(row.values() for row in given)
        cells = np.fromiter(values, object, len(given) * len(keys)).reshape(len(given), -1)
        return self._split(self._header(keys), cells)

    def _frame(self, given: pd.DataFrame) -> tuple[Header, Floats, dict[str, Any]]:
        if given.index.nlevels > 1 or given.index.name:
            raise NotPlain
        if (last := self._last_header) is None or not last[0].equals(given.columns):
            last = self._last_header = given.columns, self._header(tuple(given.columns.tolist()))
        header, labels = last[1], given.columns
        if len(self._columns.block) > WIDE_TABLE:  # then it is quicker to take the columns apart than to box every cell
            others = {name: given[labels[place]].to_numpy(object).tolist() for name, place in header.apart.items()}
            numbers = self._numbers(given.iloc[:, header.taken_from].to_numpy())
        else:
            _, numbers, others = self._split(header, given.to_numpy(dtype=object))
        if self._columns.dtype == "float64" and _may_be_widened(numbers):
            narrow = np.array([dtype.name == "float32" for dtype in given.dtypes])[header.taken_from]
            numbers = numbers.astype(np.float64)
            numbers[:, narrow] = numbers[:, narrow].astype(np.float32).astype(str)  # by spelling, as the reader does
        return header, self._numbers(numbers) if self._source.missing else numbers, others

    def _split(self, header: Header, cells: np.ndarray) -> tuple[Header, Floats, dict[str, Any]]:
        others = {name: cells[:, place].tolist() for name, place in header.apart.items()}
        return header, self._numbers(cells[:, header.taken_from].tolist()), others

    def _column(self, name: str, cells: list[Any] | None, count: int) -> np.ndarray:
        if cells is None:
            return np.full(count, np.nan)
        if spelling := self._spellings.get(name):
            if set(map(type, cells)) != {str} or not all(map(spelling.fullmatch, set(cells))):
                raise NotPlain
            return np.array(cells, object)
        values: Floats = self._numbers([cells])[0]
        if name in self._schema.keys and not all(key % 1 == 0 and abs(key) < 2**31 for key in values.tolist()):
            raise NotPlain
        return values.astype(self._columns.apart[name], copy=False)

    def _numbers(self, rows: Any) -> Floats:
        try:
            if (values := np.asarray(rows)).dtype == object:
                values = np.array([[math.nan if cell is None else cell for cell in row] for row in rows])
        except ValueError:
            raise NotPlain from None
        if values.dtype.kind not in "fi" or values.ndim > 2 or any_of(np.abs(values) >= JUNK):
            raise NotPlain
        if self._source.missing and np.isin(values, self._source.missing).any():
            raise NotPlain
        return values

    def _nanoseconds(self, cell: Any) -> int:
        if isinstance(cell, str) and _ISO.fullmatch(cell):
            try:
                cell = datetime.fromisoformat(cell)
            except ValueError:
                raise NotPlain from None
        if not isinstance(cell, datetime) or cell.year not in _YEARS:  # NaT's year is NaN
            raise NotPlain
        if cell.tzinfo is None and self._source.timezone != "UTC":
            raise NotPlain
        if isinstance(cell, pd.Timestamp):
            return cell.value // 1000 * 1000
        return int(((cell if cell.tzinfo else cell.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND * 1000)


def _may_be_widened(numbers: Floats) -> bool:
    """From float32, where 0.85 would then break a limit of 0.85. Asking a frame for its types takes far longer."""
    return any(value % 0.125 for value in numbers[numbers.astype(np.float32) == numbers].tolist())
