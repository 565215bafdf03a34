"""InfluxDB's CSV exports, as rows of series, time and value. Both versions change their header as they go."""

import re
from collections.abc import Iterable, Iterator, Sequence

from softgauge.errors import Refused
from softgauge.io.readers.files import Record

_VERSION_1 = ["name", "tags", "time"]
# Flux's own columns, which come before any field of the same name.
_FLUX = ["", "result", "table", "_start", "_stop", "_time", "_value", "_field", "_measurement", "name", "tags", "time"]
_ERROR = ["error", "reference"]


def is_influx(header: Sequence[str]) -> bool:
    return list(header[:3]) == _VERSION_1 or {"table", "_time"} <= set(header) or "error" in header[:2]


def influx_records(records: Iterable[Record], own_columns: Sequence[str]) -> Iterator[Record]:
    """Series, time, value, then `own_columns`: the tags that are the sensor's keys, not part of a series' name."""
    header: list[str] = []
    notes: dict[str, list[str]] = {}
    about, data = dict[str, int](), dict[str, int]()  # the places of InfluxDB's columns, and of the plant's
    for line, cells in records:
        if not any(cells):
            header, notes = [], {}
        elif cells[0] in {"#group", "#datatype", "#default"}:
            header, notes[cells[0]] = [], cells
        elif cells[:3] == _VERSION_1 or "_time" in cells or cells[-2:] == _ERROR:
            header, own = cells, _VERSION_1 if cells[:3] == _VERSION_1 else _FLUX
            about = {name: header.index(name) for name in own if name in header}
            data = {name: place for place, name in enumerate(header) if name and place not in about.values()}
        elif header[-2:] == _ERROR and not about.keys() & {"time", "_time"}:
            raise Refused(
                f"the query died part-way, so the export is cut short. Line {line} says: {cells[-2]}.",
                "Export it again.",
            )
        elif header and len(cells) != len(header):
            raise Refused(
                f"line {line} has {len(cells)} cells of {len(header)}: the export was cut short.", "Export it again."
            )
        elif header:
            for place, default in enumerate(notes.get("#default", [])[1 : len(cells)], 1):
                cells[place] = cells[place] or default
            grouped = [name for name, flag in zip(header, notes.get("#group", []), strict=False) if flag == "true"]
            row, others = ({name: cells[place] for name, place in places.items()} for places in (about, data))
            for cells_out in _readings(row, others, grouped, own_columns):
                yield line, cells_out


def _readings(
    row: dict[str, str], others: dict[str, str], grouped: list[str], own_columns: Sequence[str]
) -> Iterator[list[str]]:
    if "_value" in row:
        tags, fields = others, {row.get("_field", "value"): row["_value"]}
    else:  # version 1, or a pivoted Flux table
        tags = _tags(row.get("tags", "")) | {name: cell for name, cell in others.items() if name in grouped}
        fields = {name: cell for name, cell in others.items() if name not in grouped}
        # InfluxDB stores no nulls: a blank beside a value only pads the table, as for another measurement's fields.
        fields = {name: cell for name, cell in fields.items() if cell} or fields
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
