"""What was sent to `/step`, so that a restart or another version can carry the stream on.

    served/SENSOR/stream/
        rows.jsonl                the newest readings
        rows-N_FIRST_LAST.jsonl   earlier ones, which no longer change
        labels.jsonl              labels sent since the last ingest, which therefore overrule stored ones
        waiting.jsonl             earlier labels, whose rows were not yet ingested. Ingested labels overrule them

A line is one row. Times are nanoseconds.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import blake2b
from itertools import accumulate, chain, filterfalse, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from pydantic_core import from_json, to_json

from softgauge.core.arrays import Ints
from softgauge.core.rows import STOPPED, nanoseconds
from softgauge.core.sensor import Kind, Schema
from softgauge.core.settings import Settings
from softgauge.data.partitions import Partition, load, merge
from softgauge.inference.answers import Answers, SetAside
from softgauge.inference.predictor import Predictor
from softgauge.inference.step_reader import Step
from softgauge.inference.stream import LATE
from softgauge.inference.stream_buffer import start_of_future
from softgauge.io.readers.names import Names
from softgauge.io.readers.times import utc_times
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

FILE_BYTES = 1 << 20  # of rows
KEPT_BYTES = 32 << 20  # of rows, unless a model learns: what it knows follows from all of them

_TIMED = re.compile(rb'(?:.*?,)??\{?"time":(-?\d+)[,}].*(?<=\})$')  # a whole line, and its time

Row = dict[str, Any]


class StepLog:
    def __init__(self, workspace: WorkspaceStorage, sensor: str) -> None:
        self.folder = workspace.served(sensor) / "stream"
        self.labels_file = self.folder / "labels.jsonl"
        self.waiting_file = self.folder / "waiting.jsonl"
        self.rows_file = self.folder / "rows.jsonl"

    def append(self, predictor: Predictor, step: Step, answered: Sequence[Answers | SetAside]) -> None:
        """Columns that this model does not read are kept too: the next one may."""
        kind, schema, read = predictor.bundle.kind, predictor.schema, step.records()
        if schema.labels:
            label = schema.labels[0]
            names = [*schema.row_name, label]
            if known := [{name: row[name] for name in names} for row in read if pd.notna(row.get(label))]:
                with self._labels_lock():
                    _append(self.labels_file, known)
        scored = [part for part in answered if isinstance(part, Answers) and len(part.time) and part.reasons[0] != LATE]
        if len(scored) < len(answered) or len(read) > len(step.rows):
            read = _among(scored, read, kind)
        if read and _append(self.rows_file, [row | dict.fromkeys(kind.schema.labels) for row in read]) > FILE_BYTES:
            self._close_rows_file(keep_all=predictor.bundle.correction is not None)

    def rows(self, schema: Schema, most: int) -> pd.DataFrame:
        lines = chain.from_iterable(map(reversed, map(_lines, reversed(self.rows_files()))))
        return _table(list(islice(_without_misdated(_parsed(lines)), most))[::-1], schema)

    def with_labels(self, schema: Schema, ingested: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The `ingested` table with the labels that were sent, the latest word on each standing."""
        # These first: an ingest may be moving them.
        sent, waiting = (_labels(_lines(file), schema) for file in (self.labels_file, self.waiting_file))
        return merge([waiting, ingested(), sent], schema)

    @contextmanager
    def handing_over_labels(self, schema: Schema, until: pd.Timestamp) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """The waiting and the newly sent labels up to `until`. They are dropped once the caller has stored them."""
        if not self.folder.is_dir():
            yield _labels([], schema), _labels([], schema)
            return
        with self._labels_lock():
            waiting, sent = _lines(self.waiting_file), _lines(self.labels_file)

        def is_due(line: bytes) -> bool:
            return all(schema.labels[0] in row and row["time"] <= until.value for row in _parsed([line]))

        yield _labels([*filter(is_due, waiting)], schema), _labels([*filter(is_due, sent)], schema)
        if sent or any(map(is_due, waiting)):
            with self._labels_lock():
                _rewrite(self.waiting_file, [*filterfalse(is_due, [*waiting, *sent])])
                _rewrite(self.labels_file, _lines(self.labels_file)[len(sent) :])

    def forget_rows(self) -> None:
        for file in self.rows_files():
            file.unlink()

    def rows_files(self) -> list[Path]:
        """The oldest first."""
        return sorted(self.folder.glob("rows*.jsonl"))

    def ingested_files(self, stored: Sequence[Partition], schema: Schema) -> list[Path]:
        """Of rows that a stream no longer catches up on, and whose times have all been ingested since."""
        found = []
        for file in self._beyond_kept():
            rows = _parsed(_lines(file))
            read = [row["time"] for row in rows if any(row[name] is not None for name in schema.readings_among(row))]
            times = pd.Series(utc_times(np.array(read, np.int64)))
            table = load(stored if read else [], schema, times.min(), times.max())
            if times.isin(with_readings(table, schema)["time"]).all():
                found.append(file)
        return found

    def _beyond_kept(self) -> list[Path]:
        closed = [file for file in reversed(self.rows_files()) if file != self.rows_file]
        newer = accumulate((file.stat().st_size for file in closed), initial=0)
        return [file for file, size in zip(closed, newer, strict=False) if size >= KEPT_BYTES]

    def _close_rows_file(self, keep_all: bool) -> None:
        closed, times = self.rows_files()[:-1], [row["time"] for row in _parsed(_lines(self.rows_file))]
        number = int(closed[-1].stem[5:13]) + 1 if closed else 1
        self.rows_file.rename(self.folder / f"rows-{number:08d}_{min(times)}_{max(times)}.jsonl")
        for file in () if keep_all else self._beyond_kept():
            file.unlink()

    def _labels_lock(self) -> FileLock:
        return FileLock(self.folder / "labels.lock")


