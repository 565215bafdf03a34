"""Recognises the usual step: a few plainly typed rows in which screening could find nothing to repair.

It decides nothing itself. Whatever it is unsure of goes to the reader and to `screen`, as a file would.
"""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.rows import REPAIRED, RUN, Rows
from softgauge.core.sensor import Kind, Schema
from softgauge.core.settings import Settings
from softgauge.data.screening import implied_limits
from softgauge.data.suite import Limit
from softgauge.errors import Refused
from softgauge.inference.live_rows import Columns, LiveRows
from softgauge.io.readers.names import QUALITY, Names, find
from softgauge.io.readers.numbers import JUNK
from softgauge.io.readers.reading import WIDE_TABLE
from softgauge.io.readers.times import EARLIEST, LATEST

MOST_ROWS = 500
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?")
_YEARS = frozenset(range(EARLIEST.year + 1, LATEST.year - 1))
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


Cells = tuple[np.ndarray, dict[str, np.ndarray]]  # the numeric inputs, and the other columns by name


class Unusual(Exception):
    pass


class FastPath:
    def __init__(self, kind: Kind[Settings], schema: Schema, limits: Sequence[Limit]) -> None:
        limits = [*limits, *implied_limits(kind, limits)]
        self._kind, self._schema, self._source = kind, schema, kind.settings.source
        self._given = tuple(name for name in schema.required[1:] if name not in schema.text)
        self.columns = Columns([*self._given, *schema.labels, *kind.derived_columns])
        self._others = ["time", *schema.text, *schema.labels]
        self._last_header: tuple[pd.Index, tuple[dict[str, int], Any]] | None = None
        self.texts = [*schema.text, REPAIRED]

        bounds = {name: [-JUNK / 10, JUNK / 10] for name in [*self._given, *schema.labels]}
        ranges = [(limit.column, limit.bounds) for limit in limits if limit.column in bounds and limit.bounds]
        if running := kind.settings.running:
            edges = (running.above, math.inf), (running.below, -math.inf)
            low, high = (-inward if edge is None else math.nextafter(edge, inward) for edge, inward in edges)
            ranges.append((running.column, (low, high)))
        for name, (low, high) in ranges:
            bounds[name] = [max(bounds[name][0], low), min(bounds[name][1], high)]
        self._lows, self._highs = np.reshape(list(bounds.values()), (-1, 2)).T
        self._listed = [limit for limit in limits if limit.column in schema.known and not limit.bounds]
        self._on_measures = [limit for limit in limits if limit.column not in {*schema.known, "time"}]
        is_wide = self._source.layout in (None, "wide") and not self._source.quality
        self._applies = is_wide and not kind.settings.exclude and all(limit.column != "time" for limit in limits)
        self._places, self._breaks = lru_cache(8)(self._find_places), lru_cache(4096)(self._ask_limit)

    def nothing(self) -> LiveRows:
        none, numbers = np.arange(0), np.empty((0, len(self.columns.names)), self._schema.input_dtype)
        return LiveRows(self.columns, none, numbers, dict.fromkeys(self.texts, np.empty(0, object)), none)

    def screened(self, given: pd.DataFrame | Sequence[Mapping[str, Any]], recent: Rows) -> LiveRows | None:
        """The rows as screening would leave them after `recent`, or None."""
        if not (self._applies and 0 < len(given) <= MOST_ROWS):
            return None
        try:
            new = self._read(self._cells(given))
            self._hold_to_limits(new)
        except Unusual, Refused:
            return None
        if (added := self._kind.untroubled(recent, new, self._given)) is None:
            return None
        new.run = added.pop(RUN)
        for name, values in added.items():
            new.numbers[:, self.columns.place[name]] = values
        return new

    def _find_places(self, header: tuple[Any, ...]) -> tuple[dict[str, int], Any]:
        spelt = list(map(str, header))
        ours = Names(self._schema.known, self._source.columns).translate(spelt)
        places = {name: place for place, name in enumerate(ours)}
        if len(places) < len(ours) or find(spelt, QUALITY) is not None or not places.keys() >= {*self._schema.required}:
            raise Unusual
        return places, Columns(ours).places(self._given)

    def _cells(self, given: pd.DataFrame | Sequence[Mapping[str, Any]]) -> Cells:
        if not isinstance(given, pd.DataFrame):
            header = tuple(given[0])
            if any(tuple(row) != header for row in given):
                raise Unusual
            places, numeric = self._places(header)
            values = chain.from_iterable(row.values() for row in given)
            cells = np.fromiter(values, object, len(given) * len(header)).reshape(len(given), -1)
        else:
            if given.index.nlevels > 1 or given.index.name:
                raise Unusual
            if (last := self._last_header) is None or not last[0].equals(given.columns):
                last = self._last_header = given.columns, self._places(tuple(given.columns.tolist()))
            places, numeric = last[1]
            if len(self._given) > WIDE_TABLE:  # then it is quicker to take the columns apart than to box every cell
                labels = given.columns
                others = {name: given[labels[places[name]]].to_numpy(object) for name in self._others if name in places}
                return _numbers(given.iloc[:, numeric].to_numpy()), others
            cells = given.to_numpy(dtype=object)
        return _numbers(cells[:, numeric].tolist()), {
            name: cells[:, places[name]] for name in self._others if name in places
        }

    def _read(self, cells: Cells) -> LiveRows:
        schema, (readings, others) = self._schema, cells
        numbers = np.full((len(readings), len(self.columns.names)), np.nan, schema.input_dtype)
        numbers[:, : readings.shape[1]] = readings
        for name in (name for name in schema.labels if name in others):
            numbers[:, self.columns.place[name]] = _numbers(
                [math.nan if cell is None else cell for cell in others[name]]
            )
        texts = {name: others[name] for name in schema.text} | {REPAIRED: np.full(len(readings), "", object)}
        for name in schema.text:
            plain = rf"[0-9]{{{schema.digits[name]}}}" if name in schema.digits else r"[\w:/.-]*\d[\w:/.-]*"
            if not all(
                isinstance(cell, str) and re.fullmatch(plain, cell) for cell in set(map(_hashable, texts[name]))
            ):
                raise Unusual
        time = np.array([self._nanoseconds(cell) for cell in others["time"]])
        new = LiveRows(self.columns, time, numbers, texts, time[:0])
        if any(
            (new.column(key) % 1).any() or new.column(key).max() >= 2**31 for key in schema.keys if key not in texts
        ):
            raise Unusual
        return new

    def _nanoseconds(self, cell: Any) -> int:
        if isinstance(cell, str) and _ISO.fullmatch(cell):
            try:
                cell = datetime.fromisoformat(cell)
            except ValueError:
                raise Unusual from None
        if not isinstance(cell, datetime) or cell.year not in _YEARS:  # NaT's year is NaN
            raise Unusual
        if cell.tzinfo is None and self._source.timezone != "UTC":
            raise Unusual
        if isinstance(cell, pd.Timestamp):
            return cell.value // 1000 * 1000
        return int(((cell if cell.tzinfo else cell.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND * 1000)

    def _hold_to_limits(self, new: LiveRows) -> None:
        read = new.numbers[:, : len(self._lows)]
        within = (read >= self._lows) & (read <= self._highs)
        if self._schema.labels:
            within[:, len(self._given) :] |= np.isnan(read[:, len(self._given) :])
        if not within.all() or (self._source.missing and np.isin(read, self._source.missing).any()):
            raise Unusual
        measures = self._kind.measures(new) if self._on_measures else {}
        for limit in (limit for limit in self._on_measures if limit.column in measures):
            low, high = limit.bounds or (math.inf, -math.inf)
            if not low <= measures[limit.column].min() <= measures[limit.column].max() <= high:
                raise Unusual
        for number, limit in enumerate(self._listed):
            values = new.text(limit.column) if limit.column in new.texts else new.column(limit.column)
            if any(self._breaks(number, value) for value in set(values.tolist())):
                raise Unusual

    def _ask_limit(self, number: int, value: Any) -> bool:
        return bool(self._listed[number].broken_by(pd.Series([value])).any())


def _hashable(cell: Any) -> Any:
    return cell if isinstance(cell, str) else None


def _numbers(cells: Any) -> np.ndarray:
    try:
        values = np.asarray(cells)
    except ValueError:
        raise Unusual from None
    if values.dtype.kind not in "fi" or values.ndim > 2:
        raise Unusual
    return values
