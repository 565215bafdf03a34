"""Rebuilds what a model has learnt from all that its workspace holds, and keeps that up to date.

It reads in pieces, scores only the labelled rows, and starts from the last point before anything changed.
Times are nanoseconds.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Mask
from softgauge.core.rows import nanoseconds
from softgauge.inference.checkpoints import Checkpoints
from softgauge.inference.label_cursor import Checkpoint
from softgauge.inference.label_rows import RECENT_READINGS
from softgauge.inference.late_labels import MOST_LABELS, Label, LateLabels, Name, Piece, answers_issued
from softgauge.inference.learner import Issued, Learner, Learnt
from softgauge.inference.learning_events import DAWN, DOOM
from softgauge.inference.predictor import Predictor
from softgauge.inference.step_log import with_readings
from softgauge.inference.stored_rows import StoredRows
from softgauge.inference.stream_buffer import SPARE_ROWS

SAVE_EVERY = 128  # labels
ROWS_A_LABEL = 100  # that take as long to read and screen as a label does to learn
SCREENED_ROWS = 1200  # before a piece, by which a reading is judged
SCREENED_MEMORIES = 4  # how much further than a model reads, a frozen instrument is followed back
ANSWERED_AHEAD = 4096  # rows, since the next labels will be for them


class LabelStore:
    def __init__(
        self,
        model: Predictor,
        learner: Learner,
        trained_until: int,
        stored: Callable[[], StoredRows],
        checkpoints: Checkpoints,
    ) -> None:
        """`model` knows nothing of the workspace, and `stored` gives the same object until something changes."""
        self._model, self._learner, self._stored, self._checkpoints = model, learner, stored, checkpoints
        self._kind, self._trained_until = model.bundle.kind, trained_until
        self._known: tuple[StoredRows, LateLabels] | None = None
        self._saved = self._rows_read = 0  # labels at the last checkpoint on disk, and rows since
        self._lock = threading.RLock()
        self._reading = threading.local()  # the rows from which a thread rebuilds, whatever comes meanwhile

    def now(self, spare: int = 0) -> LateLabels:
        """Not to be changed. A first call also holds that many of the labels that a checkpoint would have spared."""
        rows = self._stored()
        if (known := self._known) and known[0] is rows:
            return known[1]
        with self._lock:
            if (known := self._known) and known[0] is (rows := self._stored()):
                return known[1]
            return self._caught_up(rows, self._unchanged(rows) or self._from_disk(rows, DOOM, spare))

    def reaching(self, time: int) -> LateLabels:
        with self._lock:
            late, rows = self.now(), self._stored()
            if late.open_after > time:
                earlier = self._from_disk(rows, time)
                held = late.labels_until(DOOM) - earlier.labels_until(DOOM)
                if (
                    time >= self._trained_until and held < MOST_LABELS // 3
                ):  # the next request will be for such rows too
                    late = self._caught_up(rows, earlier.branch())
                return late.branch() if late.open_after <= time else earlier
            return late.branch()

    def pieces(self, after: int) -> Iterator[Piece]:
        rows = getattr(self._reading, "rows", None) or self._stored()
        if after < self._trained_until:
            # Errors on the training rows are too small to learn from, but their labels show what is plausible.
            first = nanoseconds(rows.readings(self._trained_until, rows.most // 2)["time"])
            after = max(after, int(first[0]) - 1 if len(first) >= rows.most // 2 else DAWN)
            yield self._piece(rows, after, after := self._trained_until)
        for until in [*map(self._period_start, rows.edges(after, rows.most // 2)), DOOM]:
            if until > after:
                yield self._piece(rows, after, after := until)

    def answers_from(self, time: int) -> Mapping[Name, Issued | None]:
        rows, after = self._stored(), max(self._period_start(time - 1), self._trained_until)
        if not after < time <= (whole_until := self._whole_until(rows)):
            return {}
        until = max(min([*map(self._period_start, rows.edges(after, ANSWERED_AHEAD)), whole_until]), time)
        table = rows.between(after, until)
        return self._issued(rows, after, table, self._kind.period_ends(nanoseconds(table["time"])).tolist())

    def _unchanged(self, rows: StoredRows) -> LateLabels | None:
        if self._known is None:
            return None
        before, late = self._known
        changed = rows.first_difference(before)
        time = min(self._period_start(changed - 1) if changed < DOOM else DOOM, self._whole_until(before))
        time = min(time, self._whole_until(rows))
        return late.until(time, rows.events) if time >= max(late.open_after, self._trained_until) else None

    def _from_disk(self, rows: StoredRows, until: int, spare: int = 0) -> LateLabels:
        start = self._checkpoints.newest(min(until, self._whole_until(rows)), rows.digest_until, spare)
        start = start or Checkpoint.first(self._learner)
        self._saved = start.cursor.place
        (late := self._blank()).draw_on(self, rows.events, start, self._trained_until)
        return late

    def _caught_up(self, rows: StoredRows, late: LateLabels) -> LateLabels:
        whole_until, self._reading.rows = self._whole_until(rows), rows
        try:
            due = max(
                self._period_start(self._learner.delay.newest_known(whole_until)), late.after, self._trained_until
            )
            for time in late.catch_up(due, whole_until):
                self._saved = min(self._saved, labels := late.labels_until(time))
                work = labels - self._saved + self._rows_read // ROWS_A_LABEL
                checkpoint = late.checkpoint(time) if work >= SAVE_EVERY and time <= whole_until else None
                if checkpoint and checkpoint.time >= self._trained_until:
                    self._checkpoints.save(checkpoint, rows.digest_until)
                    self._saved, self._rows_read = labels, 0
        finally:
            self._reading.rows = None
        self._known = rows, late
        return late

    def _whole_until(self, rows: StoredRows) -> int:
        """More readings may come for the last period."""
        return max(self._period_start(rows.newest_reading), self._trained_until)

    def _period_start(self, time: int) -> int:
        """The last end of a period, that time included."""
        period = self._kind.period_ns
        return int(self._kind.period_ends(np.array([time + 1]))[0]) - period if period else time

    def _blank(self) -> LateLabels:
        late = self._model.late_labels()
        assert late is not None
        return late

    def _piece(self, rows: StoredRows, after: int, until: int) -> Piece:
        table, recorder, late = rows.between(after, until), _Recorder(self._learner), self._blank()
        self._model.stream(recorder).note_labels(table)
        readings = [*nanoseconds(rows.readings(after, RECENT_READINGS)["time"]).tolist(), *recorder.readings]
        late.note_readings(readings)
        whole_until = self._whole_until(rows)
        whole = [name for name, _, _ in late.named(recorder.labels) if name[0] <= whole_until]
        issued = self._issued(rows, after, table, [name[0] for name in whole if name[0] > self._trained_until])
        self._rows_read += len(table)
        return Piece(until, recorder.labels, readings, {name: issued.get(name) for name in whole})

    def _issued(
        self, rows: StoredRows, after: int, table: pd.DataFrame, times: Sequence[int]
    ) -> dict[Name, Issued | None]:
        """The model's own answers at those times, for the rows that follow `after` and the last before."""
        recorder, schema = _Recorder(self._learner), self._model.schema
        if times:
            own = with_readings(table[nanoseconds(table["time"]) <= max(times)], schema)
            readings = pd.concat([rows_before(rows, self._model, after), own], ignore_index=True)
            unlabelled = readings.assign(**dict.fromkeys(schema.labels, np.nan))
            self._model.stream(recorder).step(unlabelled, final=True, only=np.array(times))
        return recorder.issued


