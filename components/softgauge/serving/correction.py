"""Corrects a model's drift from labels that have since become known."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from softgauge.arrays import Floats, Ints
from softgauge.stored import Stored

HALF_LIVES = (1.0, 4.0, 16.0, 64.0)  # in labels
STALE_LABELS = 200  # this many usual intervals with no label, and what was learnt is dropped
OUTLIER_SPREADS = 5.0


@dataclass(frozen=True)
class Memory:
    """What the labels so far have shown."""

    means: Sequence[float] = ()  # of the errors, at each half-life
    count: int = 0
    newest: int = -(2**62)  # the time of the last label
    doubted: float = 0.0  # the sign of the last error, if it was far out


class Correction(Stored):
    """Adds running means, fast and slow, of the errors that were known by each row's time."""

    delay_s: float
    stale_s: float
    outlier: float  # a lone error this far from the running mean is ignored
    half_lives: list[float]
    shares: list[float]  # they sum to 1, so that a lasting offset is removed whole

    @classmethod
    def fit(cls, delay_s: float, interval_s: float, stretches: Sequence[tuple[Ints, Floats]]) -> Self:
        """Choose the shares that would have left the least error. A stretch has times, and truth less prediction."""
        from scipy.optimize import nnls

        errors = np.concatenate([errors for _, errors in stretches])
        known = np.isfinite(errors)
        outlier = OUTLIER_SPREADS * float(errors[known].std()) if known.any() else 0.0
        every = cls(
            delay_s=delay_s, stale_s=STALE_LABELS * interval_s, outlier=outlier, half_lives=[*HALF_LIVES], shares=[]
        )
        means = np.concatenate([every.running_means(times, errors, times, Memory())[0] for times, errors in stretches])
        tie = 100 * (np.linalg.norm(errors[known]) or 1.0)
        shares = nnls(np.vstack([means[known], np.full(len(HALF_LIVES), tie)]), np.r_[errors[known], tie])[0]
        return every.model_copy(update={"shares": (shares / shares.sum()).tolist()})

    @classmethod
    def to_the_last_label(cls, delay_s: float, interval_s: float, spread: float) -> Self:
        stale_s, outlier = STALE_LABELS * interval_s, OUTLIER_SPREADS * spread
        return cls(delay_s=delay_s, stale_s=stale_s, outlier=outlier, half_lives=[0.5], shares=[1.0])

    @property
    def delay_ns(self) -> int:
        return round(self.delay_s * 1e9)

    def known_bias(self, labelled: Ints, errors: Floats, asked: Ints, memory: Memory) -> tuple[Floats, Memory]:
        """`labelled` and `asked` are times, in order."""
        means, memory = self.running_means(labelled, errors, asked, memory)
        return means @ np.array(self.shares), memory

    def running_means(self, labelled: Ints, errors: Floats, asked: Ints, memory: Memory) -> tuple[Floats, Memory]:
        labelled, errors = labelled[np.isfinite(errors)], errors[np.isfinite(errors)]
        rates, stale_ns = [1 - 0.5 ** (1 / half_life) for half_life in self.half_lives], self.stale_s * 1e9
        means, count, newest, doubted = memory.means or [0.0] * len(rates), memory.count, memory.newest, memory.doubted
        track, times = [means], [newest]
        for time, error in zip(labelled.tolist(), errors.tolist(), strict=True):
            if time - newest > stale_ns:
                means, count = [0.0] * len(rates), 0
            surprise = error - means[0]
            side = math.copysign(1, surprise) if abs(surprise) > self.outlier else 0.0
            # A second one on the same side is a step, not a slip. One from before the newest has come too late.
            if side in (0, doubted) and time >= newest:
                count += 1
                means = [mean + max(rate, 1 / count) * (error - mean) for mean, rate in zip(means, rates, strict=True)]
            newest, doubted = max(newest, time), side
            track.append(means)
            times.append(newest)
        last = np.searchsorted(labelled, asked - self.delay_ns, side="right")
        fresh = asked - self.delay_ns - np.array(times)[last] <= stale_ns
        return np.array(track)[last] * fresh[:, None], Memory(means, count, newest, doubted)
