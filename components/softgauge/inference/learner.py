"""Learns from one label after another, and answers from what it knew at a given moment.

An estimate is a weighted mean of the model with its running bias, the Kalman filters, and running means of the labels.
Nothing here changes in place, so a state can be kept and shared. Times are nanoseconds.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge.core.arrays import Floats, Ints
from softgauge.core.interval_width import Width
from softgauge.inference.correction import Bias, Correction, RunningBias
from softgauge.inference.learning import Learning
from softgauge.models.kalman import Belief
from softgauge.models.mixing import Mixture

FAR = "far from its estimate"
KEPT_WITHIN_DELAY = 256  # states. Where more labels are pending, a label is held against a slightly older one
AGREEMENT = 0.7  # of the far error. A failing analyser's values are wild, where those after a step agree
MOST_HELD_BACK = 5  # in a row
STALE_AGES = 3.0  # usual ages of the newest label, over which a silent lab's running means lose their weight


class Issued(NamedTuple):
    """A model's answer for one row before any learning, and the filters' inputs."""

    value: float
    half_width: float
    sound: bool
    features: bytes = b""


class Example(NamedTuple):
    time: int
    issued: Issued
    label: float


class Knowledge(NamedTuple):
    """All that an answer needs."""

    time: int  # of the newest label
    labels: int
    bias: Bias
    widening: float = 1.0
    means: Sequence[Floats] = ()
    running_means: Floats = np.zeros(0)
    weights: Floats = np.ones(1)
    after_training: bool = False
    before_fault: Knowledge | None = None

    def for_row(self, sound: bool) -> Knowledge:
        return self.before_fault if sound and self.before_fault else self


class State(NamedTuple):
    known: tuple[Knowledge, ...]  # from one delay ago until now, since a label is held against its row's own answer
    beliefs: Sequence[Belief] = ()
    mixture: Mixture = Mixture.even(1)
    far_side: float = 0.0  # of the last label's error, if it was far
    held_back: Example | None = None
    held_errors: tuple[float, ...] = ()  # of it, and of those held back just before it
    # A step that showed on degraded rows may only make up for a failed input. Sound rows go on from here.
    before_fault: State | None = None


class Learnt(NamedTuple):
    """For some rows."""

    estimates: Floats
    corrections: Floats
    widenings: Floats


class Learner:
    def __init__(self, correction: Correction, learning: Learning | None, trusting: bool = False) -> None:
        """`trusting` leaves out the check for lasting offsets. With no `learning`, there is only the running bias."""
        self.delay, self.learning, self._bias = correction.delay, learning, RunningBias(correction, not trusting)
        self._bucket_ns = max(self.delay.ns // KEPT_WITHIN_DELAY, 1)
        self._filters = learning.filters if learning else []
        self.start = self._trained = State((Knowledge(-(2**62), 0, self._bias.start),))
        if learning:
            start, half_lives = learning.start, np.array(learning.half_lives)
            self._rates = 1 - 0.5 ** (1 / np.maximum(half_lives, 1e-3))
            self._interval_ns = learning.interval_s * 1e9
            self._usual_age = 1 + self.delay.ns / self._interval_ns
            self._fades = np.arange(1 + len(self._filters) + len(half_lives)) > len(self._filters)
            mixture = Mixture(start.regrets, start.usual_error, start.labels)
            beliefs = list(
                map(Belief, start.means, (each.values for each in start.explained), start.scales, strict=True)
            )
            first = Knowledge(
                start.time, 0, self._bias.start, 1.0, start.means, start.running_means, mixture.weights, True
            )
            self._trained = State((first,), beliefs, mixture)

    @property
    def since(self) -> int:
        """The filters know the labels until then, so rows until then get only the model and its running bias."""
        return self._trained.known[0].time

    def at(self, state: State, time: int) -> State:
        """The state that a row at that time meets, after the labels that led to `state`."""
        return self._trained if self.learning and time > self.since and not state.known[-1].after_training else state

    def answer(self, known: Knowledge, times: Ints, values: Floats, features: Floats) -> Learnt:
        """For rows that are all on one side of `since`."""
        bases = self.learning.bases(features) if self.learning and known.means else []
        estimates = self._mixed(known, times, self._members(known, times, values, bases))
        if self.learning is None:
            return Learnt(estimates, estimates - values, np.full(len(times), known.widening))
        first, limit = self.at(self.start, int(times[0])).known[0], self.learning.limit
        approved = self._mixed(first, times, self._members(first, times, values, bases))
        corrections = np.minimum(np.maximum(estimates - approved, -limit), limit)
        return Learnt(approved + corrections, corrections, self._widenings(known, times))

    def learn_one(self, state: State, example: Example) -> tuple[State, float]:
        """The next state, and the error of the estimate that this label's row was given.

        A label far from its estimate is held back. If the next misses by about as much, it was a step, and both count.
        """
        state = self.at(state, example.time)
        if example.issued.sound and state.before_fault:
            state = state.before_fault
        after, error, far = self._after(state, example)
        if abs(error) <= far:
            return after, error
        side, errors = math.copysign(1, error), (*state.held_errors, error)
        if state.held_back and (abs(error - errors[-2]) <= AGREEMENT * far or len(errors) > MOST_HELD_BACK):
            after = self._after(self._after(state, state.held_back)[0], example)[0]
        elif state.held_back or side != state.far_side:
            return state._replace(far_side=side, held_back=example, held_errors=errors), error
        # In a real upset it is the label that leaves its usual level, and with a failed input the estimate.
        departure = example.label - state.known[-1].running_means[-1]
        if not (example.issued.sound or state.before_fault) and abs(departure - error) > abs(departure):
            known = *after.known[:-1], after.known[-1]._replace(before_fault=state.known[-1])
            after = after._replace(known=known, before_fault=State(state.known, state.beliefs, state.mixture))
        return after._replace(far_side=side), error

    def _after(self, state: State, example: Example) -> tuple[State, float, float]:
        """The state if the label is believed, its error, and the error beyond which it is far."""
        time, issued, label = example
        due = max(bisect_right(state.known, time, key=lambda known: self.delay.known_at(known.time)) - 1, 0)
        then, now, learning = state.known[due], state.known[-1], self.learning
        times, values = np.array([time]), np.array([issued.value])
        bases = learning.bases(np.frombuffer(issued.features)[None]) if learning and now.means else []
        members = self._members(then, times, values, bases)
        error, widening = label - float(self._mixed(then, times, members)[0]), float(self._widenings(then, times)[0])
        far = learning.outlier * max(widening, 1) if learning and learning.outlier and now.means else math.inf

        pending, width = now.labels - then.labels + 1, Width()
        width.factor = now.widening
        width.learn(abs(error) > issued.half_width * widening, pending)
        bias = self._bias.after(now.bias, time, label - issued.value)
        known = now._replace(time=time, labels=now.labels + 1, bias=bias, widening=width.factor)

        beliefs, mixture = state.beliefs, state.mixture
        if bases:
            age = (time - now.time) / self._interval_ns
            beliefs = [
                each.kalman.learn_one(belief, basis[0], age, float(each.standard(np.array([label]))[0]))
                for each, belief, basis in zip(self._filters, beliefs, bases, strict=True)
            ]
            mixture = mixture.learn_one(label - members[0], pending)
            running_means = now.running_means + self._rates * (label - now.running_means)
            means = [belief.mean for belief in beliefs]
            known = known._replace(means=means, running_means=running_means, weights=mixture.weights)
        earlier = state.known[due:]
        if len(earlier) > 1 and now.time // self._bucket_ns == time // self._bucket_ns:
            earlier = earlier[:-1]
        return State((*earlier, known), beliefs, mixture, before_fault=state.before_fault), error, far

    def _members(self, known: Knowledge, times: Ints, values: Floats, bases: Sequence[Floats]) -> Floats:
        """(rows, members)."""
        members = np.empty((len(times), len(known.weights)))
        members[:, 0] = values + [self._bias.at(known.bias, time) for time in times.tolist()]
        if bases:
            ages = (times - known.time) / self._interval_ns
            for place, (each, mean, basis) in enumerate(zip(self._filters, known.means, bases, strict=True), 1):
                members[:, place] = each.in_plant_units(each.kalman.predict(mean, basis, ages))
            members[:, 1 + len(bases) :] = known.running_means
        return members

    def _mixed(self, known: Knowledge, times: Ints, members: Floats) -> Floats:
        if not known.means:
            return members[:, 0]
        overdue = np.maximum((times - known.time) / (self._interval_ns * self._usual_age) - 1, 0)
        weights = known.weights * np.exp(overdue[:, None] * (self._fades / -STALE_AGES))
        return np.asarray((weights * members).sum(axis=1) / weights.sum(axis=1))

    def _widenings(self, known: Knowledge, times: Ints) -> Floats:
        if self.learning is None:
            return np.full(len(times), known.widening)
        ages = (times - known.time) / self._interval_ns
        return np.asarray(known.widening * np.interp(ages, self.learning.ages, self.learning.widenings))
