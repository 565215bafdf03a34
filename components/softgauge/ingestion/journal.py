"""What each ingest and withdrawal brought, and whether it still stands.

Each entry lies in its own folder of data/, so it lands, is versioned and reaches a cluster together with its rows.
"""

import getpass
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from softgauge.core.sensor import Schema
from softgauge.data import partitions
from softgauge.data.partitions import Partition
from softgauge.errors import Fault
from softgauge.storage.workspace import WorkspaceStorage


def _user() -> str:
    try:
        return getpass.getuser()
    except OSError:  # a container's user may have no name
        return f"user {os.getuid()}"


class Change(BaseModel):
    time: datetime
    column: str
    old: float | str | None
    new: float | str | None


class Disagreement(BaseModel):
    column: str
    values: dict[datetime, float]


class Export(BaseModel):
    """One file, or one answer of InfluxDB, as it was read."""

    name: str  # below the workspace where it is inside it, so that every machine and copy knows it
    digest: str
    first: datetime
    last: datetime
    timezone: str | None  # None if its times named their own
    date_order: str | None
    units: dict[str, str]
    ignored_columns: list[str]
    parts: tuple[int, int]  # which of its folder's files it gave, as a slice
    written: datetime | None = None  # the file's time of change


class Record(BaseModel):
    action: Literal["ingest", "withdraw", "undo"] = "ingest"
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    by: str | None = Field(default_factory=_user)  # None: the inbox, or a scheduled pull
    reason: str = ""
    exports: list[Export] = Field(default_factory=list)
    rows_new: int = 0
    rows_changed: int = 0
    values_changed: int = 0
    changes: list[Change] = Field(default_factory=list)  # the first few
    values_held: int = 0
    disagreements: list[Disagreement] = Field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    number: int  # as `ingest --list` shows it
    folder: int
    parts: list[Partition]
    file: Partition | None
    undone_by: Partition | None  # the undo's own entry

    @property
    def stands(self) -> bool:
        return self.undone_by is None

    @cached_property
    def record(self) -> Record | None:
        """None for an ingest from before there was a journal."""
        return read_record(self.file) if self.file else None

    @property
    def exports(self) -> list[Export]:
        return self.record.exports if self.record else []

    def summary(self) -> dict[str, Any]:
        unknown = dict.fromkeys(["at", "by", "rows_new", "rows_changed", "values_changed"]) | {"action": "ingest"}
        spans = [part.span for part in self.parts]
        undo = self.undone_by and read_record(self.undone_by).model_dump(mode="json", include={"at", "by", "reason"})
        return {
            "number": self.number,
            "files": [export.name for export in self.exports],
            **(self.record.model_dump(mode="json", exclude={"exports"}) if self.record else unknown),
            "first": min(first for first, _ in spans).isoformat() if spans else None,
            "last": max(last for _, last in spans).isoformat() if spans else None,
            "ignored_columns": list(dict.fromkeys(name for export in self.exports for name in export.ignored_columns)),
            "undone": undo,
        }

    def parts_from(self, is_wanted: Callable[[Export], bool]) -> list[Partition]:
        return [part for export in filter(is_wanted, self.exports) for part in self.parts[slice(*export.parts)]]


def read_record(entry: Partition) -> Record:
    try:
        return Record.model_validate_json(entry.file.read_bytes())
    except ValidationError:
        raise Fault(f"{entry.file} is damaged.", "Delete it, and run `dvc checkout`.") from None


class Journal:
    def __init__(self, workspace: WorkspaceStorage, sensor: str) -> None:
        self.files = partitions.all_files(workspace, sensor)
        self.stored = partitions.in_force(self.files)
        undos = {file.undoes: file for file in self.files if file.undoes and file.role == "json"}
        folders = defaultdict[int, list[Partition]](list)
        for file in self.files:
            if not file.undoes:
                folders[file.folder].append(file)
        self.entries = [
            Entry(
                number,
                folder,
                [file for file in files if file.role != "json"],
                next((file for file in files if file.role == "json"), None),
                undos.get(folder),
            )
            for number, (folder, files) in enumerate(folders.items(), 1)
        ]
        self.standing = [entry for entry in self.entries if entry.stands]

    @cached_property
    def exports(self) -> list[Export]:
        """Those that stand."""
        return [export for entry in self.standing for export in entry.exports]

    def was_undone(self, digest: str) -> bool:
        reads = [entry.stands for entry in self.entries for export in entry.exports if export.digest == digest]
        return bool(reads) and not any(reads)

    def before(self, part: Partition) -> list[Partition]:
        """The table as it stood when `part` was written."""
        return partitions.in_force([file for file in self.files if file.order < part.order])

    def given(self, part: Partition, schema: Schema, since: pd.Timestamp, until: pd.Timestamp) -> pd.DataFrame:
        """The values that `part` stands for. Repeated ones are not stored twice, so they are looked up."""
        rows = partitions.read(part, since, until)
        if part.role != partitions.REPEATED or rows.empty:
            return rows
        table = partitions.load(self.before(part), schema, rows["time"].iloc[0], rows["time"].iloc[-1])
        cells = partitions.cells_at(table, rows, schema)
        return rows[schema.row_name].join(cells.where(rows[cells.columns]))
