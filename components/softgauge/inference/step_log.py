"""What was sent to `/step`, so that a restart or another version can carry the stream on.

    served/SENSOR/stream/rows-N.jsonl    the newest readings
    served/SENSOR/stream/labels.jsonl    labels sent since the last ingest, which therefore overrule stored ones
    served/SENSOR/stream/waiting.jsonl   earlier labels, whose rows were not yet ingested. Ingested labels overrule them

A line is one row, with its time in nanoseconds.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock
from pydantic_core import from_json, to_json

from softgauge.core.rows import STOPPED
from softgauge.core.sensor import Kind, Schema
from softgauge.core.settings import Settings
from softgauge.data.partitions import merge
from softgauge.inference.answers import Answers, SetAside
from softgauge.inference.predictor import Predictor
from softgauge.inference.step_reader import Step
from softgauge.inference.stream import LATE
from softgauge.inference.stream_buffer import start_of_future
from softgauge.io.readers.names import Names
from softgauge.io.readers.times import utc_times
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

FILE_BYTES = 16 << 20  # of rows. The file before the one that is being written is kept too
MOST_LABELS = 200_000  # that are read for scoring

Row = dict[str, Any]


class StepLog:
    def __init__(self, workspace: WorkspaceStorage, sensor: str) -> None:
        self._folder = workspace.served(sensor) / "stream"
        self.labels_file = self._folder / "labels.jsonl"
        self._waiting_file = self._folder / "waiting.jsonl"
        self._rows_file: Path | None = None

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
        if read:
            self._append_rows([row | dict.fromkeys(kind.schema.labels) for row in read])

    def rows(self, schema: Schema, most: int) -> pd.DataFrame:
        lines = chain.from_iterable(map(reversed, map(_lines, reversed(self._rows_files()))))
        return _table(list(islice(_without_misdated(_parsed(lines)), most))[::-1], schema)

    def with_labels(self, schema: Schema, ingested: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The `ingested` table with the labels that were sent, the latest word on each standing."""
        # These first: an ingest may be moving them.
        sent, waiting = (
            _labels(_lines(file)[-MOST_LABELS:], schema) for file in (self.labels_file, self._waiting_file)
        )
        return merge([waiting, ingested(), sent], schema)

    @contextmanager
    def handing_over_labels(self, schema: Schema, until: pd.Timestamp) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """The waiting and the newly sent labels up to `until`. They are dropped once the caller has stored them."""
        if not self._folder.is_dir():
            yield _labels([], schema), _labels([], schema)
            return
        with self._labels_lock():
            waiting, sent = _lines(self._waiting_file), _lines(self.labels_file)

        def is_due(line: bytes) -> bool:
            return all(schema.labels[0] in row and row["time"] <= until.value for row in _parsed([line]))

        yield _labels([*filter(is_due, waiting)], schema), _labels([*filter(is_due, sent)], schema)
        if sent or any(map(is_due, waiting)):
            with self._labels_lock():
                _rewrite(self._waiting_file, [*filterfalse(is_due, [*waiting, *sent])])
                _rewrite(self.labels_file, _lines(self.labels_file)[len(sent) :])

    def forget_rows(self) -> None:
        for file in self._rows_files():
            file.unlink()

    def _append_rows(self, rows: list[Row]) -> None:
        self._rows_file = self._rows_file or next(reversed(self._rows_files()), self._folder / "rows-00000001.jsonl")
        if _append(self._rows_file, rows) > FILE_BYTES:
            for older in self._rows_files()[:-1]:
                older.unlink()
            self._rows_file = self._rows_file.with_stem(f"rows-{int(self._rows_file.stem[5:]) + 1:08d}")

    def _rows_files(self) -> list[Path]:
        return sorted(self._folder.glob("rows-*.jsonl"))

    def _labels_lock(self) -> FileLock:
        return FileLock(self._folder / "labels.lock")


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
    with suppress(FileNotFoundError):
        return [*filter(None, file.read_bytes().splitlines())]
    return []


def _parsed(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        with suppress(ValueError):
            yield from_json(line)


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
