"""Adds exports to a sensor's stored rows, whole or not at all, a bounded piece at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from softgauge.data import partitions, snapshots
from softgauge.data.partitions import Partition
from softgauge.data.writing import write_table
from softgauge.errors import Refused
from softgauge.exports.columns import Account
from softgauge.exports.reading import Reader
from softgauge.sensor import Layout, Sensor
from softgauge.settings import Source
from softgauge.workspace import Workspace

SHOWN_WORDS = 20


@dataclass(frozen=True)
class Ingested:
    sensor: str
    rows_read: int  # lines of a wide export, readings of any other
    rows_kept: int
    rows_set_aside: int
    rows_new: int  # in the sensor's table
    rows_changed: int
    set_aside_reasons: dict[str, int]
    set_aside: list[dict[str, object]]  # the first few, with file and line
    set_aside_file: str | None  # all of them
    gaps: dict[str, int]  # cells that held no usable number, by column
    gap_causes: dict[str, int]
    ignored_columns: list[str]
    simulated: bool
    data_version: str | None  # None in a dry run


def ingest(
    workspace: Workspace, sensor: Sensor, files: Sequence[Path], dry_run: bool = False, source: Source | None = None
) -> Ingested:
    layout, accounts = sensor.kind.layout, list[tuple[Path, Account]]()
    version = listed_in = None
    counts: Counter[str] = Counter()
    with workspace.lock("data"), partitions.drafting(workspace) as draft:
        snapshots.catch_up(workspace)
        snapshots.check_complete(workspace)
        stored = partitions.partitions(workspace, sensor.name)
        for file in files:
            spellings = partitions.column_names([*stored, *draft.written()]) if layout.open_ended else []
            reader = Reader(layout, source or sensor.settings.source, spellings, allow_partial=True)
            for piece in reader.file(file):
                new, changed = _news(piece, [*stored, *draft.written(since=piece["time"].iloc[0])], layout)
                counts.update(new=int(new.sum()), changed=int(changed.sum()))
                if (new | changed).any():
                    draft.add(piece if new.all() else piece[new | changed])
            if not reader.account.rows_kept:
                causes = reader.account.lines_set_aside()["reason"]
                raise Refused(f"{file} has no usable rows" + (f": {causes.mode()[0]}." if len(causes) else "."))
            accounts.append((file, reader.account))

        simulated = _check_origin(workspace, sensor.name, {account.simulated for _, account in accounts}, stored)
        set_aside = pd.concat(account.lines_set_aside().assign(file=str(file)) for file, account in accounts)
        set_aside = set_aside[["file", "line", "reason"]]
        if not dry_run:
            if len(set_aside):
                listed_in = workspace.set_aside(sensor.name) / f"ingest-{pd.Timestamp.now('UTC'):%Y%m%dT%H%M%S%f}.csv"
                write_table(set_aside, listed_in)
            draft.land(workspace, sensor.name, simulated)
            version = snapshots.commit(workspace)

    kept = sum(account.rows_kept for _, account in accounts)
    return Ingested(
        sensor=sensor.name,
        rows_read=kept + len(set_aside),
        rows_kept=kept,
        rows_set_aside=len(set_aside),
        rows_new=counts["new"],
        rows_changed=counts["changed"],
        set_aside_reasons=dict(Counter(set_aside["reason"])),
        set_aside=[{str(key): value for key, value in row.items()} for row in set_aside.head(20).to_dict("records")],
        set_aside_file=str(listed_in) if listed_in else None,
        gaps=dict(sum((account.gaps for _, account in accounts), Counter())),
        gap_causes=dict(sum((account.words for _, account in accounts), Counter[str]()).most_common(SHOWN_WORDS)),
        ignored_columns=list(dict.fromkeys(name for _, account in accounts for name in account.ignored)),
        simulated=simulated,
        data_version=version,
    )


def _check_origin(workspace: Workspace, sensor: str, origins: set[bool], stored: Sequence[Partition]) -> bool:
    origins |= {partitions.is_simulated(stored)} if stored else set()
    remedy = "Give the plant a workspace of its own with `softgauge init DIR`."
    if False in origins and workspace.demo_marker.exists():
        raise Refused("The demo ran in this workspace, so it takes simulated data only.", remedy)
    if len(origins) > 1:
        raise Refused(f"That would mix simulated and real rows in {sensor!r}.", remedy)
    return origins.pop()


def _news(incoming: pd.DataFrame, stored: Sequence[Partition], layout: Layout) -> tuple[pd.Series, pd.Series]:
    """Which incoming rows are new, and which give a stored row another value."""
    changed = pd.Series(False, index=incoming.index)
    overlap = partitions.load(stored, layout, incoming["time"].iloc[0], incoming["time"].iloc[-1])
    if overlap.empty:
        return ~changed, changed
    names = pd.MultiIndex.from_frame(incoming[layout.row_name])
    match = pd.Series(pd.MultiIndex.from_frame(overlap[layout.row_name]).get_indexer(names), index=incoming.index)
    after = incoming[match >= 0]
    before = overlap.reindex(columns=incoming.columns).iloc[match[match >= 0]].set_axis(after.index)
    changed[after.index] = (after.notna() & after.ne(before)).any(axis=1)
    return match < 0, changed
