"""A sensor's stored rows: Parquet files that are added and never changed. A later file's values win."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from softgauge.data.times import UTC_TIME
from softgauge.sensor import Layout
from softgauge.workspace import Workspace, written_whole

ROWS_PER_GROUP = 16_384  # small enough that reading a time range skips most of a large file


def partitions(workspace: Workspace, sensor: str) -> list[Path]:
    return sorted((workspace.data / sensor).glob("*.parquet"))


def is_simulated(names: Iterable[str | Path]) -> bool:
    return any(str(name).endswith(".simulated.parquet") for name in names)


def append(workspace: Workspace, sensor: str, rows: pd.DataFrame, simulated: bool) -> None:
    number = 1 + max((int(file.name.partition(".")[0]) for file in partitions(workspace, sensor)), default=0)
    file = workspace.data / sensor / f"{number:08d}.{'simulated' if simulated else 'plant'}.parquet"
    # Drafted outside data/, where a half-written file would become part of a snapshot.
    with written_whole(file, drafts=workspace.state("drafts")) as draft:
        rows.to_parquet(draft, index=False, row_group_size=ROWS_PER_GROUP, compression="zstd")


def load(
    files: Sequence[Path], layout: Layout, since: pd.Timestamp | None = None, until: pd.Timestamp | None = None
) -> pd.DataFrame:
    span = [("time", test, bound) for test, bound in ((">=", since), ("<=", until)) if bound is not None]
    return merge([pd.read_parquet(file, filters=span or None) for file in files], layout)


def load_latest(files: Sequence[Path], layout: Layout, most: int, until: pd.Timestamp | None = None) -> pd.DataFrame:
    """The newest `most` rows, so that memory stays flat as history grows."""
    span = None if until is None else [("time", "<=", until)]
    names = [pd.read_parquet(file, columns=layout.row_name, filters=span) for file in files]
    times = pd.concat(names).drop_duplicates()["time"] if names else pd.Series()
    return load(files, layout, times.nlargest(most).iloc[-1] if len(times) > most else None, until)


def newest_time(files: Sequence[Path]) -> pd.Timestamp:
    newest: pd.Timestamp = max(pd.read_parquet(file, columns=["time"])["time"].max() for file in files)
    return newest


def merge(tables: Sequence[pd.DataFrame], layout: Layout) -> pd.DataFrame:
    """One row for each name, cell by cell the last value given: a blank never erases."""
    tables = [table for table in tables if len(table)]
    if not tables:
        types = {"time": UTC_TIME} | dict.fromkeys(layout.text, "str")
        tables = [pd.DataFrame({name: pd.Series(dtype=types.get(name, "float64")) for name in layout.required})]
    table = pd.concat(tables, ignore_index=True)
    repeated = table.duplicated(layout.row_name, keep=False)
    if repeated.any():
        latest = table[repeated].groupby(layout.row_name, sort=False).last().copy().reset_index()
        table = pd.concat([table[~repeated], latest], ignore_index=True)
    # Copied into one block, so that a thousand sample columns act as one array from here on.
    table = table.sort_values(layout.row_name, ignore_index=True).copy()
    return table.assign(**{name: np.nan for name in layout.labels if name not in table})
