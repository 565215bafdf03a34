"""A sensor's stored rows: Parquet files that are added and never changed. A later file's values win.

    data/SENSOR/00000007.plant/000001_FIRST_LAST.parquet

Each ingest is a folder, which appears whole or not at all. A file's name gives its span of time, in microseconds,
so that a night's work opens only the files that it overlaps.
"""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from softgauge.errors import Refused
from softgauge.exports.times import UTC_TIME
from softgauge.files import flush
from softgauge.scratch import scratch
from softgauge.sensor import Layout
from softgauge.workspace import Workspace

PATTERN = "*/[0-9]*_*_*.parquet"
ROWS_PER_GROUP = 65_536


@dataclass(frozen=True)
class Partition:
    name: str  # below the sensor's folder
    file: Path

    @property
    def span(self) -> tuple[pd.Timestamp, pd.Timestamp]:
        first, last = (pd.Timestamp(int(bound), unit="us", tz="UTC") for bound in Path(self.name).stem.split("_")[1:])
        return first, last


def partitions(workspace: Workspace, sensor: str) -> list[Partition]:
    folder = workspace.data / sensor
    return [Partition(file.relative_to(folder).as_posix(), file) for file in sorted(folder.glob(PATTERN))]


def is_simulated(stored: Iterable[Partition]) -> bool:
    return any(".simulated/" in partition.name for partition in stored)


def newest_time(stored: Iterable[Partition]) -> pd.Timestamp:
    return max(partition.span[1] for partition in stored)


def column_names(stored: Sequence[Partition]) -> list[str]:
    recent = [*stored[:1], *stored[-8:]]
    return list(
        dict.fromkeys(name for partition in recent for name in pyarrow.parquet.read_schema(partition.file).names)
    )


class Draft:
    """An ingest under way, outside data/, where it would become part of a snapshot."""

    def __init__(self, folder: Path, writer: Executor) -> None:
        self._folder, self._writer = folder, writer
        self._added: list[Partition] = []
        self._writing: Future[None] | None = None

    def add(self, rows: pd.DataFrame) -> None:
        """The rows are compressed and written while the caller reads the next piece."""
        needed = 16 * rows.size + sum(partition.file.stat().st_size for partition in self.written())
        if (free := shutil.disk_usage(self._folder).free) < needed:  # DVC's cache will hold a copy of everything
            raise Refused(f"The disk has {free >> 20} MB free, and this ingest needs about {needed >> 20} MB more.")
        first, last = (rows["time"].iloc[place].value // 1000 for place in (0, -1))
        file = self._folder / f"{len(self._added) + 1:06d}_{first}_{last}.parquet"
        self._added.append(Partition(file.name, file))
        self._writing = self._writer.submit(_write, rows, file)

    def written(self, since: pd.Timestamp | None = None) -> list[Partition]:
        """Those that reach `since`, each complete on disk."""
        wanted = _overlapping(self._added, since, None)
        if self._writing and wanted[-1:] == self._added[-1:]:
            self._writing.result()
        return wanted

    def land(self, workspace: Workspace, sensor: str, simulated: bool) -> None:
        if not self.written():
            return
        number = 1 + max((int(stored.name.partition(".")[0]) for stored in partitions(workspace, sensor)), default=0)
        (workspace.data / sensor).mkdir(parents=True, exist_ok=True)
        self._folder.rename(workspace.data / sensor / f"{number:08d}.{'simulated' if simulated else 'plant'}")


@contextmanager
def drafting(workspace: Workspace) -> Iterator[Draft]:
    with scratch(workspace) as outside, ThreadPoolExecutor(1) as writer:
        (folder := outside / "ingest").mkdir()
        yield Draft(folder, writer)


def load(
    stored: Sequence[Partition], layout: Layout, since: pd.Timestamp | None = None, until: pd.Timestamp | None = None
) -> pd.DataFrame:
    return merge([_read(partition, since, until) for partition in _overlapping(stored, since, until)], layout)


def load_latest(
    stored: Sequence[Partition], layout: Layout, most: int, until: pd.Timestamp | None = None
) -> pd.DataFrame:
    """The newest `most` rows, so that time and memory stay flat as history grows."""
    names, since = pd.DataFrame(), None
    for partition in sorted(_overlapping(stored, None, until), key=lambda partition: partition.span[1], reverse=True):
        if since is not None and partition.span[1] < since:
            break
        names = pd.concat([names, _read(partition, since, until, layout.row_name)]).drop_duplicates()
        if len(names) > most:
            names = names.nlargest(most, "time")
            since = names["time"].min()
    return load(stored, layout, since, until)


def merge(tables: Iterable[pd.DataFrame], layout: Layout) -> pd.DataFrame:
    """One row for each name, cell by cell the last value given: a blank never erases."""
    tables = [table for table in tables if len(table)]
    types = {"time": UTC_TIME} | dict.fromkeys(layout.text, "str")
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    absent = [name for name in [*layout.required, *layout.labels] if name not in table]
    table = pd.concat(
        [table, *(pd.Series(index=table.index, name=name, dtype=types.get(name, "float64")) for name in absent)], axis=1
    )
    repeated = table.duplicated(layout.row_name, keep=False)
    if repeated.any():
        latest = table[repeated].groupby(layout.row_name, sort=False).last().copy().reset_index()
        table = pd.concat([table[~repeated], latest], ignore_index=True)
    # Copied into one block, so that a thousand sample columns act as one array from here on.
    columns = [*layout.known, *sorted(name for name in table.columns if name not in layout.known)]
    return table[columns].sort_values(layout.row_name, ignore_index=True).copy()


def _write(rows: pd.DataFrame, file: Path) -> None:
    # A dictionary pays for converter counts and IDs, and costs time on measurements.
    repetitive = [name for name, dtype in rows.dtypes.items() if dtype != np.float64 and name != "time"]
    rows.to_parquet(file, index=False, row_group_size=ROWS_PER_GROUP, compression="zstd", use_dictionary=repetitive)
    flush(file)


def _overlapping(
    stored: Sequence[Partition], since: pd.Timestamp | None, until: pd.Timestamp | None
) -> list[Partition]:
    return [p for p in stored if (since is None or p.span[1] >= since) and (until is None or p.span[0] <= until)]


def _read(
    partition: Partition, since: pd.Timestamp | None, until: pd.Timestamp | None, columns: list[str] | None = None
) -> pd.DataFrame:
    span = [("time", test, bound) for test, bound in ((">=", since), ("<=", until)) if bound is not None]
    return pd.read_parquet(partition.file, columns=columns, filters=span or None)
