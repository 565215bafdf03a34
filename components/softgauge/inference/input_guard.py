"""Flags the estimates that rest on inputs unlike those of training, whatever the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from softgauge.core.arrays import Floats, Ints, Mask, any_of, in_parts
from softgauge.core.rows import REPAIRED, Rows
from softgauge.core.sensor import DOUBTFUL_RANGES, FAR_OUTSIDE, STUCK_ROWS, Estimate, Kind, Lookback
from softgauge.core.settings import Settings
from softgauge.inference.envelope import Envelope

CELLS_AT_ONCE = 100_000
OUTSIDE_RANGES = 0.5  # enough to flag the row itself, though not those that look back on it
ODD_RESIDUAL = 0.5  # of its limit: too little for an alarm, unless the input is also stuck
NOISY_RANGES = 0.25
LEAP_TO_NOISE, JUMP_TO_NOISE = 5, 10
SURE_AFTER = 3  # steps at rest

# What can be wrong with a row, the gravest last. From STUCK on, it also spoils the rows that look back on it.
SOUND, APART, MISFIT, OUTSIDE, JUMPED, STUCK, FAR, UNUSABLE = range(8)
REASONS = {
    APART: "the inputs together are far from those that the model was trained on",
    MISFIT: "{} does not fit the other inputs",
    OUTSIDE: FAR_OUTSIDE,
    JUMPED: "{} has jumped to an unusual value",
    STUCK: "{} is, or just was, stuck at an unusual value, like a failed transmitter",
    FAR: FAR_OUTSIDE,
    UNUSABLE: FAR_OUTSIDE,
}


@dataclass(frozen=True, eq=False)
class InputGuard:
    kind: Kind[Settings]
    envelope: Envelope
    model_columns: Sequence[str]  # the envelope's others are read only by learners, which bound every reading

    @classmethod
    def fit(cls, kind: Kind[Settings], columns: list[str], model_columns: list[str], rows: Rows, allowed: Mask) -> Self:
        names, known = kind.guarded(columns), np.flatnonzero(allowed)
        readings, previous = kind.guarded_readings(rows, names), rows.history.back(known, np.array([1]))
        before = np.where(previous == known[:, None], np.nan, readings[previous[:, 0]])
        return cls(kind, Envelope.of(names, readings[known], before), model_columns)

    def checked(
        self, estimate: Estimate, rows: Rows, asked: Ints, reach: int, lookbacks: Sequence[Lookback]
    ) -> Estimate:
        """For a model that reads `reach` rows, and those of its `lookbacks`. Its own quality flags come first."""
        if not (count := len(self.envelope.names)):
            return estimate
        (findings,) = rows.per_row(self, np.arange(len(rows)), lambda new: [self._findings(rows, new)])
        if not any_of(findings):
            return estimate
        found = findings[asked]
        if (lasting := np.where(findings >= STUCK * count, findings, SOUND)).any():
            parts = in_parts(asked, CELLS_AT_ONCE // reach)
            worst = [lasting[rows.history.back(part, np.arange(reach))].max(axis=1) for part in parts]
            found = np.maximum(found, np.concatenate(worst))
            lasting[lasting >= UNUSABLE * count] -= (UNUSABLE - FAR) * count  # a reading at a dead time is bounded
            for lookback in lookbacks:
                worst = [lasting[lookback.rows_read(rows, part)].max(axis=1, initial=SOUND) for part in parts]
                found = np.maximum(found, np.concatenate(worst))
        quality_flags = dict(estimate.quality_flags)
        for finding in np.unique(found[found > SOUND]).tolist():
            reason = REASONS[finding // count].format(self.envelope.names[finding % count])
            quality_flags[reason] = quality_flags.get(reason, False) | (found == finding)
        return Estimate(
            np.where(found[:, None] >= UNUSABLE * count, np.nan, estimate.values), quality_flags, estimate.flags
        )

    def _findings(self, rows: Rows, new: Ints) -> Ints:
        """For each row, its gravest finding times the number of inputs, plus the place of the input to blame."""
        readings = self.kind.guarded_readings(rows, self.envelope.names)
        parts = in_parts(new, CELLS_AT_ONCE // readings.shape[1] + 1)
        return np.concatenate([self._judge(rows, readings, part) for part in parts])

    def _judge(self, rows: Rows, readings: Floats, new: Ints) -> Ints:
        envelope, now = self.envelope, readings[new]
        residuals, t2 = envelope.correlation(now) if envelope.correlation else (np.zeros(now.shape), np.zeros(len(now)))
        odd = (now <= envelope.floor) | (now >= envelope.ceiling) | (self._never_zero & (now == 0))
        misfit = residuals > ODD_RESIDUAL
        if not (any_of(odd | misfit) or any_of(t2 > 1)):
            return np.zeros(len(new), dtype=np.int64)

        # One wrong input raises its neighbours' residuals too, but none as far as its own.
        blamed = misfit & (residuals == residuals.max(axis=1, keepdims=True))
        beyond = np.maximum(envelope.low - now, now - envelope.high) / envelope.width
        found = np.zeros(now.shape, dtype=np.int64)
        found[t2 > 1, 0] = APART
        found[blamed & (residuals > 1)] = MISFIT
        found[beyond > OUTSIDE_RANGES] = OUTSIDE
        row, place = np.nonzero(odd | (blamed & self._lively))
        failed = self._failed(rows, readings, new[row], place, beyond[row, place])
        for finding, holds in zip((JUMPED, STUCK), failed, strict=True):
            found[row[holds], place[holds]] = finding
        found[beyond > DOUBTFUL_RANGES] = FAR
        found[(beyond > self.kind.unusable_ranges) & self._unbounded] = UNUSABLE
        return np.asarray(found.max(axis=1) * now.shape[1] + found.argmax(axis=1))

    def _failed(self, rows: Rows, readings: Floats, row: Ints, place: Ints, beyond: Floats) -> tuple[Mask, Mask]:
        """Whether each of these readings came as a failure does, all at once and to stay; and whether that is sure."""
        envelope, known = self.envelope, rows.history.position[row]
        past = readings[rows.history.back(row, np.arange(STUCK_ROWS + 1)), place[:, None]]  # newest first
        steps = np.abs(past[:, 1:] - past[:, :-1])
        strayed = np.maximum.accumulate(np.abs(past - past[:, :1]), axis=1)  # in the last 0, 1, 2… steps
        since = strayed[:, :-1]
        long = steps > NOISY_RANGES * envelope.width[place, None]
        leapt = long & (steps > envelope.leap[place, None]) & (since < steps / LEAP_TO_NOISE)
        # A single row near the range is a blip, unless screening has already held the reading before it.
        leapt[:, 0] &= (beyond > NOISY_RANGES) | (steps[:, 1] == 0)
        # A dead transmitter may still be noisy. But nearer to its range, so is a loop that a controller holds.
        may_be_noisy = (beyond > NOISY_RANGES)[:, None]
        # What came before a gap or a blank is not known, and may have been a jump.
        unknown = np.isnan(steps) | (known[:, None] == np.arange(STUCK_ROWS))
        jumped = steps > envelope.jump[place, None]
        at_rest = ((jumped | unknown) & (since == 0)) | (jumped & long & may_be_noisy & (since < steps / JUMP_TO_NOISE))
        dead = (known >= STUCK_ROWS) & (strayed[:, -1] <= envelope.still[place] * may_be_noisy[:, 0])
        measured = rows.derived(REPAIRED, lambda: rows.text(REPAIRED))[row] == ""  # a held value is at rest too
        return leapt.any(axis=1) | at_rest[:, 1:].any(axis=1), (at_rest[:, SURE_AFTER:].any(axis=1) & measured) | dead

    @cached_property
    def other_columns(self) -> list[str]:
        """Those that it checks and the model does not read."""
        own = set(self.kind.guarded(self.model_columns))
        return [name for name in self.envelope.names if name not in own and name not in self.kind.schema.known]

    @cached_property
    def _unbounded(self) -> Mask:
        return np.isin(self.envelope.names, self.kind.guarded(self.model_columns))

    @cached_property
    def _lively(self) -> Mask:
        return self.envelope.lively > 0

    @cached_property
    def _never_zero(self) -> Mask:
        return self._lively | (self.envelope.low > 0) | (self.envelope.high < 0)
