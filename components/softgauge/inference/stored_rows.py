"""The rows and labels that a workspace holds for a sensor: those ingested, and those sent to `/step`."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from softgauge.core.sensor import Kind, Layout
from softgauge.core.settings import Settings
from softgauge.data import partitions
from softgauge.inference.step_log import StepLog
from softgauge.storage.workspace import Workspace

MOST_ROWS, MOST_CELLS = 100_000, 3_000_000  # the newest, from which a model's state is rebuilt

Stamp = tuple[object, ...]


def stamp(workspace: Workspace, sensor: str, *others: Path) -> Stamp:
    """Changes with the sensor file, the ingested rows and `others`, and is cheap enough for every request."""
    return tuple(map(_changed, (workspace.sensor_file(sensor), workspace.data / sensor, *others)))


def labels(workspace: Workspace, sensor: str, kind: Kind[Settings], since: pd.Timestamp | None = None) -> pd.DataFrame:
    """Row names and labels, at their own times."""
    layout, columns = kind.layout, [*kind.layout.row_name, *kind.layout.labels[:1]]
    table = StepLog(workspace, sensor).with_labels(
        layout, lambda: partitions.load(partitions.partitions(workspace, sensor), layout, since)[columns]
    )
    table = table[columns].dropna()
    return (table if since is None else table[table["time"] >= since]).reset_index(drop=True)


def latest(workspace: Workspace, sensor: str, layout: Layout) -> pd.DataFrame:
    """The newest rows with their labels. Where a reading was both sent and ingested, the ingested one stands."""
    most, steps = min(MOST_ROWS, MOST_CELLS // len(layout.known)), StepLog(workspace, sensor)
    table = steps.with_labels(
        layout, lambda: partitions.load_latest(partitions.partitions(workspace, sensor), layout, most)
    )
    return partitions.merge([steps.rows(layout, most), table], layout)


def _changed(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        found = path.stat()
        return found.st_mtime_ns, found.st_size, found.st_nlink
    return None
