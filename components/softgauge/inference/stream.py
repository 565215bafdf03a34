"""Scores rows that follow those it has seen. A batch is a stream's only step, so the two cannot differ."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Mask, Texts, any_of
from softgauge.core.rows import SET_ASIDE, Rows
from softgauge.core.sensor import Schema
from softgauge.data.limit_checks import LimitChecks
from softgauge.inference.answers import Answers
from softgauge.inference.bundle import Bundle
from softgauge.inference.intervals import quality_reasons
from softgauge.inference.label_cursor import EXCLUDED, OUTSIDE_LIMITS
from softgauge.inference.late_labels import LateLabels, Name
from softgauge.inference.learning import AT_LIMIT, CORRECTION
from softgauge.inference.learning_events import DAWN
from softgauge.inference.stream_buffer import StreamBuffer

LATE = "the row is not later than those already scored; a label on it is still used"

History = Callable[["Stream", int], None]  # has a stream recall what a row at that time may look back on


class Stream:
    def __init__(
        self,
        bundle: Bundle,
        version: int | None,
        schema: Schema,
        buffer: StreamBuffer,
        late_labels: LateLabels | None,
        label_limits: LimitChecks,
        excluded: Sequence[tuple[pd.Timestamp, pd.Timestamp]],
        history: History | None,
    ) -> None:
        """Labels from the `excluded` periods teach nothing."""
        self.history = history  # asked once, at the next step
        self.newest = DAWN  # the time of its newest reading
        self.late_labels = late_labels
        self._bundle, self._version, self._schema, self._buffer = bundle, version, schema, buffer
        self._kind = kind = bundle.kind
        widths = bundle.half_widths or dict.fromkeys(("ok", "degraded"), [np.nan] * len(kind.output_suffixes))
        self._widths = np.array([widths["ok"], widths["degraded"]])
        self._tally, self._readings = kind.tally(), schema.readings_among(schema.known)
        self._feedback = kind.interval_feedback() if bundle.half_widths else None
        self._label_limits = label_limits
        self._excluded = [(start.value, end.value) for start, end in excluded]

    def step(
        self, new: pd.DataFrame | Rows, since: pd.Timestamp | None = None, final: bool = False, only: Ints | None = None
    ) -> list[Answers]:
        """The rows have been read. No step may follow a `final` one.

        Those before `since` get no answer, nor do those whose aligned time is not among `only`.
        """
        new, answers = _rows(new), []
        self.note_labels(new)
        if any_of(alone := self._kind.labels_alone(new)):
            if alone.all():
                return [self.unscored(new)]
            new = new.take(~alone)
        if self.history and len(new):
            history, self.history = self.history, None
            history(self, int(new.time[0]))
        if len(new):
            self.newest = max(self.newest, int(new.time[-1]))
        if any_of(late := self._buffer.late(new)):
            answers, new = [self.unscored(new.take(late))], new.take(~late)
            if not len(new):
                return answers
        screened, rows, wanted = self._buffer.screen(new, final)
        aligned, reasons = screened.mended, screened.notes[SET_ASIDE]
        if since is not None:
            wanted &= aligned.time >= since.value
        if only is not None:
            wanted &= np.isin(aligned.time, only)
        usable = ~reasons.astype(bool)
        asked = (among_usable := wanted[usable]).nonzero()[0] + (len(rows) - len(among_usable))
        column = self._kind.measured_column
        labels = np.where(usable, aligned.column(column), np.nan)[wanted] if column else None
        keys = {name: values[wanted] for name, values in self._keys(aligned).items()}
        answers.append(self._answer(aligned.time[wanted], keys, reasons[wanted], labels, rows, asked, usable[wanted]))
        self._buffer.trim()
        return answers

    def recall(self, earlier: pd.DataFrame) -> None:
        """Rows of whole periods, which get no answer. Those that it has already passed are left out."""
        if any_of(unseen := (rows := Rows(earlier)).time > self.newest):
            self._buffer.screen(rows.take(unseen), final=False)
            self.newest = int(rows.time[-1])

    def recall_from(self, other: Stream, until: int) -> bool:
        """The same with no screening, for a stream with no rows yet, if the other still has enough rows until then."""
        if recalled := self.newest == DAWN and self._buffer.start_from(other._buffer, until):
            self.newest = min(other.newest, until)
        return recalled

    def note_labels(self, given: pd.DataFrame | Rows) -> None:
        """Whether their rows have been scored, are about to be, or never will."""
        if self.late_labels is None:
            return
        rows, label = _rows(given), self._schema.labels[0]
        if self._bundle.learning and not self._schema.keys:
            has_readings = ~np.isnan(rows.matrix(self._readings)).all(axis=1)
            self.late_labels.note_readings(rows.time[has_readings].tolist())
        if not any_of(known := np.isfinite(rows.column(label))):
            return
        values = rows.column(label).astype(object)
        for _, broken in self._label_limits.broken(rows):
            values[broken] = OUTSIDE_LIMITS
        for start, end in self._excluded:
            values[(rows.time >= start) & (rows.time <= end)] = EXCLUDED
        times, keys = rows.time[known], {name: own[known] for name, own in self._keys(rows).items()}
        names = _names(self._kind.period_ends(times), keys)
        self.late_labels.note(zip(names, times.tolist(), values[known].tolist(), strict=True))

    def unscored(self, rows: Rows) -> Answers:
        """For rows that are late, or hold only a label."""
        names, table = self._schema.row_name, rows.table
        rows = Rows(table[names].assign(time=self._kind.stamps(table["time"])).drop_duplicates().sort_values(names))
        return Answers.blank(self._bundle, rows.time, self._keys(rows), np.full(len(rows), LATE, object), self._version)

    @property
    def learns(self) -> bool:
        return bool(self._feedback or self.late_labels)

    def _keys(self, rows: Rows) -> dict[str, np.ndarray]:
        keys, text = self._schema.keys, self._schema.text
        return {key: rows.values(key) if key in text else rows.values(key).astype(np.int64) for key in keys}

    def _answer(
        self,
        time: Ints,
        keys: Mapping[str, np.ndarray],
        reasons: Texts,
        labels: Floats | None,
        rows: Rows,
        asked: Ints,
        places: Mask,
    ) -> Answers:
        """The rows `asked` are at `places` among those named. The others were set aside, for their `reasons`."""
        kind = self._kind
        blank = np.full((1 + self._widths.shape[1], len(time)), np.nan)
        values, flags = blank[1:].T, blank[0]
        if len(asked):
            estimate = self._bundle.estimate(rows, asked)
            values[places], reasons[places] = estimate.values, quality_reasons(estimate, rows, asked)
            if estimate.flags is not None:
                flags[places] = estimate.flags
        if any_of(~np.isfinite(values)):
            unanswered = ~np.isfinite(values).all(axis=1)
            values[unanswered] = flags[unanswered] = np.nan
            reasons[unanswered & (reasons == "")] = "the model gave no finite value"
        degraded = reasons.astype(bool)
        halves: Floats = self._widths.take(degraded, axis=0)
        learnt = {}
        if self.late_labels:
            features = self._learning_features(rows, asked, places)
            learnt = self._learn(self.late_labels, _names(time, keys), features, values[:, 0], halves[:, 0], reasons)
        elif self._feedback and labels is not None:
            halves = self._feedback.widened(time, values, halves, labels, self._buffer.open_period)
        self._bundle.flag_impossible(values, reasons)
        extras = {kind.flag_column: flags} if kind.flag_column else {}
        if self._tally is not None:
            extras |= self._tally(time, keys, values, reasons)
        return Answers(time, keys, kind.output_suffixes, values, halves, reasons, extras | learnt, self._version)

    def _learning_features(self, rows: Rows, asked: Ints, places: Mask) -> Floats:
        own = learning.features(rows, asked) if (learning := self._bundle.learning) else np.zeros((len(asked), 0))
        features = np.zeros((len(places), own.shape[1]))
        features[places] = own
        return features

    def _learn(
        self,
        late_labels: LateLabels,
        names: list[Name],
        features: Floats,
        values: Floats,
        halves: Floats,
        reasons: Texts,
    ) -> dict[str, Floats]:
        """Changes `values`, `halves` and `reasons` in place, and returns the columns that learning adds."""
        learnt = late_labels.answer(names, values, halves, reasons == "", features)
        values[:] = learnt.estimates
        halves *= learnt.widenings
        if (learning := self._bundle.learning) is None:
            return {}
        if learning.limit:
            reasons[(np.abs(learnt.corrections) >= learning.limit) & (reasons == "")] = AT_LIMIT
        return {CORRECTION: learnt.corrections}


def _rows(given: pd.DataFrame | Rows) -> Rows:
    return given if isinstance(given, Rows) else Rows(given)


def _names(time: Ints, keys: Mapping[str, np.ndarray]) -> list[Name]:
    return list(zip(time.tolist(), *(values.tolist() for values in keys.values()), strict=True))
