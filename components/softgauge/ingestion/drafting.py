"""Works a sensor file out from an export, so that a person checks the guesses once and nightly runs make none."""

import tomllib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import cast

import pandas as pd
import tomlkit
from tomlkit.items import Table

from softgauge.core.rules import SENTINELS
from softgauge.core.sensor import Export, Line, Sections
from softgauge.core.settings import Source
from softgauge.data.partitions import merge
from softgauge.errors import Refused
from softgauge.io.readers.reading import Reader
from softgauge.kinds import build_kind, kind_named

PIECES = 4  # of a large export, enough to see its habits
TOLD_FROM_EACH_FILE = {"encoding", "layout", "decimal"}


def draft(kind: str, exports: Sequence[Path], source: Source, target: str | None = None) -> str:
    """Exports after the first add columns, such as the lab's."""
    kind_type = kind_named(kind)
    schema = kind_type.export_schema()
    readers, pieces = [Reader(schema, source, allow_partial=place > 0) for place in range(len(exports))], []
    for reader, export in zip(readers, exports, strict=True):
        if not (own := list(islice(reader.file(export), PIECES))):
            raise Refused(f"{export} has no usable rows.")
        pieces += own
    table = merge(pieces, schema)
    # The exports' order hints at the target.
    table = table[list(dict.fromkeys([*(name for piece in pieces for name in piece.columns), *table.columns]))]
    start = Export(table, target)

    drafted = kind_type.draft(start)
    sections = {"": [("kind", kind, ""), *drafted.pop("", [])], **drafted}
    sections["source"] = _shared([_habits(reader, source, start.numbers) for reader in readers])
    sections["source.columns"] = [(ours, theirs, "") for ours, theirs in source.columns.items()]
    text = as_toml(sections)
    build_kind(tomllib.loads(text))
    return text


def _shared(habits: Sequence[list[Line]]) -> list[Line]:
    """One [source] table must read every export, so how they are written is stated only where they agree."""
    lines = {line[0]: line for own in reversed(habits) for line in own}
    return [line for key, line in lines.items() if key not in TOLD_FROM_EACH_FILE or all(line in own for own in habits)]


def _habits(reader: Reader, given: Source, numbers: pd.DataFrame) -> list[Line]:
    encoding = (reader.sheet.encoding or "utf_8").replace("_", "-")
    usual = numbers.abs().median()
    missing = [value for value in SENTINELS if ((numbers == value).any() & (usual < abs(value) / 3)).any()]
    found: list[Line] = [
        ("encoding", None if encoding == "utf-8" else encoding, ""),
        ("layout", None if reader.shape.layout == "wide" else reader.shape.layout, ""),
        ("date_order", reader.clock.date_order, ""),
        ("decimal", "," if reader.converter.decimal == "," else given.decimal, ""),
        ("good", reader.shape.good, "quality codes; any other makes a gap"),
        ("missing", missing or None, "values that stand for no reading"),
        (
            "timezone",
            given.timezone if reader.clock.saw_local_times else None,
            "the export's times name no zone: put the plant's",
        ),
    ]
    stated = given.model_dump(include={"sheet", "tag", "value", "quality"})
    return [line for line in [*found, *((key, value, "") for key, value in stated.items())] if line[1] is not None]


def as_toml(sections: Sections) -> str:
    """A key that starts with "# ", and is no column's name, is a suggestion, and is written as a comment."""
    document = tomlkit.document()
    for name, lines in sections.items():
        table: tomlkit.TOMLDocument | Table = document
        for part in name.split(".") if name and lines else ():
            if part not in table:
                table.add(part, tomlkit.table())
            table = cast(Table, table[part])
        for key, value, comment in lines:
            item = tomlkit.item(value)
            if comment:
                item.comment(comment).trivia.comment_ws = "  "
            if name != "source.columns" and key.startswith("# "):
                table.add(tomlkit.comment(tomlkit.dumps({key.removeprefix("# "): item}).rstrip()))
            else:
                table.add(key, item)
    return tomlkit.dumps(document)
