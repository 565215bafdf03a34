"""The rows and labels that a workspace holds for a sensor: those ingested, and those sent to `/step`.

Times are nanoseconds. A span runs from just after its first time, until its last.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from softgauge.core.arrays import Ints
from softgauge.core.rows import nanoseconds
from softgauge.core.sensor import Schema
from softgauge.data import partitions
from softgauge.inference.learning_events import DAWN, DOOM, LearningEvents, events_file
from softgauge.inference.step_log import Logged, StepLog, digest, span_of, with_readings
from softgauge.inference.step_reader import inputs
from softgauge.inference.stream_buffer import start_of_future
from softgauge.storage.workspace import WorkspaceStorage

MOST_ROWS, MOST_CELLS = 100_000, 3_000_000  # that are read at once
RECENT_ROWS = 4096  # of the ingested ones, which are kept at hand
MARK_EVERY = 64  # rows
BYTES_A_CELL = 24  # in the log of steps, roughly

Stamp = tuple[tuple[int, int, int] | None, ...]


class Watch:
    """Its stamp changes with any of these files or folders, and is cheap enough for every request."""

    def __init__(self, *paths: Path) -> None:
        self._paths = [*map(str, paths)]

    def stamp(self) -> Stamp:
        return tuple(map(_changed, self._paths))


def watch_of(workspace: WorkspaceStorage, sensor: str) -> Watch:
    """On all that a `StoredRows` is read from. The ingested rows come first."""
    steps = StepLog(workspace, sensor)
    return Watch(
        workspace.data / sensor, events_file(workspace, sensor), steps.labels_file, steps.rows_file, steps.folder
    )


class StoredRows:
    """As they stood when it was made. What has not changed since `earlier` is not read again."""

    def __init__(
        self, workspace: WorkspaceStorage, sensor: str, schema: Schema, earlier: StoredRows | None = None
    ) -> None:
        self.stamp, self._schema, steps = watch_of(workspace, sensor).stamp(), schema, StepLog(workspace, sensor)
        self.most = min(MOST_ROWS, MOST_CELLS // len(schema.known))
        self.events = LearningEvents.read(workspace, sensor)
        self._logged: dict[Path, Logged] = {}
        known = earlier._logged if earlier else {}

        def read(file: Path) -> Logged:
            return self._logged.setdefault(file, Logged(file, schema, known.get(file)))

        # In this order, and before the ingested rows: an ingest may be moving labels, and `serve` closing its file.
        self._sent, self._waiting = (
            [read(file)] if schema.labels else [] for file in (steps.labels_file, steps.waiting_file)
        )
        read(steps.rows_file)
        self._stepped = {file: span_of(file) for file in [*steps.rows_files(), steps.rows_file]}
        for file in [file for file, span in self._stepped.items() if not span and file not in self._logged]:
            read(file)
        self._closed: dict[int, Logged] = earlier._closed if earlier else {}  # the last few that were read
        same = earlier and earlier.stamp[0] == self.stamp[0]
        self._ingested: _Ingested = earlier._ingested if earlier and same else _Ingested(workspace, sensor, schema)

    def between(self, after: int, until: int) -> pd.DataFrame:
        """Where a reading was both sent and ingested, the ingested one stands. Of a label, the latest word does."""
        waiting, sent = ([log.between(after, until) for log in logs] for logs in (self._waiting, self._sent))
        stepped = [self._steps_in(file, after, until) for file in self._files_of_steps(after, until)]
        return self._merged([*stepped, *waiting, self._ingested.between(after, until), *sent])

    def readings(self, until: int, count: int, span: int = 0) -> pd.DataFrame:
        """The last `count` rows until then that have a reading, and all in the `span` before then, up to `most`."""
        wanted = 2 * count
        while True:
            table = self._latest(until, wanted := min(wanted, self.most))
            readings = with_readings(table, self._schema)
            times = nanoseconds(readings["time"])
            if len(table) < wanted or wanted == self.most or (len(times) >= count and times[0] <= until - span):
                inside = int(np.searchsorted(times, until - span, side="right"))
                return readings[min(inside, max(len(times) - count, 0)) :]
            wanted *= 4

    @cached_property
    def newest_reading(self) -> int:
        return int(nanoseconds(self.readings(DOOM, 1)["time"]).max(initial=DAWN))

    def newest_label(self) -> int:
        """One that is dated in the future, and after every reading, is a slip."""
        label, until = self._schema.labels[0], max(start_of_future(), self.newest_reading)
        for after in [*reversed(self.edges(DAWN, self.most // 2)), DAWN]:
            if after < until:
                if len(table := self.between(after, until).dropna(subset=[label])):
                    return int(nanoseconds(table["time"])[-1])
                until = after
        return DAWN

    def edges(self, after: int, rows: int) -> list[int]:
        """Times that cut what follows `after` into spans of about that many rows."""
        marks = [self._ingested.marks(after), *(log.times[::MARK_EVERY] for log in self._logged.values())]
        for file in self._files_of_steps(after, DOOM):
            if (span := self._stepped[file]) and (changed := _changed(str(file))):
                marks.append(_marks(*span, changed[1] // (BYTES_A_CELL * len(self._schema.known))))
        every, step = np.sort(np.concatenate(marks)), max(rows // MARK_EVERY, 1)
        return [*map(int, np.unique(every[every > after][step::step]))]

    def digest_until(self, time: int) -> str:
        """Of all that bears on the rows until then."""
        times, digests = self._entries
        return blake2b(digests[: np.searchsorted(times, time, side="right")].tobytes(), digest_size=16).hexdigest()

    def first_difference(self, other: StoredRows) -> int:
        """No row or label before this time differs between the two."""
        (times, digests), (other_times, other_digests) = self._entries, other._entries
        shared = min(len(times), len(other_times))
        place = int(np.r_[digests[:shared] != other_digests[:shared], True].argmax())
        return int(min([DOOM, *times[place : place + 1], *other_times[place : place + 1]]))

    @cached_property
    def _entries(self) -> tuple[Ints, Ints]:
        """In time order, a digest of each file that never changes, of each line of the others, and of each event."""
        whole = [(span[0], _digest_of(file)) for file, span in self._stepped.items() if span]
        events = zip(self.events.labels, self.events.events, strict=True)
        whole += [(label + 1, digest(event.model_dump_json().encode())) for label, event in events]
        logs = [*(log for file, log in self._logged.items() if file in self._stepped), *self._waiting, *self._sent]
        parts = [np.array([*self._ingested.entries, *whole], np.int64).reshape(-1, 2).T]
        times, digests = np.hstack([*parts, *(np.stack([log.times, log.digests]) for log in logs)])
        order = np.argsort(times, kind="stable")
        return times[order], digests[order]

    def _latest(self, until: int, count: int) -> pd.DataFrame:
        stepped: list[pd.DataFrame] = []
        for file in reversed([*self._files_of_steps(DAWN, until)]):
            if sum(map(len, stepped)) < count:
                stepped.insert(0, self._steps_in(file, DAWN, until))
        return self._merged([*stepped, self._ingested.latest(until, count)]).tail(count)

    def _files_of_steps(self, after: int, until: int) -> Iterator[Path]:
        return (file for file, span in self._stepped.items() if not span or (span[1] > after and span[0] <= until))

    def _steps_in(self, file: Path, after: int, until: int) -> pd.DataFrame:
        return self._log(file).between(after, min(until, self._last_believed))

    def _log(self, file: Path) -> Logged:
        if not (log := self._logged.get(file) or self._closed.get(key := _digest_of(file))):
            self._closed = {**dict([*self._closed.items()][-3:]), key: (log := Logged(file, self._schema))}
        return log

    @cached_property
    def _last_believed(self) -> int:
        """Rows from the future are forgotten once the right times have resumed, as they are by a stream."""
        future, last_times = start_of_future(), (self._log(file).times[-1:] for file in reversed(self._stepped))
        return future if next((times[0] for times in last_times if len(times)), DAWN) <= future else DOOM

    def _merged(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return inputs(partitions.merge(tables, self._schema), self._schema)


class _Ingested:
    def __init__(self, workspace: WorkspaceStorage, sensor: str, schema: Schema) -> None:
        self._files, self._schema = partitions.partitions(workspace, sensor), schema
        self._marks: dict[str, Ints] = {}

    def between(self, after: int, until: int) -> pd.DataFrame:
        table = self._recent
        if len(table) >= RECENT_ROWS and after < table["time"].iloc[0].value:
            table = inputs(partitions.load(self._files, self._schema, _bound(after), _bound(until)), self._schema)
        times = nanoseconds(table["time"])
        return table[(times > after) & (times <= until)]

    def latest(self, until: int, count: int) -> pd.DataFrame:
        earlier = self._recent[: np.searchsorted(nanoseconds(self._recent["time"]), until, side="right")]
        if len(earlier) >= count or len(self._recent) < RECENT_ROWS:
            return earlier.tail(count)
        return inputs(partitions.load_latest(self._files, self._schema, count, _bound(until)), self._schema)

    def marks(self, after: int) -> Ints:
        """A time for every so many rows, as if those of a file were evenly spread."""
        files = partitions.overlapping(self._files, _bound(after), None)
        for each in (each for each in files if each.name not in self._marks):
            first, last = (end.value for end in each.span)
            self._marks[each.name] = _marks(first, last, pyarrow.parquet.read_metadata(each.file).num_rows)
        return np.concatenate([np.zeros(0, np.int64), *(self._marks[each.name] for each in files)])

    @cached_property
    def entries(self) -> list[tuple[int, int]]:
        return [(each.span[0].value, _digest_of(each.file)) for each in self._files]

    @cached_property
    def _recent(self) -> pd.DataFrame:
        return inputs(partitions.load_latest(self._files, self._schema, RECENT_ROWS), self._schema)


def _marks(first: int, last: int, rows: int) -> Ints:
    return np.linspace(first, last, rows // MARK_EVERY + 1).astype(np.int64)


def _bound(time: int) -> pd.Timestamp | None:
    return pd.Timestamp(time // 1000, unit="us", tz="UTC") if DAWN < time < DOOM else None


def _digest_of(file: Path) -> int:
    changed = _changed(str(file))
    return digest(f"{file.parent.name}/{file.name} {changed and changed[:2]}".encode())


def _changed(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)  # noqa: PTH116  A Path costs as much again.
    except FileNotFoundError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_nlink
