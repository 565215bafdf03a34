"""A model's labels and its own answers to their rows, from which its learner's state at any moment follows.

That state depends on the labels' times, and not on the order in which they came. So a label that is corrected,
or comes after newer ones, counts as if it had been right and on time. Only the newest labels are held, after a
checkpoint. Where there is a store, earlier and later ones are fetched from it when a row needs them.
"""

import copy
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter, eq, itemgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.inference.label_cursor import Account, Checkpoint, Cursor, Teacher, Verdict, thinned
from softgauge.inference.label_rows import NO_ROW, LabelRows
from softgauge.inference.learner import Issued, Knowledge, Learner, Learnt, State
from softgauge.inference.learning_events import DAWN, DOOM, LearningEvents

MOST_ANSWERS = 100_000  # that wait for a label
MOST_LABELS = 4096  # that have been learnt. More than a third of this number is always held
CURSOR_EVERY = 16  # labels. Older cursors are thinned, so their number grows with the logarithm of the labels'
LEARNT_AHEAD = 64  # labels
ROWS_AT_ONCE = 1024

Name = tuple[Any, ...]  # a row's time in nanoseconds, and its keys
Value = float | str  # a label, or the reason why it does not count
Label = tuple[Name, int, Value]  # its row, its own time, and its value


class Piece(NamedTuple):
    """Of what is stored, up to the end of a period."""

    until: int
    labels: Sequence[Label]
    readings: Sequence[int]  # their times, and some earlier ones
    issued: Mapping[Name, Issued | None]  # None: the row has no estimate. A row that is not yet whole is absent


class Store(Protocol):
    def reaching(self, time: int) -> LateLabels:
        """A branch that is open to changes after `time`."""

    def pieces(self, after: int) -> Iterator[Piece]:
        """With answers to the labelled rows. The last one ends at DOOM."""

    def answers_from(self, time: int) -> Mapping[Name, Issued | None]:
        """To the rows at that time and some later ones, labelled or not."""


_place = attrgetter("place")


