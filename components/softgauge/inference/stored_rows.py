"""The rows and labels that a workspace holds for a sensor: those ingested, and those sent to `/step`."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from softgauge.core.rows import nanoseconds
from softgauge.core.sensor import Schema
from softgauge.data import partitions
from softgauge.inference.bundle import Bundle
from softgauge.inference.step_log import StepLog
from softgauge.storage.workspace import WorkspaceStorage

MOST_ROWS, MOST_CELLS = 100_000, 3_000_000  # the newest, from which a model's state is rebuilt
SCREENED_MEMORIES = 4  # how much further than a model reads, a frozen instrument is followed back

Stamp = tuple[object, ...]


def stamp(workspace: WorkspaceStorage, sensor: str, *others: Path) -> Stamp:
    """Changes with the sensor file, the ingested rows and `others`, and is cheap enough for every request."""
    return tuple(map(_changed, (workspace.sensor_file(sensor), workspace.data / sensor, *others)))


def latest(workspace: WorkspaceStorage, sensor: str, schema: Schema) -> pd.DataFrame:
    """The newest rows with their labels. Where a reading was both sent and ingested, the ingested one stands."""
    most, steps = min(MOST_ROWS, MOST_CELLS // len(schema.known)), StepLog(workspace, sensor)
    table = steps.with_labels(
        schema, lambda: partitions.load_latest(partitions.partitions(workspace, sensor), schema, most)
    )
    return partitions.merge([steps.rows(schema, most), table], schema)


def before(readings: pd.DataFrame, bundle: Bundle, time: int) -> pd.DataFrame:
    """Those of the `readings` that a row at that time may look back on, without its own period."""
    kind, times = bundle.kind, nanoseconds(readings["time"])
    start = int(kind.period_ends(np.array([time]))[0]) - max(kind.period_ns, 1)
    end, periods = int(np.searchsorted(times, start, side="right")), SCREENED_MEMORIES * bundle.memory
    first = min(int(np.searchsorted(times, start - periods * kind.period_ns)), max(end - periods, 0))
    earlier = readings[first:end]
    if earlier.empty or kind.schema.keys:
        return earlier[:0]
    return earlier.iloc[kind.bearing_on_later_rows(earlier, bundle.memory)]


def _changed(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        found = path.stat()
        return found.st_mtime_ns, found.st_size, found.st_nlink
    return None
