"""Tells an export's layout from its header, and brings each to one of two shapes: wide, or long."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softgauge.core.arrays import Ints, Mask
from softgauge.core.settings import LayoutName, Source
from softgauge.errors import Refused, name_some
from softgauge.io.readers import names
from softgauge.io.readers.files import LOOKS_LIKE_DATE, PIECE_CELLS, CsvSheet, Grid, Sheet, TextSheet
from softgauge.io.readers.influx import influx_records, is_influx
from softgauge.io.readers.numbers import as_text, is_text

MOST_KEY_COLUMNS = 100
_DAY = re.compile(r"\d{1,4}[-/.年 ]\w{1,9}[-/.月 ]\d{1,4}日?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?")


@dataclass(frozen=True)
class Cells:
    """Some rows, still as the export spelt them. A long export has `series`, and one column of values."""

    line: Ints
    time: Any
    columns: list[tuple[str, Any]]  # by the plant's names
    series: Any = None
    value: Any = None
    unit: Any = None
    bad: Mask | None = None  # by its quality code
    excel_time: Any = None  # WinCC's Time_ms
    broken: list[tuple[int, str]] = field(default_factory=list)

    def joined(self, later: Cells) -> Cells:
        def both(first: Any, second: Any) -> Any:
            if isinstance(first, np.ndarray):
                return np.concatenate([first, second])
            return None if first is None else pa.concat_arrays([first, second])

        arrays = {
            name: both(getattr(self, name), getattr(later, name)) for name in vars(self).keys() - {"columns", "broken"}
        }
        pairs = zip(self.columns, later.columns, strict=True)
        return Cells(columns=[(name, both(first, second)) for (name, first), (_, second) in pairs], **arrays)


class Shape:
    def __init__(self, sheet: Sheet, source: Source, own_columns: Sequence[str], is_wide: bool) -> None:
        """`own_columns` stay columns in a long export. `is_wide` if the header already names the sensor's inputs."""
        self._sheet, self._source, self._own = sheet, source, own_columns
        self.good = source.good
        header = sheet.header
        self._tag = names.find(header, [source.tag] if source.tag else names.TAG)
        self._value = names.find(header, [source.value] if source.value else names.VALUE)
        is_long = self._tag is not None and self._value is not None and not is_wide
        found: LayoutName = (
            "influx" if is_influx(header) else "pairs" if self._pairs() else "long" if is_long else "wide"
        )
        # A lab's plain sheet may come beside a historian's long exports.
        self.layout = found if found == "wide" else source.layout or found
        if self.layout != found and (self.layout in {"influx", "pairs"} or (self.layout == "long" and not is_long)):
            raise Refused(
                f"its layout is {found}, and the sensor file says {self.layout}.", "Change `layout` under [source]."
            )

    def cells(self) -> Iterator[Cells]:
        sheet = self._sheet
        if self.layout == "influx" and isinstance(sheet, TextSheet):
            records = influx_records(sheet.records(), self._own)
            while piece := list(islice(records, PIECE_CELLS // 4)):
                grid = Grid.of(piece, 3 + len(self._own))
                series, time, value, *own = grid.columns
                yield Cells(grid.line, time, list(zip(self._own, own, strict=True)), series, value)
        elif self.layout == "pairs":
            yield from map(self._stack_pairs, sheet.grids())
        else:
            for grid in sheet.even_grids() if isinstance(sheet, CsvSheet) else sheet.grids():
                yield self._long(grid) if self.layout == "long" else self._wide(grid)

    def _wide(self, grid: Grid) -> Cells:
        time, used = self._time(grid)
        quality = self._quality_column([self._source.quality] if self._source.quality else [])
        header = enumerate(self._sheet.header)
        columns = [(name, grid.columns[place]) for place, name in header if name and place not in {*used, quality}]
        return Cells(grid.line, time, columns, bad=self._bad(grid, quality), broken=grid.broken)

    def _long(self, grid: Grid) -> Cells:
        header = self._sheet.header
        assert self._tag is not None
        assert self._value is not None
        own = {name: names.find(header, [self._source.columns.get(name, name)]) for name in self._own}
        quality = self._quality_column([self._source.quality] if self._source.quality else names.QUALITY)
        excel = names.find(header, ["time_ms"])
        unit = names.find(header, names.UNIT)
        return Cells(
            grid.line,
            self._time(grid)[0],
            [(header[place], grid.columns[place]) for place in own.values() if place is not None],
            series=as_text(grid.columns[self._tag]),
            value=grid.columns[self._value],
            unit=None if unit is None else as_text(grid.columns[unit]),
            bad=self._bad(grid, quality),
            excel_time=None if excel is None else grid.columns[excel],
            broken=grid.broken,
        )

    def _time(self, grid: Grid) -> tuple[Any, set[int]]:
        header, mapped = self._sheet.header, self._source.columns.get("time")
        place = names.find(header, [mapped, "time"] if mapped else names.TIME)
        if place is None and not mapped and _holds_dates(grid.columns[0]):
            place = 0
        if place is None:
            raise Refused(
                f"it lacks the column {mapped or 'time'}; it has {name_some(filter(None, header))}.",
                "Map `time` under [source.columns] in the sensor file. If those names are garbled, set `encoding`.",
            )
        # The date and the clock may each have a column, under any names.
        samples = [column.drop_null()[:20].cast(pa.string()).to_pylist() for column in grid.columns[:MOST_KEY_COLUMNS]]
        days, clocks = (
            [at for at, cells in enumerate(samples) if _mostly(pattern, cells)] for pattern in (_DAY, _CLOCK)
        )
        if days and clocks and place in [*days, *clocks]:
            pair = [place if place in found else found[0] for found in (days, clocks)]
            return pc.binary_join_element_wise(*(as_text(grid.columns[at]) for at in pair), " "), set(pair)
        return grid.columns[place], {place}

    def _pairs(self) -> dict[int, str]:
        """Each time column's position, and the name of the series to its right."""
        header, above = self._sheet.header, [*self._sheet.above, *[""] * len(self._sheet.header)]
        folded = [names.fold(name) for name in header]
        found = {}
        for place, (left, right) in enumerate(pairwise(folded)):
            if left.endswith("_time") and right.removeprefix(left[:-4]) in names.VALUE:  # WinCC 7
                found[place] = header[place][:-5]
            elif left in names.TIME and folded.count(left) > 1:  # PI DataLink
                unnamed = not right or right in names.VALUE or folded.count(right) > 1
                found[place] = (above[place + 1] or above[place]) if unnamed else header[place + 1]
        return found

    def _stack_pairs(self, grid: Grid) -> Cells:
        pairs = self._pairs()
        if "" in pairs.values() or len(set(pairs.values())) < len(pairs):
            raise Refused(
                "its time and value pairs have no names of their own.", "Put each tag in or above its header."
            )
        time, value = (pa.concat_arrays([grid.columns[place + side] for place in pairs]) for side in (0, 1))
        series = pa.array(np.repeat(list(pairs.values()), len(grid.line)))
        used = pc.or_(time.is_valid(), value.is_valid())
        line = np.tile(grid.line, len(pairs))[used.to_numpy(zero_copy_only=False)]
        return Cells(line, time.filter(used), [], series.filter(used), value.filter(used))

    def _quality_column(self, wanted: Sequence[str]) -> int | None:
        place = names.find(self._sheet.header, wanted)
        if place is None and self._source.quality:
            raise Refused(f"it lacks the quality column {self._source.quality}.")
        return place

    def _bad(self, grid: Grid, quality: int | None) -> Mask | None:
        if quality is None or not len(grid.line):
            return None
        codes = pc.replace_substring_regex(pc.utf8_lower(as_text(grid.columns[quality])), r"[.,]0+$", "")
        good = self.good or self._usual_good(
            names.fold(self._sheet.header[quality]), set(codes.drop_null().unique().to_pylist())
        )
        is_good = pc.is_in(codes, pa.array([str(code).lower() for code in good], codes.type))
        return np.asarray(~is_good.to_numpy(zero_copy_only=False))

    def _usual_good(self, column: str, codes: set[str]) -> list[int | str]:
        header = set(map(names.fold, self._sheet.header))
        if not any(map(str.isdigit, codes)):
            return [code for code in codes if code.startswith(("good", "ok", "true"))]
        if column == "validity":  # WinCC
            self.good = [1]
        elif column == "opcquality" or "192" in codes:
            self.good = [192, 216]
        elif "qualitydetail" in header or {"datetime", "tagname"} <= header:  # Wonderware
            self.good = [0, 133]
        else:
            raise Refused(
                f"its quality codes ({name_some(sorted(codes))}) mean opposite things in different historians.",
                "List the good ones as `good` under [source] in the sensor file.",
            )
        return self.good


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell.strip())) for cell in cells) > len(cells)


def _holds_dates(column: Any) -> bool:
    if not is_text(column):
        return bool(pa.types.is_temporal(column.type))
    return not len(column) or any(LOOKS_LIKE_DATE.search(cell) for cell in column.drop_null()[:5].to_pylist())
