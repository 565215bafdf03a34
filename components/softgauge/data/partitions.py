"""A sensor's stored rows: Parquet files that are added and never changed. A later file's values win.

    data/SENSOR/00000007.plant/000001_FIRST_LAST.parquet      new and changed rows
                               _000002_FIRST_LAST.repeated    the ingest's cells that were already stored
                               _000003_FIRST_LAST.held        the ingest's values that were held back
                               _entry.json                    see `journal`
                00000008.plant/_000001_FIRST_LAST.withdrawn   values that are blank from here on
                00000009.undo-00000003.plant/000001_FIRST_LAST.for-00000007.parquet    values of 3 that 7 also gave

Each ingest, withdrawal and undo is a folder, which appears whole or not at all. The names alone say which files make up
the table, and each one's span of time in microseconds, so that a read opens only the files that overlap its span.
"""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from softgauge.core.arrays import Ints
from softgauge.core.sensor import Schema
from softgauge.errors import Refused
from softgauge.io.readers.times import UTC_TIME
from softgauge.storage.files import flush
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage

PATTERN = "*/[0-9]*_*_*.parquet"
ROWS_PER_GROUP = 65_536
ROWS, REPEATED, HELD, WITHDRAWN = "parquet", "repeated", "held", "withdrawn"
ENTRY = "_entry.json"
NAME = re.compile(
    rf"\d+(\.undo-\d+)?\.\w+/(_?\d+_-?\d+_-?\d+(\.for-\d+)?\.({ROWS}|{REPEATED}|{HELD}|{WITHDRAWN})|{re.escape(ENTRY)})"
)


@dataclass(frozen=True)
class Partition:
    name: str  # relative to the sensor's folder
    file: Path

    @cached_property
    def span(self) -> tuple[pd.Timestamp, pd.Timestamp]:
        bounds = self.name.rpartition("/")[2].partition(".")[0].split("_")[-2:]
        first, last = (pd.Timestamp(int(bound), unit="us", tz="UTC") for bound in bounds)
        return first, last

    @cached_property
    def order(self) -> str:
        """A key that sorts files in the order in which they were written."""
        return self.name.replace("/_", "/")

    @cached_property
    def role(self) -> str:
        return self.name.rpartition(".")[2]

    @cached_property
    def folder(self) -> int:
        return int(self.name.partition(".")[0])

    @cached_property
    def owner(self) -> int:
        """The folder of the ingest whose rows these are."""
        return self._number_after(".for-") or self.folder

    @cached_property
    def undoes(self) -> int | None:
        return self._number_after(".undo-")

    def _number_after(self, word: str) -> int | None:
        return int(self.name.partition(word)[2].partition(".")[0]) if word in self.name else None


def all_files(workspace: WorkspaceStorage, sensor: str) -> list[Partition]:
    """In the order in which they were written."""
    found = {f"{file.parent.name}/{file.name}": file for file in (workspace.data / sensor).glob("*/*")}
    files = (Partition(name, file) for name, file in found.items() if NAME.fullmatch(name))
    return sorted(files, key=lambda file: file.order)


def in_force(files: Sequence[Partition]) -> list[Partition]:
    """The files that make up the table, in the order in which they apply."""
    undone = {file.undoes for file in files}
    standing = [file for file in files if file.role in {ROWS, WITHDRAWN} and file.owner not in undone]
    has_rows = any(file.role == ROWS for file in standing)
    return sorted(standing, key=lambda file: (file.owner, file.order)) if has_rows else []


def partitions(workspace: WorkspaceStorage, sensor: str) -> list[Partition]:
    return in_force(all_files(workspace, sensor))


def is_simulated(stored: Iterable[Partition]) -> bool:
    return any(".simulated/" in partition.name for partition in stored)


