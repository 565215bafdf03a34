"""Turns an export, or a frame, into a kind's table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.arrays import Ints, Mask
from softgauge.core.rows import STOPPED
from softgauge.core.sensor import Schema
from softgauge.core.settings import Source
from softgauge.errors import Refused, name_some
from softgauge.io.readers import units
from softgauge.io.readers.columns import Account, Converter, refuse_if_cut_short
from softgauge.io.readers.files import PIECE_CELLS, Sheet, TypedSheet, as_arrow, explained, open_sheet, read_ahead
from softgauge.io.readers.layouts import Cells, Shape
from softgauge.io.readers.names import Names
from softgauge.io.readers.numbers import as_text, find_decimal, read_numbers, unit_in_cells
from softgauge.io.readers.repeats import FOLLOWS, Pace, has_repeats, settle_repeats
from softgauge.io.readers.time_order import by_time
from softgauge.io.readers.times import FUTURE, UNREADABLE, Clock, in_future

SIMULATED = "simulated"  # the column by which `softgauge simulate` marks its files
# Beyond these, we are misreading a format, not meeting a row of units or totals.
STRAY_ROWS, STRAY_SHARE = 3, 0.05
WIDE_TABLE = 80  # columns. Beyond it pandas is quicker on one copied block than on an array for each
MOST_JOINED = 16  # pieces, to have both passes of the repeated autumn hour in one
_SERIES, _VALUE, _LINE = "~series", "~value", "~line"

type _Times = tuple[pd.Series, dict[str, Mask]]  # with the rows that have none, for each reason


class Reader:
    """Reads one export, in pieces. `spellings` are other columns' names as they are already stored."""

    def __init__(
        self,
        schema: Schema,
        source: Source,
        spellings: Sequence[str] = (),
        allow_partial: bool = False,
        *,
        any_columns: bool = False,
        past_only: bool = False,
    ) -> None:
        """`allow_partial` takes labels alone, or some of a long export's tags. `any_columns` takes what there is."""
        self._any_columns, self._past_only = any_columns, past_only
        self._schema, self._source, self._allow_partial = schema, source, allow_partial
        self._names = Names([*spellings, *self._schema.known, SIMULATED], source.columns)
        self._seen: dict[str, None] = {}
        self._tags: dict[str, None] = {}  # of a long export, those that are kept
        self._is_file = False
        self.account = Account()
        # What the export has shown of its habits, which `draft` writes down.
        self.clock, self.converter = Clock(source.timezone, source.date_order), Converter(schema, source, self.account)
        self.sheet: Sheet
        self.shape: Shape

    @property
    def columns(self) -> list[str]:
        """All that the export has shown so far, by our names where they have one."""
        return list(self._seen)

    def file(self, file: Path, called: str | None = None, scratch: Path | None = None) -> Iterator[pd.DataFrame]:
        """In order of time. A file of several pieces is sorted in `scratch`, by default the temporary folder."""
        self._is_file = True
        yield from self._settled(self._file_pieces(file, called), scratch)

    def frame(self, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
        table = as_arrow(frame)
        with explained("The frame"):
            yield from self._settled(self._read(TypedSheet(table.column_names, [table])))

    def _file_pieces(self, file: Path, called: str | None) -> Iterator[tuple[pd.DataFrame, Ints]]:
        with explained(called or file):
            yield from self._read(open_sheet(file, self._source, self._names.knows))

    def _settled(
        self, pieces: Iterator[tuple[pd.DataFrame, Ints]], scratch: Path | None = None
    ) -> Iterator[pd.DataFrame]:
        """Rows with one name may lie anywhere in an export, so they are brought together before any is passed on."""
        first, pace = list(islice(pieces, 2)), Pace()
        if not first:
            return
        name = self._schema.row_name + [_SERIES] * (self.shape.layout != "wide")
        if len(first) == 1 and not has_repeats(first[0][0], name):
            yield from self._finish(first[0][0])
            return
        is_long, pieces = len(first) > 1, chain((first.pop(0) for _ in range(len(first))), pieces)
        marked = (pace.follow(piece, name).assign(**{_LINE: line[piece.index]}) for piece, line in pieces)
        for piece in by_time(marked, scratch) if is_long else marked:
            table = piece.drop(columns=[FOLLOWS, _LINE])
            if has_repeats(table, name):
                table, reasons = settle_repeats(table, name, piece[FOLLOWS], pace.is_fast)
                keep, is_stop = np.ones(len(table), dtype=bool), _is_stop(table)
                for reason, holds in reasons.items():
                    lines = piece[_LINE][holds & keep & ~is_stop]
                    self.account.set_aside.append(pd.DataFrame({"line": lines, "reason": reason}))
                    keep &= ~holds
                table = table[keep]
            yield from self._finish(table)

    def _read(self, sheet: Sheet) -> Iterator[tuple[pd.DataFrame, Ints]]:
        """Each piece's rows, or a long export's readings, with the line for each number of its index."""
        schema = self._schema
        readings = [name for name in self._schema.known if name not in schema.row_name]
        header = set(self._names.translate(sheet.header, remember=False))
        is_wide = bool(readings) and set(readings) - set(schema.labels) <= header and not header.isdisjoint(readings)
        own_columns = list(dict.fromkeys([*schema.keys, *schema.text]))
        self.sheet, self.shape = sheet, Shape(sheet, self._source, own_columns, is_wide)
        if self.shape.layout == "wide" and "time" in header:
            self._require(header)  # now, rather than after a million rows
        for cells, times in self._timed_cells():
            if len(table := self._piece(cells, *times)):
                yield table, cells.line
        if self._seen:
            self._require({"time", *self._seen})

    def _timed_cells(self) -> Iterator[tuple[Cells, _Times]]:
        """No piece ends within the repeated autumn hour, whose two passes only the order of rows tells apart."""
        held, joined, rows = None, 0, 0
        for cells in read_ahead(self.shape.cells()) if self._is_file else self.shape.cells():
            rows += len(cells.line)
            if cells.broken:
                self.account.set_aside.append(pd.DataFrame(cells.broken, columns=["line", "reason"]))
                if len(cells.broken) > max(STRAY_ROWS, STRAY_SHARE * rows):
                    raise Refused("line {} {}, and many more differ too.".format(*cells.broken[0]))
            if not len(cells.line):
                self._seen |= dict.fromkeys(dict(self._named(cells.columns)))
                continue
            whole: Cells = held[0].joined(cells) if held else cells
            held, joined = (whole, self._times(whole)), joined + 1
            if joined == MOST_JOINED or not self.clock.ended_in_repeated_hour:
                yield held
                held, joined = None, 0
        if held:
            yield held

    def _require(self, found: Iterable[str]) -> None:
        schema, found = self._schema, set(found)
        missing = [name for name in schema.required if name not in found]
        lacks_only_readings = set(schema.row_name) <= found
        has_no_input = found.isdisjoint({*schema.inputs, *schema.optional} - set(schema.text))
        late_labels = has_no_input and not found.isdisjoint(schema.labels)
        has_a_series = schema.open_ended or not found.isdisjoint(schema.known.keys() - schema.row_name)
        some_series = self.shape.layout != "wide" and has_a_series
        may_lack = self._any_columns or (self._allow_partial and (late_labels or some_series))
        if missing and not (may_lack and lacks_only_readings):
            theirs = [self._source.columns.get(name, name) for name in missing]
            has = filter(None, self.sheet.header) if self.shape.layout == "wide" else self._seen
            raise Refused(
                f"it lacks the column{'s' * (len(theirs) > 1)} {name_some(theirs)}; it has {name_some(has)}.",
                "Map the plant's names under [source.columns] in the sensor file. If they are garbled, set `encoding`.",
            )

    def _piece(self, cells: Cells, time: pd.Series, reasons: dict[str, Mask]) -> pd.DataFrame:
        schema = self._schema
        columns = dict(self._named(cells.columns))
        self._seen |= dict.fromkeys(columns)
        if not set(schema.keys) <= columns.keys():
            self._require({"time", *columns})
        if self.converter.decimal is None:
            values = [column for name, column in columns.items() if name not in schema.text and self._wanted(name)]
            self.converter.decimal = find_decimal([cells.value] if cells.series is not None else values[:60])
        series = None if cells.series is None else cells.series.to_pandas()
        if series is not None:
            is_marker = series.str.startswith("$RT_").to_numpy()
            reasons = {
                "marks a stop of logging, or counts the rows": is_marker,
                "tag is blank": series.isna().to_numpy(),
            } | reasons
        timed = time.notna().to_numpy()

        table = self._convert(cells, columns, timed).assign(time=time)
        if self._is_file:  # a frame is scored at once, with nothing to compare its units with
            self._note_units(cells, table, timed)
        if self._past_only:
            reasons[FUTURE] = in_future(time, self.account.simulated)
            timed = timed & ~reasons[FUTURE]
        for key in schema.keys:
            valid = table[key].notna() if key in schema.text else (table[key] % 1 == 0) & (table[key].abs() < 2**31)
            reasons[f"{key} is blank or not valid"] = ~valid.to_numpy()
        table = self._set_aside(table, cells, reasons)
        if series is None:
            return table
        long = self._readings(table, cells, series)
        stops = time[series.isin(["$RT_OFF$", "$RT_DIS$"]) & timed]
        if len(stops) and not schema.keys:
            return pd.concat([long, pd.DataFrame({"time": stops, _SERIES: STOPPED, _VALUE: 1.0})])
        return long

    def _named(self, columns: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        ours = self._names.translate([name for name, _ in columns])
        if twice := [name for name, count in Counter(ours).items() if count > 1 and self._wanted(name)]:
            raise Refused(f"more than one column is named {name_some(twice)}.")
        return zip(ours, (column for _, column in columns), strict=True)

    def _wanted(self, name: str) -> bool:
        is_ours = name.startswith(("~", "__index_level_", "Unnamed: ")) or name == "time"
        return not is_ours and (name in self._schema.known or self._schema.open_ended)

    def _times(self, cells: Cells) -> _Times:
        series = None if cells.series is None else cells.series.to_pandas()
        if cells.excel_time is not None:
            every = max(len(cells.line) // 200, 1)
            microdays, _ = read_numbers(cells.excel_time[::every], find_decimal([cells.excel_time]))
            self.clock.learn_order(as_text(cells.time[::every]).to_pylist(), microdays / 1e6)
        time, reasons = self.clock.read(cells.time, None if series is None else pd.factorize(series)[0])
        if reasons[UNREADABLE].any():
            rows = np.flatnonzero(reasons[UNREADABLE])
            spelt = as_text(cells.time.take(rows)).to_pandas()
            refuse_if_cut_short(spelt.dropna().unique())
            garbled = spelt[spelt.notna() & (series is None or ~series.iloc[rows].str.startswith("$RT_").to_numpy())]
            # Each row of a frame is answered, if only with its reason, so none is lost unseen.
            most = max(STRAY_ROWS, STRAY_SHARE * len(time)) if self._is_file else len(time)
            if len(garbled) > (most if time.notna().any() else 0):
                raise Refused(
                    f"the time {garbled.iloc[0]!r} (line {cells.line[rows[garbled.index[0]]]}) cannot be read.",
                    "Write times like 2026-03-17 14:05:00, or check `date_order` and `encoding` under [source].",
                )
        return time, reasons

    def _convert(self, cells: Cells, columns: dict[str, Any], timed: Mask) -> pd.DataFrame:
        schema, converted = self._schema, dict[str, Any]()
        narrow = set(schema.inputs)
        for name, column in columns.items():
            if name == SIMULATED:
                self.account.simulated |= bool((read_numbers(column, ".")[0] == 1).any())
            elif not self._wanted(name):
                self.account.ignored[name] = None
            elif name in schema.text:
                converted[name] = self.converter.text(name, column, cells.line)
            elif (
                numbers := self.converter.numbers(name, column, timed, None if name in schema.keys else cells.bad)
            ) is not None:
                converted[name] = numbers.astype(schema.input_dtype, copy=False) if name in narrow else numbers
        return pd.DataFrame(converted, index=pd.RangeIndex(len(timed)), copy=len(converted) > WIDE_TABLE)

    def _note_units(self, cells: Cells, table: pd.DataFrame, timed: Mask) -> None:
        """From the header, a row of units below it, or the cells themselves."""
        for (theirs, column), (name, _) in zip(cells.columns, self._named(cells.columns), strict=True):
            if name in table and name not in {*self._schema.row_name, *self._schema.text}:
                below = None if timed[0] else units.in_cell(str(column[0].as_py() or ""))
                self.account.note_unit(name, unit_in_cells(column) or below or units.in_name(theirs))

    def _set_aside(self, table: pd.DataFrame, cells: Cells, reasons: dict[str, Mask]) -> pd.DataFrame:
        """The masks are over `table`'s rows, whose index counts `cells`'."""
        keep = np.ones(len(table), dtype=bool)
        for reason, holds in reasons.items():
            if len(rows := table.index[holds & keep].to_numpy()):
                keep &= ~holds
                columns = [cells.time, cells.series, cells.value, *(column for _, column in cells.columns)]
                blank = [
                    as_text(column.take(rows)).is_null().to_numpy(zero_copy_only=False)
                    for column in columns
                    if column is not None
                ]
                lines = cells.line[rows[~np.all(blank, axis=0)]]  # an empty row is no row
                self.account.set_aside.append(pd.DataFrame({"line": lines, "reason": reason}))
        return table if keep.all() else table[keep]

    def _readings(self, table: pd.DataFrame, cells: Cells, series: pd.Series) -> pd.DataFrame:
        values = np.full(len(series), np.nan)
        groups = series[table.index].groupby(series[table.index], sort=False).groups
        ours = dict(zip(groups, self._names.translate(list(map(str, groups))), strict=True))
        self._seen |= dict.fromkeys(ours.values())
        kept = []
        for theirs, index in groups.items():
            rows, name = np.asarray(index), ours[theirs]
            bad = None if cells.bad is None else cells.bad[rows]
            numbers = (
                self.converter.numbers(name, cells.value.take(rows), np.ones(len(rows), dtype=bool), bad)
                if self._wanted(name)
                else None
            )
            if numbers is None:
                self.account.ignored[name] = None
            else:
                values[rows] = numbers
                kept.append(name)
                listed = [] if cells.unit is None else cells.unit.take(rows).drop_null().unique().to_pylist()
                for unit in listed or [unit_in_cells(cells.value.take(rows)) or units.in_name(str(theirs))]:
                    self.account.note_unit(name, unit)
        self._tags |= dict.fromkeys(kept)
        long = table.assign(**{_SERIES: series.map(ours), _VALUE: pd.Series(values)})
        unwanted = ~long[_SERIES].isin(kept).to_numpy()
        return self._set_aside(long, cells, {"its tag is not one of the sensor's numeric columns": unwanted})

    def _finish(self, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
        self.account.rows_kept += len(table) - int(_is_stop(table).sum())
        if len(table):
            yield from map(self._ordered, [table] if self.shape.layout == "wide" else self._widened(table))

    def _widened(self, readings: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """A bounded number of cells at a time: where each tag has stamps of its own, most cells are blank."""
        row_name, tags = self._schema.row_name, [*self._tags, *[STOPPED] * bool(_is_stop(readings).any())]
        narrow = dict.fromkeys(set(tags) & set(self._schema.inputs), self._schema.input_dtype)
        stamp = pd.factorize(readings["time"], sort=True)[0]
        for _, long in readings.groupby(stamp // max(4 * PIECE_CELLS // len(tags), 1)):
            wide = long.pivot(index=row_name, columns=_SERIES, values=_VALUE).reindex(columns=tags)
            others = long.drop(columns=[_SERIES, _VALUE]).groupby(row_name).last()
            yield wide.rename_axis(columns=None).astype(narrow).join(others).reset_index()

    def _ordered(self, table: pd.DataFrame) -> pd.DataFrame:
        schema = self._schema
        table = table[list(dict.fromkeys([*(name for name in self._schema.known if name in table), *table.columns]))]
        table = table.assign(**{key: table[key].astype("int64") for key in schema.keys if key not in schema.text})
        in_order = not schema.keys and table["time"].is_monotonic_increasing
        return table.reset_index(drop=True) if in_order else table.sort_values(schema.row_name, ignore_index=True)


def _is_stop(table: pd.DataFrame) -> Mask:
    """A stop of logging goes along with the readings, but its line has been counted as set aside."""
    return np.asarray(table[_SERIES] == STOPPED) if _SERIES in table else np.zeros(len(table), dtype=bool)
