"""Corrects a model's drift from labels that have since become known."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from softgauge.arrays import Floats, Ints
from softgauge.stored import Stored

HALF_LIVES = (1.0, 4.0, 16.0, 64.0)  # in labels
STALE_LABELS = 200  # this many usual intervals with no label, or a week if longer, and what was learnt is dropped
WEEK_S = 7 * 86_400
OUTLIER_SPREADS = 5.0


class Correction(Stored):
    """Adds running means, fast and slow, of the errors that were known by each row's time."""

    delay_s: float
    stale_s: float
    outlier: float  # a lone error this far from the running mean is ignored
    half_lives: list[float]
    shares: list[float]  # they sum to 1, so that a lasting offset is removed whole

    @classmethod
    def of(cls, delay_s: float, interval_s: float, spread: float, half_lives: Sequence[float]) -> Self:
        return cls(
            delay_s=delay_s,
            stale_s=max(STALE_LABELS * interval_s, WEEK_S),
            outlier=OUTLIER_SPREADS * spread,
            half_lives=[*half_lives],
            shares=[1 / len(half_lives)] * len(half_lives),
        )

    @classmethod
    def fit(
        cls, delay_s: float, interval_s: float, stretches: Sequence[tuple[Ints, Floats]]
    ) -> tuple[Self, list[Floats]]:
        """The shares that would have left the least error, and what they leave of each stretch's times and errors."""
        from scipy.optimize import nnls

        errors = np.concatenate([errors for _, errors in stretches])
        known = np.isfinite(errors)
        even = cls.of(delay_s, interval_s, float(errors[known].std()) if known.any() else 0.0, HALF_LIVES)
        means = [even._known_means(*stretch) for stretch in stretches]
        tie = 100 * (np.linalg.norm(errors[known]) or 1.0)  # a last equation, which holds their sum to 1
        shares = nnls(
            np.vstack([np.concatenate(means)[known], np.full(len(HALF_LIVES), tie)]), np.r_[errors[known], tie]
        )[0]
        shares /= shares.sum()
        left: list[Floats] = [errors - own @ shares for (_, errors), own in zip(stretches, means, strict=True)]
        return even.model_copy(update={"shares": shares.tolist()}), left

    @property
    def delay_ns(self) -> int:
        return round(self.delay_s * 1e9)

    @property
    def lasts_ns(self) -> float:
        """How long after the newest label's time the correction still applies."""
        return self.delay_ns + self.stale_s * 1e9

    def _known_means(self, times: Ints, errors: Floats) -> Floats:
        bias, labelled = RunningBias(self), times[np.isfinite(errors)]
        track = [bias.means, *map(bias.learn, labelled.tolist(), errors[np.isfinite(errors)].tolist(), strict=True)]
        known = np.searchsorted(labelled, times - self.delay_ns, side="right")
        fresh = times - np.r_[times[:1], labelled][known] <= self.lasts_ns
        return np.asarray(np.array(track)[known] * fresh[:, None])


class RunningBias:
    """What the labels so far have shown. Times are nanoseconds, and an error is the truth less the prediction."""

    def __init__(self, correction: Correction) -> None:
        self._shares, self._outlier = correction.shares, correction.outlier
        self._rates = [1 - 0.5 ** (1 / half_life) for half_life in correction.half_lives]
        self._stale_ns, self._lasts_ns = correction.stale_s * 1e9, correction.lasts_ns
        self.means, self._count, self._newest, self._doubted = [0.0] * len(self._rates), 0, -math.inf, 0.0

    def learn(self, time: int, error: float) -> list[float]:
        if time < self._newest:  # it has come so late that newer ones have overtaken it
            return self.means
        if time - self._newest > self._stale_ns:
            self.means, self._count = [0.0] * len(self._rates), 0
        surprise = error - self.means[0]
        side = math.copysign(1, surprise) if abs(surprise) > self._outlier else 0.0
        if side in (0, self._doubted):  # a second one on the same side is a step, not a slip
            self._count += 1
            error, least = self.means[0] + max(min(surprise, self._outlier), -self._outlier), 1 / self._count
            self.means = [m + max(rate, least) * (error - m) for m, rate in zip(self.means, self._rates, strict=True)]
        self._newest, self._doubted = time, side
        return self.means

    def at(self, time: int) -> float:
        fresh = time - self._newest <= self._lasts_ns
        return sum(share * mean for share, mean in zip(self._shares, self.means, strict=True)) if fresh else 0.0