def newest_time(stored: Iterable[Partition]) -> pd.Timestamp:
    stored = list(stored)
    newest = max(partition.span[1] for partition in stored if partition.role == ROWS)
    if withdrawn := [partition for partition in overlapping(stored, newest, None) if partition.role == WITHDRAWN]:
        names = pyarrow.parquet.read_schema(withdrawn[0].file).names  # it has the kind's keys before `time`
        times = load_latest(stored, Schema(inputs=(), keys=tuple(names[: names.index("time")])), 1)["time"]
        return times.iloc[-1] if len(times) else newest
    return newest


def column_names(stored: Sequence[Partition]) -> list[str]:
    recent = [*stored[:1], *stored[-8:]]
    return list(
        dict.fromkeys(name for partition in recent for name in pyarrow.parquet.read_schema(partition.file).names)
    )


class Draft:
    """An unfinished ingest. It is kept outside data/, so that no snapshot includes it."""

    def __init__(self, folder: Path, writer: Executor) -> None:
        self._folder, self._writer = folder, writer
        self._added: list[Partition] = []
        self._writing: Future[None] | None = None

    def __len__(self) -> int:
        return len(self._added)

    def add(self, rows: pd.DataFrame, role: str = ROWS, owner: int | None = None) -> None:
        """The rows are compressed and written while the caller reads the next piece."""
        self._finish_writing()
        needed = 16 * rows.size + sum(partition.file.stat().st_size for partition in self._added)
        if (free := shutil.disk_usage(self._folder).free) < needed:  # DVC's cache will hold a copy of everything
            raise Refused(f"The disk has {free >> 20} MB free, and this ingest needs about {needed >> 20} MB more.")
        first, last = (rows["time"].iloc[place].value // 1000 for place in (0, -1))
        suffix = f"for-{owner:08d}.{role}" if owner else role
        hidden = "" if role == ROWS else "_"  # from tools that read a folder of Parquet files as one table
        file = self._folder / f"{hidden}{len(self._added) + 1:06d}_{first}_{last}.{suffix}"
        self._added.append(Partition(file.name, file))
        self._writing = self._writer.submit(_write, rows, file)

    def written(self, since: pd.Timestamp | None = None) -> list[Partition]:
        """The files with rows at or after `since`, once they are completely written."""
        wanted = [partition for partition in overlapping(self._added, since, None) if partition.role == ROWS]
        if wanted[-1:] == self._added[-1:]:
            self._finish_writing()
        return wanted

    def land(
        self, workspace: WorkspaceStorage, sensor: str, simulated: bool, entry: str, undoes: int | None = None
    ) -> None:
        self._finish_writing()
        (self._folder / ENTRY).write_text(entry, encoding="utf-8")
        flush(self._folder / ENTRY)
        number = 1 + max((file.folder for file in all_files(workspace, sensor)), default=0)
        name = f"{number:08d}{f'.undo-{undoes:08d}' if undoes else ''}.{'simulated' if simulated else 'plant'}"
        (workspace.data / sensor).mkdir(parents=True, exist_ok=True)
        workspace.confirm_locks()
        self._folder.rename(workspace.data / sensor / name)

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()


@contextmanager
def drafting(workspace: WorkspaceStorage) -> Iterator[Draft]:
    with scratch(workspace) as outside, ThreadPoolExecutor(1) as writer:
        (folder := outside / "ingest").mkdir()
        yield Draft(folder, writer)


def load(
    stored: Sequence[Partition], schema: Schema, since: pd.Timestamp | None = None, until: pd.Timestamp | None = None
) -> pd.DataFrame:
    tables: dict[Partition, pd.DataFrame] = {}
    for partition in overlapping(stored, since, until):
        rows = read(partition, since, until)
        if partition.role == WITHDRAWN:
            for earlier in overlapping(list(tables), *partition.span):
                tables[earlier] = _without(tables[earlier], rows, schema)
        else:
            tables[partition] = rows
    return merge(tables.values(), schema)


def load_latest(
    stored: Sequence[Partition], schema: Schema, most: int, until: pd.Timestamp | None = None
) -> pd.DataFrame:
    """The newest `most` rows, so that time and memory stay flat as history grows."""
    names, since = pd.DataFrame(), None
    most += sum(pyarrow.parquet.read_metadata(each.file).num_rows for each in stored if each.role == WITHDRAWN)
    for partition in sorted(overlapping(stored, None, until), key=lambda partition: partition.span[1], reverse=True):
        if since is not None and partition.span[1] < since:
            break
        names = pd.concat([names, read(partition, since, until, schema.row_name)]).drop_duplicates()
        if len(names) > most:
            names = names.nlargest(most, "time")
            since = names["time"].min()
    return load(stored, schema, since, until)


def merge(tables: Iterable[pd.DataFrame], schema: Schema) -> pd.DataFrame:
    """One row for each time and key, with each cell's last value. A blank never erases a value."""
    tables = [table for table in tables if len(table)]
    types = {"time": UTC_TIME} | dict.fromkeys(schema.text, "str")
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    absent = [name for name in [*schema.required, *schema.labels] if name not in table]
    table = pd.concat(
        [table, *(pd.Series(index=table.index, name=name, dtype=types.get(name, "float64")) for name in absent)], axis=1
    )
    repeated = table.duplicated(schema.row_name, keep=False)
    if repeated.any():
        latest = table[repeated].groupby(schema.row_name, sort=False).last().copy().reset_index()
        table = pd.concat([table[~repeated], latest], ignore_index=True)
    # Copied into one block, so that a thousand sample columns act as one array from here on.
    columns = [*schema.known, *sorted(name for name in table.columns if name not in schema.known)]
    return table[columns].sort_values(schema.row_name, ignore_index=True).copy()


def places(table: pd.DataFrame, rows: pd.DataFrame, schema: Schema) -> Ints:
    """For each of `rows`, the position of the row of `table` with the same time and keys, or -1."""
    if table.empty:
        return np.full(len(rows), -1)
    ours, theirs = (
        pd.MultiIndex.from_frame(each[schema.row_name]) if schema.keys else pd.Index(each["time"])
        for each in (table, rows)
    )
    return np.asarray(ours.get_indexer(theirs))


def cells_at(table: pd.DataFrame, rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """What `table` holds for each cell of `rows`, without the time and key columns."""
    columns = rows.columns.drop(schema.row_name)
    return table.reset_index(drop=True).reindex(index=places(table, rows, schema), columns=columns).set_axis(rows.index)


def _without(table: pd.DataFrame, withdrawn: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Blanks the withdrawn cells, and drops a row that then has no value left."""
    is_hit = places(withdrawn, table, schema) >= 0
    hit = table[is_hit]
    left = hit.drop(columns=schema.row_name).mask(cells_at(withdrawn, hit, schema).notna())
    return pd.concat([table[~is_hit], hit[schema.row_name].join(left)[left.notna().any(axis=1)]])


def _write(rows: pd.DataFrame, file: Path) -> None:
    # Dictionary encoding saves space on converter counts and IDs, but only costs time on measurements.
    repetitive = [name for name, dtype in rows.dtypes.items() if dtype != np.float64 and name != "time"]
    rows.to_parquet(
        file,
        index=False,
        row_group_size=ROWS_PER_GROUP,
        compression="zstd",
        use_dictionary=repetitive,
        column_encoding={"time": "DELTA_BINARY_PACKED"},  # so that a list of repeated rows takes almost no space
    )
    flush(file)


def overlapping(stored: Sequence[Partition], since: pd.Timestamp | None, until: pd.Timestamp | None) -> list[Partition]:
    return [p for p in stored if (since is None or p.span[1] >= since) and (until is None or p.span[0] <= until)]


def read(
    partition: Partition, since: pd.Timestamp | None, until: pd.Timestamp | None, columns: list[str] | None = None
) -> pd.DataFrame:
    span = [("time", test, bound) for test, bound in ((">=", since), ("<=", until)) if bound is not None]
    return pd.read_parquet(partition.file, columns=columns, filters=span or None)