def with_readings(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Without the rows that hold only a label."""
    return table[table[schema.readings(table)].notna().any(axis=1)]


def span_of(file: Path) -> tuple[int, int] | None:
    """The first and last time in a file of rows that no longer changes."""
    _, *span = file.stem.split("_")
    return (int(span[0]), int(span[1])) if span else None


class Logged:
    """One file of the log as it stands. Where it has only grown since `earlier`, only the new lines are read."""

    def __init__(self, file: Path, schema: Schema, earlier: Logged | None = None) -> None:
        content = _content(file)
        self._content: bytes = content if content.endswith(b"}") else content.rpartition(b"\n")[0]  # half written
        self._schema = schema
        self.times: Ints = np.zeros(0, np.int64)
        self.digests: Ints = self.times
        self._lines: list[bytes] = []
        self._parsed: tuple[range, list[pd.DataFrame]] = range(0), []  # some of the lines, as tables in their order
        start = 0
        if earlier and self._content.startswith(earlier._content):
            self.times, self.digests, self._lines = earlier.times, earlier.digests, earlier._lines
            self._parsed, start = earlier._parsed, len(earlier._content)
        if new := [*filter(None, map(_TIMED.match, self._content[start:].splitlines()))]:
            self._lines = [*self._lines, *(found.string for found in new)]
            self.times = np.r_[self.times, [int(found[1]) for found in new]]
            self.digests = np.r_[self.digests, [digest(found.string) for found in new]]

    def between(self, after: int, until: int) -> pd.DataFrame:
        """In the order in which they were sent, where that matters."""
        if not len(places := np.flatnonzero((self.times > after) & (self.times <= until))):
            return pd.DataFrame()
        (known, tables), first, beyond = self._parsed, int(places[0]), int(places[-1]) + 1
        if not known or first > known.stop or beyond < known.start:
            known, tables = range(first, first), []
        before, later = (self._tables(*span) for span in ((first, known.start), (known.stop, beyond)))
        table = pd.concat([*before, *tables, *later], ignore_index=True)
        self._parsed = range(min(first, known.start), max(beyond, known.stop)), [table]
        times = nanoseconds(table["time"])
        return table[(times > after) & (times <= until)]

    def _tables(self, first: int, beyond: int) -> list[pd.DataFrame]:
        return [_table(list(_parsed(self._lines[first:beyond])), self._schema)] if first < beyond else []


def digest(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)


def _among(answers: Sequence[Answers], rows: list[Row], kind: Kind[Settings]) -> list[Row]:
    names = {name for part in answers for name in zip(part.time, *part.keys.values(), strict=True)}
    ends = kind.period_ends(np.array([row["time"] for row in rows], np.int64))
    return [row for row, end in zip(rows, ends, strict=True) if (end, *map(row.get, kind.schema.keys)) in names]


def _append(file: Path, rows: Sequence[Mapping[str, Any]]) -> int:
    """Returns the file's size. Lines begin with the break, so that one cut short by a full disk spoils no other."""
    try:
        opened = file.open("ab", buffering=0)
    except FileNotFoundError:
        file.parent.mkdir(parents=True, exist_ok=True)
        opened = file.open("ab", buffering=0)
    with opened:
        opened.write(b"".join(b"\n" + to_json(row, inf_nan_mode="null") for row in rows))
        return opened.tell()


def _rewrite(file: Path, lines: list[bytes]) -> None:
    with written_whole(file) as draft:
        draft.write_bytes(b"\n".join(lines))


def _labels(lines: list[bytes], schema: Schema) -> pd.DataFrame:
    table = _table(list(_parsed(lines)), schema)
    return table[[*schema.row_name, *schema.labels]].dropna(subset=list(schema.labels[:1]))


def _lines(file: Path) -> list[bytes]:
    return [*filter(None, _content(file).splitlines())]


def _content(file: Path) -> bytes:
    with suppress(FileNotFoundError):
        return file.read_bytes()
    return b""


def _parsed(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        try:
            yield from_json(line)
        except ValueError:  # cut short by a full disk
            continue


def _without_misdated(newest_first: Iterator[Row]) -> Iterator[Row]:
    """Rows from the future are forgotten once the right times have resumed, as they are by a stream."""
    future, resumed = start_of_future(), False
    for row in newest_first:
        resumed = resumed or row["time"] <= future
        if row["time"] <= future or not resumed:
            yield row


def _table(rows: list[Row], schema: Schema) -> pd.DataFrame:
    """A column that the model of the time did not read is still spelt as it was sent."""
    names, wanted = Names(schema.known, {}), {*schema.known, STOPPED}
    ours = cache(lambda header: names.translate(header, remember=False))
    named = [
        {name: cell for name, cell in zip(ours(tuple(row)), row.values(), strict=True) if name in wanted}
        for row in rows
    ]
    table = pd.DataFrame(named)
    if not set(schema.row_name) <= set(table):  # nothing, or another kind's
        return merge([], schema)
    table = table.dropna(subset=schema.row_name)
    types = dict.fromkeys(schema.inputs, schema.input_dtype) | dict.fromkeys(schema.keys, "int64")
    columns = {
        name: cells.astype("str")
        if name in schema.text
        else pd.to_numeric(cells, errors="coerce").astype(np.dtype(types.get(str(name), "float64")))
        for name, cells in table.drop(columns="time").items()
    }
    return merge([pd.DataFrame({"time": utc_times(table["time"].to_numpy(np.int64)), **columns}, table.index)], schema)
