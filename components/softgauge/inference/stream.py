"""Scores rows that follow those it has seen. A batch is a stream's only step, so the two cannot differ."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Texts
from softgauge.core.rows import SET_ASIDE, Rows, nanoseconds
from softgauge.core.sensor import Schema
from softgauge.data.screening import screen
from softgauge.inference.answers import Answers
from softgauge.inference.bundle import Bundle
from softgauge.inference.fast_path import FastPath
from softgauge.inference.intervals import quality_reasons
from softgauge.inference.late_labels import LateLabels, Name
from softgauge.inference.stream_buffer import StreamBuffer

LATE = "the row is not later than those already scored; a label on it is still used"


class Stream:
    def __init__(
        self,
        bundle: Bundle,
        version: int | None,
        schema: Schema,
        fast_path: FastPath,
        late_labels: LateLabels | None,
        excluded: Sequence[tuple[pd.Timestamp, pd.Timestamp]],
    ) -> None:
        """Labels from the `excluded` periods teach nothing."""
        self.late_labels = late_labels
        self._bundle, self._version, self._schema, self._fast_path = bundle, version, schema, fast_path
        self._kind = kind = bundle.kind
        widths = bundle.half_widths or dict.fromkeys(("ok", "degraded"), [np.nan] * len(kind.output_suffixes))
        self._widths = np.array([widths["ok"], widths["degraded"]])
        self._buffer, self._tally = StreamBuffer(kind, self._schema, self._fast_path), kind.tally()
        self._feedback = kind.interval_feedback() if bundle.half_widths else None
        self._excluded = [(start.value, end.value) for start, end in excluded]

    def usual_step(self, given: pd.DataFrame | Sequence[Mapping[str, Any]]) -> Answers | None:
        """None, with nothing changed, unless the rows can take the fast path."""
        buffer = self._buffer
        new = self._fast_path.screened(given, buffer.recent) if buffer.is_calm else None
        if new is None or buffer.late(new).any() or buffer.is_ahead_of(new):
            return None
        rows, keys = buffer.extend(new), self._keys(new)
        if self.late_labels:
            self._note(_names(new.time, keys), new.time, new.column(self._schema.labels[0]))
        labels = new.column(self._kind.measured_column) if self._kind.measured_column else None
        everywhere = np.arange(len(new))
        answers = self._answer(
            new.time, keys, np.full(len(new), "", object), labels, rows, everywhere + len(rows) - len(new), everywhere
        )
        answers.as_given = True
        return answers

    def step(self, table: pd.DataFrame, since: pd.Timestamp | None = None, final: bool = False) -> list[Answers]:
        """`table` has been read. Rows before `since` get no answer. After a `final` step, nothing is remembered."""
        given = Rows(table)
        self.note_labels(table)
        if self._buffer.is_ahead_of(given):
            self._buffer.drop_future()
        if (late := self._buffer.late(given)).any():
            self._buffer.drop_misdated(Rows(table[late]))
            late = self._buffer.late(given)
        answers = [self.unscored(table[late])] if late.any() else []
        if answers and late.all():
            return answers
        if len(given):
            self._buffer.close_period_before(int(given.time[~late][0]))
        table = self._buffer.joined(table[~late] if answers else table)
        screened = screen(self._kind, table, self._bundle.limits, judge_labels=False)
        aligned, rows, usable = Rows(screened.table), screened.rows(), screened.usable.to_numpy()
        keys = self._keys(aligned)
        wanted = ~self._buffer.late(aligned)
        if since is not None:
            wanted &= aligned.time >= since.value
        if not final:
            self._buffer.replace(table, screened, rows)

        label = self._kind.measured_column
        labels = screened.table[label].where(usable).to_numpy(dtype=float)[wanted] if label else None
        own = {name: values[wanted] for name, values in keys.items()}
        asked, places = np.flatnonzero(wanted[usable]), np.flatnonzero(usable[wanted])
        return [
            *answers,
            self._answer(aligned.time[wanted], own, aligned.text(SET_ASIDE)[wanted], labels, rows, asked, places),
        ]

    def note_labels(self, table: pd.DataFrame) -> None:
        """Whether their rows have been scored, are about to be, or never will."""
        if self.late_labels is None:
            return
        label = self._schema.labels[0]
        table = table.loc[table[label].notna(), [*self._schema.row_name, label]]
        for limit in (limit for limit in self._bundle.limits if limit.column == label):
            table = table[~limit.broken_by(table[label])]
        rows = Rows(table)
        names = _names(nanoseconds(self._kind.stamps(table["time"])), self._keys(rows))
        self._note(names, rows.time, rows.column(label))

    def unscored(self, table: pd.DataFrame) -> Answers:
        """For rows that are late, or hold only a label."""
        names = self._schema.row_name
        rows = Rows(table[names].assign(time=self._kind.stamps(table["time"])).drop_duplicates().sort_values(names))
        return Answers.blank(self._kind, rows.time, self._keys(rows), np.full(len(rows), LATE, object), self._version)

    def _note(self, names: Sequence[Name], times: Ints, labels: Floats) -> None:
        assert self.late_labels is not None
        usable = np.isfinite(labels)
        for start, end in self._excluded:
            usable &= (times < start) | (times > end)
        self.late_labels.note(compress(zip(names, times.tolist(), labels.tolist(), strict=True), usable.tolist()))

    @property
    def learns(self) -> bool:
        return bool(self._feedback or self.late_labels)

    def _keys(self, rows: Rows) -> dict[str, np.ndarray]:
        schema = self._schema
        return {key: rows.text(key) if key in schema.text else rows.column(key).astype(np.int64) for key in schema.keys}

    def _answer(
        self,
        time: Ints,
        keys: Mapping[str, np.ndarray],
        reasons: Texts,
        labels: Floats | None,
        rows: Rows,
        asked: Ints,
        places: Ints,
    ) -> Answers:
        """The rows `asked` are at `places` among those named. The others were set aside, for their `reasons`."""
        kind = self._kind
        values, flags = np.full((len(time), self._widths.shape[1]), np.nan), np.full(len(time), np.nan)
        if len(asked):
            estimate = self._bundle.model.predict(rows, asked)
            values[places], reasons[places] = estimate.values, quality_reasons(estimate, rows, asked)
            if estimate.flags is not None:
                flags[places] = estimate.flags
        if not np.isfinite(values).all():
            unanswered = ~np.isfinite(values).all(axis=1)
            values[unanswered] = flags[unanswered] = np.nan
            reasons[unanswered & (reasons == "")] = "the model gave no finite value"
        halves = self._widths[(reasons != "").astype(int)]
        if self.late_labels:
            values, halves = self.late_labels.answer(_names(time, keys), values, halves, reasons == "")
        elif self._feedback and labels is not None:
            halves = self._feedback.widened(time, values, halves, labels, self._buffer.open_period)
        self._bundle.flag_impossible(values, reasons)
        extras = {kind.flag_column: flags} if kind.flag_column else {}
        if self._tally is not None:
            extras |= self._tally(time, keys, values, reasons)
        return Answers(time, keys, kind.output_suffixes, values, halves, reasons, extras, self._version)


def _names(time: Ints, keys: Mapping[str, np.ndarray]) -> list[Name]:
    return list(zip(time.tolist(), *(values.tolist() for values in keys.values()), strict=True))
