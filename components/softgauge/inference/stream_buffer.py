"""What a stream remembers of its rows, so that it can screen and score the next ones as if all had come at once."""

import time as clock
from collections.abc import Callable, Hashable

import numpy as np
import pandas as pd

from softgauge.core.arrays import Ints, Mask, any_of
from softgauge.core.rows import Rows, RunIndex
from softgauge.core.sensor import Kind, Schema
from softgauge.core.settings import Settings
from softgauge.data.array_rows import Columns
from softgauge.data.partitions import merge
from softgauge.data.screened import Screened
from softgauge.data.screening import Past, Screener

MOST_MISDATED = 3  # rows
FAR_AHEAD_NS, FAR_AHEAD_PERIODS = 3600 * 10**9, 10
CLOCKS_DIFFER_NS = 86_400 * 10**9  # a wrong time zone does not make a row one from the future
SPARE_ROWS = 256  # beyond a model's needs, so that another stream can start that far back
NEVER = (-(2**63), 0)


class Remembered:
    """Rows that grow at one end, and are cut back from time to time. Cutting at every step would cost too much."""

    def __init__(self, columns: Columns, cut: Callable[[Rows], Rows], spare: int) -> None:
        self.rows: Rows | None = None
        self._columns, self._cut, self._spare, self._most = columns, cut, spare, float(spare)

    def extend(self, new: Rows) -> Rows:
        """Returns all the rows."""
        arrays_of = self._columns.arrays_of
        if not self.rows:
            self.rows = new
        elif new:
            self.rows = arrays_of(self.rows).followed_by(arrays_of(new))
        return self.rows

    def trim(self, now: bool = False) -> None:
        if self.rows and (now or len(self.rows) > self._most):
            self._keep(self._cut(self.rows))

    def copy_from(self, other: Remembered, until: int) -> Rows:
        """Returns the rows. The `other` must have some."""
        assert other.rows is not None
        other.rows = rows = self._columns.arrays_of(other.rows)
        return self._keep(rows.take(np.arange(np.searchsorted(rows.time, until, side="right"))))

    def _keep(self, rows: Rows) -> Rows:
        self.rows, self._most = rows, 1.25 * len(rows) + self._spare
        return rows


