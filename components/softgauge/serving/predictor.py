"""The one way to score: the contest, the command line, Python, HTTP and MLflow all come through here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from softgauge.data.partitions import merge
from softgauge.errors import Refused
from softgauge.exports.reading import Reader
from softgauge.rows import STOPPED
from softgauge.sensor import Layout
from softgauge.serving.answers import Answers
from softgauge.serving.bundle import Bundle
from softgauge.serving.shortcut import Shortcut
from softgauge.serving.stream import Stream

# A table, a list of rows, or one row.
Given = pd.DataFrame | Sequence[Mapping[str, Any]] | Mapping[str, Any] | pd.Series


class Predictor:
    """`predict` may be called from many threads. `step` keeps state, and is for one at a time."""

    def __init__(self, bundle: Bundle, version: int | None = None) -> None:
        self.bundle = bundle
        self.version = version

    @cached_property
    def layout(self) -> Layout:
        """The columns that this model reads, and no others."""
        layout = self.bundle.kind.layout
        chosen = [name for name in self.bundle.model.columns if name not in layout.required]
        labels = layout.labels[:1] if self.bundle.correction else ()
        return replace(layout, optional=(*layout.optional, *chosen), labels=labels, open_ended=False)

    def predict(self, rows: Given) -> pd.DataFrame:
        """One row for each aligned row given, in time order. Columns are found by name."""
        return _frame(self.answers(rows))

    def step(self, rows: Given) -> pd.DataFrame:
        """The same for rows that follow those of the earlier steps."""
        return _frame(self.answers(rows, self._stream))

    def reset(self) -> None:
        """Forget the earlier steps."""
        vars(self).pop("_stream", None)

    def score(self, table: pd.DataFrame, since: pd.Timestamp | None = None) -> pd.DataFrame:
        """Score a table that has already been read. Rows before `since` serve as history only."""
        output = _frame(self.stream().step(self.inputs(table), since, final=True))
        return output if since is None else output[output["time"] >= since].reset_index(drop=True)

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.reindex(columns=[*self.layout.known, *[STOPPED] * (STOPPED in table)])

    def stream(self) -> Stream:
        return Stream(self.bundle, self.version, self.layout, self._shortcut)

    def answers(self, rows: Given, stream: Stream | None = None) -> list[Answers]:
        """Without a stream, the rows stand alone."""
        given, alone, stream = _table_or_records(rows), stream is None, stream or self.stream()
        if len(given) and not (len(given.columns) if isinstance(given, pd.DataFrame) else all(given)):
            raise Refused("A row has no cells.")
        if (answers := stream.usual_step(given)) is not None:
            return [answers]
        reader = Reader(self.layout, self.bundle.kind.settings.source, allow_partial=not alone)
        pieces = (
            list(reader.frame(given if isinstance(given, pd.DataFrame) else pd.DataFrame(given))) if len(given) else []
        )
        table = self.inputs(merge(pieces, self.layout))
        if table.empty and len(set_aside := reader.account.lines_set_aside()):
            raise Refused(f"No row can be scored: {set_aside['reason'].iloc[0]}.")
        only_labels = {*self.layout.row_name, *self.layout.labels, *self.layout.text}
        if not alone and all(only_labels.issuperset(piece.columns) for piece in pieces):
            return [stream.late_step(table)]
        return stream.step(table, final=alone)

    @cached_property
    def _shortcut(self) -> Shortcut:
        return Shortcut(self.bundle.kind, self.layout, self.bundle.limits)

    @cached_property
    def _stream(self) -> Stream:
        return self.stream()


def _table_or_records(rows: Given) -> pd.DataFrame | Sequence[Mapping[str, Any]]:
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, pd.Series):
        return [{str(name): value for name, value in rows.items()}]
    if isinstance(rows, Mapping):
        return [rows]
    if not (isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows)):
        raise Refused(f"Rows must be a DataFrame, a dict or a list of dicts, not this {type(rows).__name__}.")
    return rows


def _frame(answers: list[Answers]) -> pd.DataFrame:
    if len(answers) == 1:
        return answers[0].frame()
    return pd.concat([part.frame() for part in answers]).sort_values(["time", *answers[0].keys], ignore_index=True)