class LateLabels:
    _start: Checkpoint
    _cursors: list[Cursor]  # to go back to, from the checkpoint's on
    _cursor: Cursor

    def __init__(self, learner: Learner, trusting: bool = False, label_rows: LabelRows | None = None) -> None:
        """`trusting` leaves out the checks for runs of bad labels. `label_rows` overrules the names that they bring."""
        self.learner, self._teacher = learner, Teacher(learner, LearningEvents(), trusting)
        self._label_rows = label_rows
        self._store: Store | None = None
        self._trained_until, self._loaded_until = learner.since, DOOM
        self._labels: dict[Name, Mapping[int, Value]] = {}  # a row may have several
        self._names: list[Name] = []  # of those, in order
        self._times: list[int] = []  # from which their delays count
        self._verdicts: list[Verdict] = []  # on the first of them
        self._own: dict[Name, tuple[Label, Value | None]] = {}  # those that were given, and what the store says instead
        self._own_readings = DOOM, DAWN  # the first and last time of those that were given
        self._stored_answers: dict[Name, Issued | None] = {}
        self._fetched: Mapping[Name, Issued | None] = {}
        self._issued: list[dict[Name, Issued | None]] = [{}]  # by each that this is a branch of, and by itself
        self._start_at(Checkpoint.first(learner))

    def draw_on(self, store: Store, events: LearningEvents, start: Checkpoint, trained_until: int) -> None:
        """For one that has no labels yet."""
        self._store, self._teacher = store, self._teacher._replace(events=events)
        self._loaded_until, self._trained_until = start.time, trained_until
        self._start_at(start)

    @property
    def after(self) -> int:
        """It can give the state at any later time."""
        return self._start.next_time

    @property
    def open_after(self) -> int:
        """It can take a label of any later time."""
        return max(self.after, self._label_rows.forgotten_until) if self._label_rows else self.after

    def branch(self) -> LateLabels:
        """A copy that carries on by itself. Its rows may lack history, or be a what-if, so our answers stand."""
        twin = copy.copy(self)
        twin._labels, twin._names, twin._times = self._labels.copy(), self._names.copy(), self._times.copy()
        twin._verdicts, twin._cursors, twin._cursor = self._verdicts.copy(), self._cursors.copy(), self._cursor.copy()
        twin._own, twin._stored_answers = self._own.copy(), self._stored_answers.copy()
        twin._issued, twin._label_rows = [*filter(None, self._issued), {}], self._label_rows and self._label_rows.copy()
        return twin

    def until(self, time: int, events: LearningEvents) -> LateLabels:
        """A branch for a store that has changed after `time`, which is the end of a period."""
        twin = self.branch()
        for name in reversed(self._names[bisect_right(self._times, time) :]):
            twin._put(name, {at: value for at, value in self._labels[name].items() if at <= time})
            if name not in twin._labels:
                twin._stored_answers.pop(name, None)
        if twin._label_rows:
            twin._label_rows.forget_after(time)
        twin._loaded_until, twin._fetched = min(time, self._loaded_until), {}
        twin._teacher = self._teacher._replace(events=events)
        return twin

    def moved(self, new: LateLabels) -> LateLabels:
        """With its own labels and answers, on a store that has changed. A label that changed there overrules ours."""
        twin, own = new.branch(), list(self._own.values())
        if own:
            twin._open_up(min(time for (_, time, _), _ in own))
            twin._load_until(max(time for (_, time, _), _ in own))
        now = [twin._label_at(name, time) for name, time, _ in twin.named([label for label, _ in own])]
        self._hand_on(twin, [label for (label, then), stored in zip(own, now, strict=True) if stored == then])
        return twin

    def note(self, labels: Iterable[Label]) -> None:
        if labels := list(labels):
            self._open_up(min(time for _, time, _ in labels))
        after = self.open_after
        for label in self.named([label for label in labels if label[1] > after]):
            name, time, value = label
            if value != (known := self._label_at(name, time)):
                self._own[_key(label)] = label, self._own.get(_key(label), (label, known))[1]
                self._set(*label)

    def note_readings(self, times: Iterable[int]) -> None:
        if times := list(times):
            self._own_readings = min(self._own_readings[0], times[0]), max(self._own_readings[1], times[-1])
            self._add_readings(times)

    def named(self, labels: Sequence[Label]) -> Sequence[Label]:
        """Each with the row that it belongs to, by the readings so far."""
        if self._label_rows is None:
            return labels
        rows = self._label_rows.add_labels([time for _, time, _ in labels])
        return [(_name(row, time), time, value) for row, (_, time, value) in zip(rows, labels, strict=True)]

    def answer(self, names: Sequence[Name], values: Floats, halves: Floats, sound: Mask, features: Floats) -> Learnt:
        """For rows in time order, from the model's own `values` and the labels that were known by each row's time."""
        times, learnt = [name[0] for name in names], Learnt(*np.empty((3, len(values))))
        if times:
            self._reach_back(self._newest_used(times[0]))
        for name, issued in answers_issued(names, values, halves, sound, features):
            self._issue(name, issued)
        moments, first = np.array(times), 0
        for start in range(0, len(times), ROWS_AT_ONCE):
            part = times[start : start + ROWS_AT_ONCE]
            self._skip_to(self._newest_used(part[0]))
            self._load_until(self._newest_used(part[-1]))
            alike = zip(map(self._circumstances, part), sound[start : start + ROWS_AT_ONCE].tolist(), strict=True)
            for (_, is_sound), run in groupby(alike):
                rows = slice(first, first := first + len(list(run)))
                found = self._answer(moments[rows], values[rows], features[rows], is_sound)
                for column, own in zip(learnt, found, strict=True):
                    column[rows] = own
            self._forget_old_labels(self._newest_used(part[-1]))
        self._forget_old_rows()
        return learnt

    def catch_up(self, due: int, whole_until: int) -> Iterator[int]:
        """Loads all that is stored, and learns the labels until `due`, and some more whose rows are whole.

        It stops on the way at times for which there is a `checkpoint`.
        """
        yield from self._learning_until(due)
        self._learn(bisect_right(self._times, due))
        yield due
        self._load_until(DOOM)
        self._learn(min(bisect_right(self._times, whole_until), bisect_right(self._times, due) + LEARNT_AHEAD))

    def learn_ahead(self) -> None:
        """Some labels that are not yet due, so that each branch need not."""
        self._learn(min(bisect_right(self._times, self._loaded_until), len(self._verdicts) + LEARNT_AHEAD))

    def checkpoint(self, time: int) -> Checkpoint | None:
        """Just before the last label until then, if that is not the first that is held."""
        due = bisect_right(self._times, time)
        if not (count := due and bisect_left(self._times, self._times[due - 1])):
            return None
        self._move_cursor(count)
        return self._checkpoint_at(self._cursor.copy())

    def labels_until(self, time: int) -> int:
        """How many there are, those before the checkpoint included."""
        return self._start.cursor.place + bisect_right(self._times, time)

    def account(self, now: int) -> tuple[Account, list[int]]:
        """Of the labels since training or a reset that are due by then; and the times of those that are not."""
        self._learn(count := self.learner.delay.count_known(self._times, now))
        return self._account(count), self._times[max(count, self._first_counted()) :]

    def left_out(self) -> list[tuple[int, str]]:
        """The time and reason of the newest labels that have been judged, and are not used."""
        return [*self._account(len(self._verdicts)).left_out]

    def _checkpoint_at(self, cursor: Cursor) -> Checkpoint:
        count = cursor.place - self._start.cursor.place
        return Checkpoint(self._times[count - 1], self._times[count], cursor, self._account(count))

    def _account(self, count: int) -> Account:
        is_reset = self._start.time <= max(self._teacher.events.reset_labels, default=DAWN)
        earlier = Account({}, ()) if is_reset else self._start.account
        return earlier.plus(self._times, self._verdicts[:count], self._first_counted())

    def _first_counted(self) -> int:
        trained = bisect_right(self._names, self._trained_until, key=itemgetter(0))
        return max(trained, bisect_right(self._times, max(self._teacher.events.reset_labels, default=DAWN)))

    def _newest_used(self, time: int) -> int:
        """The latest time that a label for this row may have. What came after a reset changes no row before it."""
        events, due = self._teacher.events, self.learner.delay.newest_known(time)
        if events.reset_rows and time <= events.reset_rows[-1]:
            return min(due, events.reset_labels[bisect_left(events.reset_rows, time)])
        return due

    def _circumstances(self, time: int) -> tuple[int, int, bool]:
        """Rows that share these are answered from the same knowledge."""
        due = bisect_right(self._times, self._newest_used(time))
        return due, bisect_left(self._teacher.events.reset_rows, time), time > self.learner.since

    def _answer(self, times: Ints, values: Floats, features: Floats, sound: bool) -> Learnt:
        learner, events, first = self.learner, self._teacher.events, int(times[0])
        due, resets, _ = self._circumstances(first)
        self._learn(due)
        known = self._verdicts[due - 1].known if due else self._start.cursor.state.known[-1]
        is_reset = resets and (self._times[due - 1] if due else self._start.time) <= events.reset_labels[resets - 1]
        is_too_early = self._newest_used(first) < self.after  # and there is no store to go back to
        known = learner.at(learner.start if is_reset or is_too_early else State((known,)), first).known[-1]
        known = known.for_row(sound)
        learnt = learner.answer(known, times, values, features)
        if known.labels and (pause := events.pause_since(known.time)) is not None:
            began = max(events.pause_rows[pause], learner.delay.known_at(events.pause_labels[pause]))
            if times[-1] > began:
                held = learner.answer(_lasting(known), np.minimum(times, began), values, features).estimates
                return self._with_estimates(learnt, np.where(times > began, held, learnt.estimates))
        return learnt

    def _with_estimates(self, learnt: Learnt, estimates: Floats) -> Learnt:
        approved, learning = learnt.estimates - learnt.corrections, self.learner.learning
        limit = learning.limit if learning else math.inf
        corrections = np.clip(estimates - approved, -limit, limit)
        return Learnt(approved + corrections, corrections, learnt.widenings)

    def _add_readings(self, times: Iterable[int]) -> None:
        """A label may have come before the readings that it belongs to."""
        for time, before, now in self._label_rows.add_readings(times) if self._label_rows else ():
            others = dict(self._labels.get(name := _name(before, time), {}))
            if (value := others.pop(time, None)) is not None:
                self._put(name, others)
                self._set(_name(now, time), time, value)

    def _label_at(self, name: Name, time: int) -> Value | None:
        return self._labels.get(name, {}).get(time)

    def _set(self, name: Name, time: int, value: Value) -> None:
        self._put(name, {**self._labels.get(name, {}), time: value})

    def _put(self, name: Name, labels: Mapping[int, Value]) -> None:
        place, count = bisect_left(self._names, name), int(self._labels.pop(name, None) is not None)
        self._names[place : place + count] = [name] if labels else []
        self._times[place : place + count] = [max(name[0], *labels)] if labels else []
        if labels:
            self._labels[name] = labels
        self._unlearn_from(place)

    def _value(self, name: Name) -> Value:
        values = self._labels[name].values()
        numbers = [value for value in values if not isinstance(value, str)]
        return sum(numbers) / len(numbers) if numbers else min(map(str, values))

    def _issue(self, name: Name, issued: Issued | None) -> None:
        before = self._answer_to(name) if name in self._labels else None
        self._issued[-1][name] = issued
        if name in self._labels and self._answer_to(name) != before:
            self._unlearn_from(bisect_left(self._names, name))

    def _answer_to(self, name: Name) -> Issued | None:
        """The first that was sound, or else the first."""
        given = [*filter(None, (answers.get(name) for answers in (self._stored_answers, *self._issued)))]
        return next((issued for issued in given if issued.sound), given[0] if given else None)

    def _fetched_answer_to(self, name: Name) -> Issued | None:
        """The row may be in the store though it had no label there, and this stream never saw it."""
        if self._store and not any(name in answers for answers in (self._stored_answers, *self._issued)):
            self._stored_answers[name] = None  # a store that cannot be read then fails one step, and not all
            if name not in self._fetched:
                self._fetched = self._store.answers_from(name[0])
            self._stored_answers[name] = self._fetched.get(name)
        return self._answer_to(name)

    def _learn(self, count: int) -> None:
        if count > len(self._verdicts):
            self._move_cursor(count)

    def _move_cursor(self, count: int) -> None:
        """To just after that many of the labels that are held."""
        offset = self._start.cursor.place
        nearest = self._cursors[bisect_right(self._cursors, offset + count, key=_place) - 1]
        if not nearest.place <= self._cursor.place <= offset + count:
            self._cursor = nearest.copy()
        for place in range(self._cursor.place - offset, count):
            name, time = self._names[place], self._times[place]
            issued = self._fetched_answer_to(name)
            self._cursor, verdict = self._teacher.teach(self._cursor, name[0], time, self._value(name), issued)
            self._verdicts[place : place + 1] = [verdict]
            is_last_of_its_time = self._times[place + 1 : place + 2] != [time]
            if self._cursor.place >= self._cursors[-1].place + CURSOR_EVERY and is_last_of_its_time:
                self._cursors = thinned([*self._cursors, self._cursor.copy()], _place)

    def _unlearn_from(self, place: int) -> None:
        if place < len(self._verdicts):
            number = self._start.cursor.place + place
            del self._verdicts[place:], self._cursors[bisect_right(self._cursors, number, key=_place) :]
            if number < self._cursor.place:
                self._cursor = self._cursors[-1].copy()

    def _start_at(self, start: Checkpoint) -> None:
        self._start, self._cursors, self._cursor = start, [start.cursor], start.cursor.copy()

    def _reach_back(self, time: int) -> None:
        if time < self.after:
            self._open_up(time + 1)

    def _open_up(self, time: int) -> None:
        """To a label of that time."""
        if self._store and time <= self.open_after:
            twin = self._store.reaching(time - 1)
            self._hand_on(twin, [label for label, _ in self._own.values()])
            vars(self).update(vars(twin))

    def _hand_on(self, twin: LateLabels, own: Sequence[Label]) -> None:
        readings, (first, last) = self._label_rows.readings if self._label_rows else [], self._own_readings
        twin.note_readings(readings[bisect_left(readings, first) : bisect_right(readings, last)])
        twin.note(own)
        before, twin._issued = [*map(twin._answer_to, twin._names)], self._issued
        after = map(twin._answer_to, twin._names)
        twin._unlearn_from([*map(eq, before, after, strict=True), False].index(False))

    def _skip_to(self, time: int) -> None:
        for _ in self._learning_until(time):
            pass

    def _learning_until(self, time: int) -> Iterator[int]:
        """Loads the labels until then, and on a long way learns and forgets as it goes. Yields where it stands."""
        for loaded in self._loading_until(time):
            while (count := len(self._verdicts) + ROWS_AT_ONCE) < bisect_right(self._times, min(loaded, time)):
                self._learn(bisect_right(self._times, reached := self._times[count]))
                yield reached
                self._forget_old_labels(reached)

    def _load_until(self, time: int) -> None:
        for _ in self._loading_until(time):
            pass

    def _loading_until(self, time: int) -> Iterator[int]:
        pieces = self._store.pieces(self._loaded_until) if self._store and time > self._loaded_until else ()
        yield self._loaded_until
        for piece in pieces:
            self._add_readings(piece.readings)
            for label in self.named(piece.labels):
                if (own := self._own.pop(_key(label), None)) is None:
                    self._set(*label)
                elif own[0][2] != label[2]:
                    self._own[_key(label)] = own[0], label[2]
            self._stored_answers.update(piece.issued)
            self._loaded_until = piece.until
            yield piece.until
            self._forget_old_rows()
            if piece.until >= time:
                break

    def _forget_old_labels(self, due: int) -> None:
        offset, learnt = self._start.cursor.place, min(bisect_right(self._times, due), len(self._verdicts))
        if learnt <= MOST_LABELS:
            return
        counts = ((place, cursor.place - offset) for place, cursor in enumerate(self._cursors))
        for place, count in counts:
            if 0 < learnt - count <= 0.75 * MOST_LABELS and self._times[count - 1] < self._times[count]:
                self._start = self._checkpoint_at(self._cursors[place])
                if self._label_rows:
                    self._label_rows.forget_until(self._start.time)
                for name in self._names[:count]:
                    for time in self._labels.pop(name):
                        self._own.pop((time, *name[1:]), None)
                    self._stored_answers.pop(name, None)
                del self._names[:count], self._times[:count], self._verdicts[:count], self._cursors[:place]
                return

    def _forget_old_rows(self) -> None:
        if self._label_rows:
            self._label_rows.forget_the_oldest()
        if len(own := self._issued[-1]) > 1.5 * MOST_ANSWERS:
            forgotten = len(own) - MOST_ANSWERS
            kept = (pair for place, pair in enumerate(own.items()) if place >= forgotten or pair[0] in self._labels)
            self._issued[-1] = dict(kept)


def answers_issued(
    names: Sequence[Name], values: Floats, halves: Floats, sound: Mask, features: Floats
) -> Iterator[tuple[Name, Issued | None]]:
    packed = map(np.ndarray.tobytes, features)
    issued = map(Issued, values.tolist(), halves.tolist(), sound.tolist(), packed, strict=True)
    return zip(names, (None if math.isnan(own.value) else own for own in issued), strict=True)


def _name(row: int, time: int) -> Name:
    """A label with no row keeps its own time, at which there is no answer to hold it against."""
    return (time if row == NO_ROW else row,)


def _key(label: Label) -> Name:
    """It stays the same when the label moves to another row."""
    return label[1], *label[0][1:]


def _lasting(known: Knowledge) -> Knowledge:
    """Without the running means of the labels: held through a pause, they would flatten the estimate."""
    members = np.arange(len(known.weights))
    return known._replace(weights=np.where(members < len(members) - len(known.running_means), known.weights, 0))
