"""Scores rows that follow those it has seen. A batch is a stream's only step, so the two cannot differ."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from softgauge.arrays import Floats, Ints, Texts
from softgauge.data.screening import screen
from softgauge.rows import SET_ASIDE, Rows
from softgauge.sensor import Layout
from softgauge.serving.answers import Answers
from softgauge.serving.bundle import Bundle
from softgauge.serving.feedback import Feedback, ForecastFeedback, LateLabelFeedback
from softgauge.serving.intervals import reasons_to_doubt
from softgauge.serving.past import Past
from softgauge.serving.shortcut import Shortcut

LATE = "the row is not later than those already scored; a label on it is still used"


class Stream:
    def __init__(self, bundle: Bundle, version: int | None, layout: Layout, shortcut: Shortcut) -> None:
        self._bundle, self._version, self._layout, self._shortcut = bundle, version, layout, shortcut
        self._kind = kind = bundle.kind
        widths = bundle.half_widths or dict.fromkeys(("ok", "degraded"), [np.nan] * len(kind.output_suffixes))
        self._widths = np.array([widths["ok"], widths["degraded"]])
        self._label = kind.own_label or next(iter(layout.labels), None)
        correction = bundle.correction
        self._past, self._tally = Past(kind, self._layout, self._shortcut), kind.tally()
        self._feedback: Feedback | None = None
        if kind.own_label and self._bundle.half_widths:
            self._feedback = ForecastFeedback(len(kind.output_suffixes), kind.period_ns)
        elif correction and self._layout.labels:
            self._feedback = LateLabelFeedback(correction)
        self._before_open_period: Feedback | None = None

    def usual_step(self, given: pd.DataFrame | Sequence[Mapping[str, Any]]) -> Answers | None:
        """None, with nothing changed, unless the rows can take the shortcut."""
        past = self._past
        new = self._shortcut.screened(given, past.recent) if past.is_calm else None
        if new is None or past.late(new).any():
            return None
        self._before_open_period = None
        rows, keys = past.extend(new), self._keys(new)
        labels = new.column(self._label) if self._label else None
        everywhere = np.arange(len(new))
        return self._answer(
            new.time, keys, np.full(len(new), "", object), labels, rows, everywhere + len(rows) - len(new), everywhere
        )

    def step(self, table: pd.DataFrame, since: pd.Timestamp | None = None, final: bool = False) -> list[Answers]:
        """`table` has been read. Rows before `since` need no answer. After a `final` step, nothing is remembered."""
        given = Rows(table)
        if (late := self._past.late(given)).any():
            self._past.drop_misdated(Rows(table[late]))
            late = self._past.late(given)
        answers = [self.late_step(table[late])] if late.any() else []
        if answers and late.all():
            return answers
        if len(given):
            self._past.close_period_before(int(given.time[~late][0]))
        table = self._past.joined(table[~late] if answers else table)
        screened = screen(self._kind, table, self._bundle.limits)
        aligned, rows, usable = Rows(screened.table), screened.rows(), screened.usable.to_numpy()
        keys = self._keys(aligned)
        wanted = ~self._past.late(aligned)
        if since is not None and self._feedback is None:
            wanted &= aligned.time >= since.value
        if self._before_open_period is not None and self._past.open_period is not None:
            self._feedback = self._before_open_period
        if not final:
            self._past.replace(table, screened, rows)

        # Labels come as measured: the correction has its own, causal, way with outliers.
        source = screened.table if self._kind.own_label else screened.measured
        labels = source[self._label].where(usable).to_numpy(dtype=float)[wanted] if self._label else None
        own = {name: values[wanted] for name, values in keys.items()}
        asked, places = np.flatnonzero(wanted[usable]), np.flatnonzero(usable[wanted])
        return [
            *answers,
            self._answer(aligned.time[wanted], own, aligned.text(SET_ASIDE)[wanted], labels, rows, asked, places),
        ]

    def late_step(self, table: pd.DataFrame) -> Answers:
        """Rows that can no longer be scored. Their labels may be just what was awaited."""
        names = self._layout.row_name
        table = table[[*names, *self._layout.labels]]
        for limit in (limit for limit in self._bundle.limits if limit.column in self._layout.labels):
            table[limit.column] = table[limit.column].mask(limit.broken_by(table[limit.column]))
        rows = Rows(table.assign(time=self._kind.stamps(table["time"])).groupby(names).mean().reset_index())
        keys = self._keys(rows)
        for feedback in filter(None, (self._feedback, self._before_open_period) if self._layout.labels else ()):
            for name, label in zip(_names(rows.time, keys), rows.column(self._layout.labels[0]).tolist(), strict=True):
                feedback.note_label(name, label)
        none = np.full((len(rows), len(self._kind.output_suffixes)), np.nan)
        extras = dict.fromkeys(self._kind.extra_columns, none[:, 0])
        return Answers(
            rows.time,
            keys,
            self._kind.output_suffixes,
            none,
            none,
            np.full(len(rows), LATE, object),
            extras,
            self._version,
        )

    def _keys(self, rows: Rows) -> dict[str, np.ndarray]:
        layout = self._layout
        return {key: rows.text(key) if key in layout.text else rows.column(key).astype(np.int64) for key in layout.keys}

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
            values[places], reasons[places] = estimate.values, reasons_to_doubt(estimate, rows, asked)
            if estimate.flags is not None:
                flags[places] = estimate.flags
        if not np.isfinite(values).all():
            unanswered = ~np.isfinite(values).all(axis=1)
            values[unanswered] = flags[unanswered] = np.nan
            reasons[unanswered & (reasons == "")] = "the model gave no finite value"
        halves = self._widths[(reasons != "").astype(int)]
        if labels is not None:
            values, halves = self._adapt(time, _names(time, keys), values, halves, labels)
        extras = {kind.flag_column: flags} if kind.flag_column else {}
        if self._tally is not None:
            extras |= self._tally(time, keys, values, reasons)
        return Answers(time, keys, kind.output_suffixes, values, halves, reasons, extras, self._version)

    def _adapt(self, *columns: Any) -> tuple[Floats, Floats]:
        if self._feedback is None:
            return columns[2], columns[3]
        if self._past.open_period is None:
            self._before_open_period = None
            return self._feedback.answer(*columns)
        # More readings may come for the last period, which is then answered again from this state.
        settled = self._feedback.answer(*(column[:-1] for column in columns))
        self._before_open_period = self._feedback.copy()
        last = self._feedback.answer(*(column[-1:] for column in columns))
        return np.concatenate([settled[0], last[0]]), np.concatenate([settled[1], last[1]])


def _names(time: Ints, keys: Mapping[str, np.ndarray]) -> list[Hashable]:
    return list(zip(time.tolist(), *(values.tolist() for values in keys.values()), strict=True))
