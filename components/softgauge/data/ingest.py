"""Adds exports to a sensor's stored rows, whole or not at all."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from softgauge.data import partitions, snapshots
from softgauge.data.reading import Reading, read_export
from softgauge.data.writing import write_table
from softgauge.errors import Refused
from softgauge.sensor import Layout, Sensor
from softgauge.workspace import Workspace


@dataclass(frozen=True)
class Ingested:
    sensor: str
    rows_read: int
    rows_kept: int
    rows_set_aside: int
    rows_new: int
    rows_changed: int
    set_aside_reasons: dict[str, int]
    set_aside_file: str | None
    unreadable_cells: dict[str, int]
    ignored_columns: list[str]
    simulated: bool
    data_version: str | None  # None in a dry run


def ingest(workspace: Workspace, sensor: Sensor, files: Sequence[Path], dry_run: bool = False) -> Ingested:
    layout = sensor.kind.layout
    readings = [read_export(file, layout, sensor.settings.source) for file in files]
    for file, reading in zip(files, readings, strict=True):
        if reading.table.empty:
            causes = reading.set_aside["reason"]
            raise Refused(f"{file} has no usable rows" + (f": {causes.mode()[0]}." if len(causes) else "."))
    incoming = partitions.merge([reading.table for reading in readings], layout)
    set_aside = pd.concat(
        reading.set_aside.assign(file=str(file)) for file, reading in zip(files, readings, strict=True)
    )

    version = listed_in = None
    with workspace.lock("data"):
        snapshots.check_complete(workspace)
        stored = partitions.partitions(workspace, sensor.name)
        simulated = _check_origin(workspace, sensor.name, readings, stored)
        overlap = partitions.load(stored, layout, incoming["time"].min(), incoming["time"].max())
        new, changed = _news(incoming, overlap, layout)
        if not dry_run:
            if len(set_aside):
                listed_in = workspace.set_aside(sensor.name) / f"ingest-{pd.Timestamp.now('UTC'):%Y%m%dT%H%M%S%f}.csv"
                write_table(set_aside[["file", "row", "reason"]], listed_in)
            if (new | changed).any():
                _check_space(workspace, incoming)
                partitions.append(workspace, sensor.name, incoming[new | changed], simulated)
            version, _ = snapshots.commit(workspace)

    kept = sum(len(reading.table) for reading in readings)
    return Ingested(
        sensor=sensor.name,
        rows_read=kept + len(set_aside),
        rows_kept=kept,
        rows_set_aside=len(set_aside),
        rows_new=int(new.sum()),
        rows_changed=int(changed.sum()),
        set_aside_reasons=dict(Counter(set_aside["reason"])),
        set_aside_file=str(listed_in) if listed_in else None,
        unreadable_cells=dict(sum((Counter(reading.unreadable_cells) for reading in readings), Counter())),
        ignored_columns=sorted({name for reading in readings for name in reading.ignored_columns}),
        simulated=simulated,
        data_version=version,
    )


def _check_origin(workspace: Workspace, sensor: str, readings: Sequence[Reading], stored: Sequence[Path]) -> bool:
    origins = {reading.simulated for reading in readings} | ({partitions.is_simulated(stored)} if stored else set())
    remedy = "Give the plant a workspace of its own with `softgauge init DIR`."
    if False in origins and workspace.demo_marker.exists():
        raise Refused("The demo ran in this workspace, so it takes simulated data only.", remedy)
    if len(origins) > 1:
        raise Refused(f"That would mix simulated and real rows in {sensor!r}.", remedy)
    return origins.pop()


def _news(incoming: pd.DataFrame, stored: pd.DataFrame, layout: Layout) -> tuple[pd.Series, pd.Series]:
    """Which incoming rows are new, and which give a stored row another value."""
    changed = pd.Series(False, index=incoming.index)
    if stored.empty:
        return ~changed, changed
    names = pd.MultiIndex.from_frame(incoming[layout.row_name])
    match = pd.Series(pd.MultiIndex.from_frame(stored[layout.row_name]).get_indexer(names), index=incoming.index)
    after = incoming[match >= 0]
    before = stored.reindex(columns=incoming.columns).iloc[match[match >= 0]].set_axis(after.index)
    changed[after.index] = (after.notna() & after.ne(before)).any(axis=1)
    return match < 0, changed


def _check_space(workspace: Workspace, rows: pd.DataFrame) -> None:
    needed = 2 * int(rows.memory_usage().sum())  # once in data/, once in DVC's cache
    if (free := shutil.disk_usage(workspace.root).free) < needed:
        raise Refused(f"The disk has {free >> 20} MB free, and this ingest may need {needed >> 20} MB.")