class StreamBuffer:
    def __init__(self, kind: Kind[Settings], schema: Schema, columns: Columns, screener: Screener, memory: int) -> None:
        """An answer draws on the last `memory` rows."""
        self._kind, self._schema, self._screener, self._memory = kind, schema, screener, memory
        self._given = Remembered(columns, self._given_rows_needed, 1000)  # as they came, to screen them again
        self._aligned = Remembered(columns, self._screening_needs, 1000)  # by which faults are found and repaired
        self._usable = Remembered(columns, self._model_needs, 16)
        self._past: Past | None = None  # none while the screened rows do not match the given ones
        self.open_period: int | None = None  # the end of the last period, while more readings may belong to it
        # For each radar or loading, its last time and key. A series has only None.
        self._scored_until: dict[Hashable, tuple[int, int]] = {}
        self._forgotten_until = NEVER
        self._newest = self._last_end = NEVER[0]  # the newest reading, and the last aligned row

    def late(self, new: Rows) -> Mask:
        """Which rows come too late to be scored. Remembered rows whose times they show to be wrong are dropped."""
        if self._newest > (future := start_of_future()) and (new.time <= future).any():
            self._drop_future(future)  # but a simulated stream may run on in it
        if any_of(late := self._scored(new)) and self._drop_misdated(new.take(late)):
            return self._scored(new)
        return late

    def screen(self, new: Rows, final: bool) -> tuple[Screened, Rows, Mask]:
        """Some rows that end in the new ones; the usable rows, which end in theirs; and which have yet to be scored.

        After a `final` step, nothing need be remembered.
        """
        given = self._given.rows
        if not given and (final or not new):
            screened = self._screener(new)
            return screened, screened.rows(), np.ones(len(screened.aligned), dtype=bool)
        if self.open_period is not None and new and new.time[0] > self.open_period:
            self._scored_until[None] = self.open_period, 0
        if again := given and not (self._past and self._follows(given, new)):
            new = Rows(merge([given.table, new.table], self._schema))
            self._given.rows = self._aligned.rows = self._usable.rows = self._past = None
        self._past = self._past or Past(self._aligned.extend)
        screened = self._screener(new, self._past)
        usable = self._usable.extend(screened.rows(self._usable.rows))
        unscored = ~self._scored(screened.aligned) if again else np.ones(len(screened.aligned), dtype=bool)
        self._mark_scored(screened.aligned, int(new.time[-1]))
        self._given.extend(new)
        self._given.trim(now=bool(again))  # the next step may have to screen them all again too
        return screened, usable, unscored

    def start_from(self, other: StreamBuffer, until: int) -> bool:
        """For a series with no rows yet: takes the other's screened rows until a period's end, if enough are left."""
        given, aligned, usable, past = other._given.rows, other._aligned.rows, other._usable.rows, other._past
        if not (past and given and aligned and usable) or max(given.time[0], aligned.time[0]) > until:
            return False
        is_whole, state = len(usable) < other._memory, past.running
        if np.searchsorted(usable.time, until, side="right") < (1 if is_whole else self._memory - SPARE_ROWS):
            return False
        if (running := self._kind.settings.running) and any_of(logged := ~np.isnan(given.column(running.column))):
            if not len(states := given.column(running.column)[logged & (given.time <= until)]):
                return False
            state = states[-1]
        given, aligned = self._given.copy_from(other._given, until), self._aligned.copy_from(other._aligned, until)
        self._usable.copy_from(other._usable, until)
        self._past = Past(self._aligned.extend, state)
        self._mark_scored(aligned.take(np.array([len(aligned) - 1])), int(given.time[-1]))
        return True

    def trim(self) -> None:
        """After the model has answered, so that what it worked out for the rows is kept with them."""
        self._aligned.trim()
        self._usable.trim()

    def _follows(self, given: Rows, new: Rows) -> bool:
        """Whether the new rows leave all that was made of the earlier ones as it is."""
        if not new or self._kind.needs_aligning(new.time):
            return False
        if self._kind.period_ns:
            missing = (int(new.time[0]) - self._last_end - 1) // self._kind.period_ns
            return missing == 0 or missing > self._kind.most_bridged
        return new.time[0] > given.time[-1] or self._name(new, 0) > self._name(given, -1)

    def _name(self, rows: Rows, place: int) -> list[object]:
        return [rows.time[place], *(rows.values(key)[place] for key in self._schema.keys)]

    def _scored(self, rows: Rows) -> Mask:
        if not self._scored_until:
            return np.zeros(len(rows), dtype=bool)
        marks = zip(self._streams(rows), self._marks(rows), strict=True)
        return np.array([mark <= self._scored_until.get(stream, self._forgotten_until) for stream, mark in marks], bool)

    def _mark_scored(self, aligned: Rows, last_reading: int) -> None:
        self._scored_until.update(zip(self._streams(aligned), self._marks(aligned), strict=True))
        self._newest, self._last_end, self.open_period = max(self._newest, last_reading), int(aligned.time[-1]), None
        if (end := self._last_end) > last_reading:
            self.open_period, self._scored_until[None] = end, (end - self._kind.period_ns, 0)

    def _drop_future(self, future: int) -> None:
        self._scored_until, self._newest = {}, NEVER[0]
        if self._forgotten_until[0] > future:
            self._forgotten_until = NEVER
        if given := self._given.rows:
            kept = self._keep_only(given, given.time <= future)
            kept = kept.assign(time=self._kind.period_ends(kept.time))
            self._scored_until.update(zip(self._streams(kept), self._marks(kept), strict=True))

    def _drop_misdated(self, late: Rows) -> bool:
        """A few rows far ahead of one that is new had a wrong time. Kept, they would make every later row late."""
        if not (known := self._given.rows):
            return False
        far = max(FAR_AHEAD_NS, FAR_AHEAD_PERIODS * self._kind.period_ns)
        streams, kept = np.array(self._streams(known), object), np.ones(len(known), dtype=bool)
        arrivals = list(zip(self._streams(late), late.time.tolist(), strict=True))
        firsts = dict(reversed(arrivals))
        for stream, time in dict(arrivals).items():
            ahead, earlier = ((streams == stream) & side for side in (known.time >= time, known.time < time))
            if not (ahead.any() and earlier.any()) or known.time[ahead].min() <= time + far:
                continue
            # Any number had, if the new row carries on from where the stream was before them.
            if ahead.sum() <= MOST_MISDATED or firsts[stream] <= known.time[earlier].max() + far:
                kept &= ~ahead
                self._scored_until[stream] = self._marks(known)[np.flatnonzero(earlier)[-1]]
        if not kept.all():
            self._keep_only(known, kept)
        return not kept.all()

    def _keep_only(self, given: Rows, kept: Mask) -> Rows:
        self._given.rows = given = given.take(kept)
        self._aligned.rows = self._usable.rows = self._past = self.open_period = None
        return given

    def _given_rows_needed(self, rows: Rows) -> Rows:
        if (running := self._kind.settings.running) and self._schema.keys:  # it may be logged only when it changes
            rows = rows.assign(**{running.column: pd.Series(rows.values(running.column)).ffill().to_numpy()})
        rows = self._screening_needs(rows)
        for stream in self._scored_until.keys() - set(self._streams(rows)):
            self._forgotten_until = max(self._forgotten_until, self._scored_until.pop(stream))
        return rows

    def _screening_needs(self, rows: Rows) -> Rows:
        return (
            self._model_needs(rows)
            if self._schema.keys
            else rows.take(self._kind.bearing_on_later_rows(rows.table, self._memory))
        )

    def _model_needs(self, rows: Rows) -> Rows:
        """The last rows of the streams that were heard from last."""
        most_streams, most_rows = self._kind.memory[0], self._memory
        if not self._schema.keys:
            return rows.take(np.arange(len(rows))[-most_rows:])
        stream: Ints = pd.factorize(rows.values(self._schema.keys[0])[::-1])[0]
        return rows.take(((stream < most_streams) & (RunIndex(stream).position < most_rows))[::-1])

    def _marks(self, rows: Rows) -> list[tuple[int, int]]:
        """By which a stream's rows are ordered: a wagon's points may share a time."""
        last_key = rows.values(self._schema.keys[-1]).tolist() if self._schema.keys else [0] * len(rows)
        return list(zip(rows.time.tolist(), last_key, strict=True))

    def _streams(self, rows: Rows) -> list[Hashable]:
        return rows.values(self._schema.keys[0]).tolist() if self._schema.keys else [None] * len(rows)


def start_of_future() -> int:
    return clock.time_ns() + CLOCKS_DIFFER_NS