def rows_before(rows: StoredRows, model: Predictor, until: int) -> pd.DataFrame:
    """Those from which the next rows are screened and answered as in one long table."""
    kind, memory = model.bundle.kind, model.bundle.memory
    count = max(SCREENED_MEMORIES * memory, kind.memory[0] * memory, SCREENED_ROWS + memory) + SPARE_ROWS
    table = rows.readings(until, count, count * kind.period_ns)
    if (running := kind.settings.running) and len(table) >= count and table[running.column].isna().iloc[0]:
        logged = rows.readings(table["time"].iloc[0].value - 1, rows.most).dropna(subset=[running.column])
        return pd.concat([logged.tail(1), table])  # it may be logged only when it changes
    return table


class _Recorder(LateLabels):
    """Takes down what a stream hands over, and learns nothing."""

    def __init__(self, learner: Learner) -> None:
        super().__init__(learner)
        self.labels, self.readings, self.issued = list[Label](), list[int](), dict[Name, Issued | None]()

    def note(self, labels: Iterable[Label]) -> None:
        self.labels += labels

    def note_readings(self, times: Iterable[int]) -> None:
        self.readings += times

    def answer(self, names: Sequence[Name], values: Floats, halves: Floats, sound: Mask, features: Floats) -> Learnt:
        self.issued.update(answers_issued(names, values, halves, sound, features))
        return Learnt(values.copy(), np.zeros(len(values)), np.ones(len(values)))
