"""The one way to score: the contest, the command line, Python, HTTP and MLflow all come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.sensor import Schema
from softgauge.data.array_rows import Columns
from softgauge.data.limit_checks import LimitChecks
from softgauge.data.screening import Screener
from softgauge.errors import Refused
from softgauge.inference.answers import Answers, SetAside
from softgauge.inference.bundle import Bundle
from softgauge.inference.label_rows import LabelRows
from softgauge.inference.late_labels import LateLabels
from softgauge.inference.plain_rows import Records
from softgauge.inference.step_reader import Step, StepReader, inputs
from softgauge.inference.stream import History, Stream
from softgauge.inference.stream_buffer import StreamBuffer

# A table, a list of rows, or one row.
Given = pd.DataFrame | Sequence[Mapping[str, Any]] | Mapping[str, Any] | pd.Series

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
        chosen = [name for name in self.bundle.columns if name not in schema.required]
        labels = schema.labels[:1] if self.bundle.correction or self.bundle.kind.takes_labels_alone else ()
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
        return inputs(table, self.schema)

    def stream(self, late_labels: LateLabels | None = None, history: History | None = None) -> Stream:
        """A stream with no rows yet, which carries on from `late_labels`."""
        late_labels = late_labels or self.late_labels()
        buffer = StreamBuffer(self.bundle.kind, self.schema, self._columns, self._screener, self._memory)
        return Stream(
            self.bundle,
            self.version,
            self.schema,
            buffer,
            late_labels,
            self._label_limits,
            self.excluded,
            history or self.history(),
        )

    def history(self) -> History | None:
        """Where a new stream finds the rows before its first."""
        return None

    def late_labels(self) -> LateLabels | None:
        """What a new stream starts from."""
        bundle = self.bundle
        if not (bundle.learner and self.schema.labels):
            return None
        # In format 1, a label belongs to the period that it falls in.
        has_own_times = bundle.learning and not self.schema.keys
        return LateLabels(bundle.learner, label_rows=LabelRows(bundle.kind) if has_own_times else None)

    def answers(self, rows: Given, stream: Stream | None = None, alone: bool = False) -> list[Answers | SetAside]:
        """Without a stream, or with a new one and `alone`, the rows stand by themselves."""
        alone = alone or stream is None
        return self.answer(self.reader.read(_table_or_records(rows), partial=not alone), stream or self.stream(), alone)

    def answer(self, step: Step, stream: Stream, alone: bool = False) -> list[Answers | SetAside]:
        unread = [] if step.set_aside is None else self.unread(step.set_aside)
        if step.only_labels and not alone:
            stream.note_labels(step.rows)
            return [stream.unscored(step.rows), *unread]
        return [*stream.step(step.rows, final=alone), *unread]

    def unread(self, set_aside: pd.DataFrame) -> list[SetAside]:
        lines = sorted(zip(set_aside["line"], set_aside["reason"], strict=True))
        reasons = np.array([f"row {line}: {why}" for line, why in lines if not why.startswith(_NO_LOSS)], object)
        if not len(reasons):
            return []
        zeros = np.zeros(len(reasons), np.int64)
        keys = {key: reasons if key in self.schema.text else zeros for key in self.schema.keys}
        return [SetAside(Answers.blank(self.bundle, zeros, keys, reasons, self.version))]

    @cached_property
    def reader(self) -> StepReader:
        return StepReader(self.schema, self.bundle.kind.settings.source, self._columns)

    @property
    def _memory(self) -> int:
        return self.bundle.memory

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self.schema, self.bundle.kind.derived_columns)

    @cached_property
    def _screener(self) -> Screener:
        return Screener(self.bundle.kind, self.bundle.limits, self.schema.known)

    @cached_property
    def _label_limits(self) -> LimitChecks:
        return LimitChecks([limit for limit in self.bundle.limits if limit.column in self.schema.labels])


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
