"""InfluxDB's CSV exports, as rows of series, time and value. Both versions change their header as they go."""

import re
from collections.abc import Iterable, Iterator, Sequence

from softgauge.errors import Refused
from softgauge.exports.files import Record

_NOT_DATA = {
    "",
    "result",
    "table",
    "_start",
    "_stop",
    "_time",
    "_value",
    "_field",
    "_measurement",
    "name",
    "tags",
    "time",
}


def is_influx(header: Sequence[str]) -> bool:
    return list(header[:3]) == ["name", "tags", "time"] or {"table", "_time"} <= set(header) or "error" in header[:2]


def influx_records(records: Iterable[Record], own_columns: Sequence[str]) -> Iterator[Record]:
    """Series, time, value, then `own_columns`: the tags that are the sensor's keys, not part of a series' name."""
    header: list[str] = []
    notes: dict[str, list[str]] = {}
    for line, cells in records:
        if not any(cells):
            header, notes = [], {}
        elif cells[0] in {"#group", "#datatype", "#default"}:
            header, notes[cells[0]] = [], cells
        elif cells[:3] == ["name", "tags", "time"] or "_time" in cells or cells[-2:] == ["error", "reference"]:
            header = cells
        elif header[-2:] == ["error", "reference"]:
            raise Refused(
                f"the query died part-way, so the export is cut short. Line {line} says: {cells[-2]}.",
                "Export it again.",
            )
        elif header and len(cells) != len(header):
            raise Refused(
                f"line {line} has {len(cells)} cells of {len(header)}: the export was cut short.", "Export it again."
            )
        elif header:
            row = dict(zip(header, cells, strict=True))
            for name, default in zip(header[1:], notes.get("#default", [])[1:], strict=False):
                row[name] = row[name] or default
            grouped = [name for name, flag in zip(header, notes.get("#group", []), strict=False) if flag == "true"]
            for cells_out in _readings(row, grouped, own_columns):
                yield line, cells_out


def _readings(row: dict[str, str], grouped: list[str], own_columns: Sequence[str]) -> Iterator[list[str]]:
    others = {name: cell for name, cell in row.items() if name not in _NOT_DATA}
    if "_value" in row:
        tags, fields = others, {row.get("_field", "value"): row["_value"]}
    else:  # version 1, or a pivoted Flux table
        tags = _tags(row.get("tags", "")) | {name: cell for name, cell in others.items() if name in grouped}
        fields = {name: cell for name, cell in others.items() if name not in grouped}
    own = [(tags | fields).get(name, "") for name in own_columns]
    suffix = "".join(f",{key}={value}" for key, value in sorted(tags.items()) if value and key not in own_columns)
    measurement = row.get("_measurement") or row.get("name")
    for name, value in fields.items():
        if name not in own_columns:
            yield [
                f"{measurement}.{name}{suffix}" if measurement else name + suffix,
                row.get("_time") or row.get("time", ""),
                value,
                *own,
            ]


def _tags(cell: str) -> dict[str, str]:
    pairs = (re.split(r"(?<!\\)=", pair, maxsplit=1) for pair in re.split(r"(?<!\\),", cell))
    return {_unescape(pair[0]): _unescape(pair[1]) for pair in pairs if len(pair) == 2}


def _unescape(text: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", text)
