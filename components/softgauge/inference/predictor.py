"""The one way to score: the contest, the command line, Python, HTTP and MLflow all come through here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.rows import STOPPED
from softgauge.core.sensor import Schema
from softgauge.data.partitions import merge
from softgauge.errors import Refused
from softgauge.inference.answers import Answers, SetAside
from softgauge.inference.bundle import Bundle
from softgauge.inference.fast_path import FastPath
from softgauge.inference.late_labels import LateLabels
from softgauge.inference.stream import Stream
from softgauge.io.readers.names import Names
from softgauge.io.readers.reading import Reader

# A table, a list of rows, or one row.
Given = pd.DataFrame | Sequence[Mapping[str, Any]] | Mapping[str, Any] | pd.Series
Records = Sequence[Mapping[str, Any]]

MOST_OTHER_KEYS = 50  # that the model does not read. Some may be a long layout's, or a quality code
# Rows that the reader drops at no loss: a copy, another sensor's tag, a historian's marker.
_NO_LOSS = ("repeats an earlier row", "its tag is not", "marks a stop")


class Predictor:
    """`predict` may be called from many threads. `step` keeps state, and is for one at a time."""

    def __init__(self, bundle: Bundle, version: int | None = None) -> None:
        self.bundle = bundle
        self.version = version
        self.excluded: list[tuple[pd.Timestamp, pd.Timestamp]] = []
        self._stream: Stream | None = None

    @cached_property
    def schema(self) -> Schema:
        """The columns that this model reads, and no others."""
        schema = self.bundle.kind.schema
        chosen = [name for name in self.bundle.model.columns if name not in schema.required]
        labels = schema.labels[:1] if self.bundle.correction else ()
        return replace(schema, optional=(*schema.optional, *chosen), labels=labels, open_ended=False)

    def predict(self, rows: Given) -> pd.DataFrame:
        """One row for each aligned row given, in time order. Columns are found by name."""
        return _frame(self.answers(rows))

    def step(self, rows: Given) -> pd.DataFrame:
        """The same for rows that follow those of the earlier steps."""
        self._stream = self._stream or self.stream()
        return _frame(self.answers(rows, self._stream))

    def reset(self) -> None:
        """Forget the earlier steps."""
        self._stream = None

    def score(
        self, table: pd.DataFrame, since: pd.Timestamp | None = None, stream: Stream | None = None
    ) -> pd.DataFrame:
        """Score a table that has already been read. Rows before `since` serve as history only."""
        stream = stream or self.stream()
        output = _frame(stream.step(self.inputs(table), None if stream.learns else since, final=True))
        return output if since is None else output[output["time"] >= since].reset_index(drop=True)

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.reindex(columns=[*self.schema.known, *[STOPPED] * (STOPPED in table)])

    def stream(self, late_labels: LateLabels | None = None) -> Stream:
        """A stream with no rows yet, which carries on from `late_labels`."""
        late_labels = late_labels or self.late_labels()
        return Stream(self.bundle, self.version, self.schema, self._fast_path, late_labels, self.excluded)

    def late_labels(self) -> LateLabels | None:
        """What a new stream starts from."""
        return LateLabels(self.bundle.correction) if self.bundle.correction and self.schema.labels else None

    def answers(self, rows: Given, stream: Stream | None = None, alone: bool = False) -> list[Answers | SetAside]:
        """Without a stream, or with a new one and `alone`, the rows stand by themselves."""
        given, alone, stream = _table_or_records(rows), alone or stream is None, stream or self.stream()
        if len(given) and not (len(given.columns) if isinstance(given, pd.DataFrame) else all(given)):
            raise Refused("A row has no cells.")
        if (answers := stream.usual_step(given)) is not None:
            return [answers]
        reader = Reader(self.schema, self.bundle.kind.settings.source, allow_partial=not alone)
        pieces = self.read(given, reader)
        table = self.inputs(merge(pieces, self.schema))
        set_aside = reader.account.lines_set_aside()
        if table.empty and len(set_aside):
            raise Refused(f"No row can be scored: {set_aside['reason'].iloc[0]}.")
        only_labels = {*self.schema.row_name, *self.schema.labels, *self.schema.text}
        if not alone and all(only_labels.issuperset(piece.columns) for piece in pieces):
            stream.note_labels(table)
            return [stream.unscored(table), *self.unread(set_aside)]
        return [*stream.step(table, final=alone), *self.unread(set_aside)]

    def read(self, given: pd.DataFrame | Records, reader: Reader) -> list[pd.DataFrame]:
        frame = given if isinstance(given, pd.DataFrame) else self._tabulated(given)
        return list(reader.frame(frame)) if len(given) else []

    def _tabulated(self, rows: Records) -> pd.DataFrame:
        """If each row had a key of its own, a column for every key would take quadratic time."""
        counts = Counter(key for row in rows for key in row)
        if len(counts) * len(rows) <= 2 * counts.total():
            return pd.DataFrame(rows)
        names = Names(self.schema.known, self.bundle.kind.settings.source.columns)
        unwanted = set([key for key, _ in counts.most_common() if not names.knows(str(key))][MOST_OTHER_KEYS:])
        kept = [key for key in counts if key not in unwanted]
        if len(kept) > 2 * len(self.schema.known) + 2 * MOST_OTHER_KEYS:
            raise Refused("The rows spell the sensor's columns in too many ways.")
        return pd.DataFrame(rows, columns=kept)

    def unread(self, set_aside: pd.DataFrame) -> list[SetAside]:
        lines = sorted(zip(set_aside["line"], set_aside["reason"], strict=True))
        reasons = np.array([f"row {line}: {why}" for line, why in lines if not why.startswith(_NO_LOSS)], object)
        if not len(reasons):
            return []
        zeros = np.zeros(len(reasons), np.int64)
        keys = {key: reasons if key in self.schema.text else zeros for key in self.schema.keys}
        return [SetAside(Answers.blank(self.bundle.kind, zeros, keys, reasons, self.version))]

    @cached_property
    def _fast_path(self) -> FastPath:
        return FastPath(self.bundle.kind, self.schema, self.bundle.limits)


def _table_or_records(rows: Given) -> pd.DataFrame | Records:
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        return [{str(name): value for name, value in rows.items()}]
    if isinstance(rows, Mapping):
        return [rows]
    if not (isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows)):
        raise Refused(f"Rows must be a DataFrame, a dict or a list of dicts, not this {type(rows).__name__}.")
    return rows


def _frame(answers: Sequence[Answers | SetAside]) -> pd.DataFrame:
    if len(answers) == 1:
        return answers[0].frame()
    table = pd.concat([part.frame() for part in answers])
    return table.sort_values(
        list(table.columns[: table.columns.str.startswith("prediction").argmax()]), ignore_index=True
    )
