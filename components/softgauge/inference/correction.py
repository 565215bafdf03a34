"""Corrects a model's drift from labels that have since become known."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple, Self

import numpy as np

from softgauge.core.arrays import Floats, Ints
from softgauge.core.label_delay import LabelDelay
from softgauge.core.stored import Stored

HALF_LIVES = (1.0, 4.0, 16.0, 64.0)  # in labels
STALE_LABELS = 200  # this many usual intervals with no label, or a week if longer, and what was learnt is dropped
WEEK_S = 7 * 86_400
OUTLIER_SPREADS = 5.0
# A running mean jumps to the last errors when all are a spread to one side of it, and their median is much further.
LASTING_ERRORS, LASTING_SPREADS = 8, 3.0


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
    def delay(self) -> LabelDelay:
        return LabelDelay.of(self.delay_s)

    @property
    def lasts_ns(self) -> float:
        """How long after the newest label's time the correction still applies."""
        return self.delay.ns + self.stale_s * 1e9

    def _known_means(self, times: Ints, errors: Floats) -> Floats:
        rule, labelled = RunningBias(self), times[np.isfinite(errors)]
        pairs = zip(labelled.tolist(), errors[np.isfinite(errors)].tolist(), strict=True)
        track = [
            bias.means for bias in accumulate(pairs, lambda bias, pair: rule.after(bias, *pair), initial=rule.start)
        ]
        known = self.delay.counts_known(labelled, times)
        fresh = times - np.r_[times[:1], labelled][known] <= self.lasts_ns
        return np.asarray(np.array(track)[known] * fresh[:, None])


class Bias(NamedTuple):
    """What the labels so far have shown."""

    means: Sequence[float]
    labels: int = 0
    newest: float = -math.inf
    doubted: float = 0.0  # the side of the last error, if it was an outlier
    last_errors: tuple[float, ...] = ()


class RunningBias:
    """A correction's rule. Times are nanoseconds, and an error is the truth less the prediction."""

    def __init__(self, correction: Correction, jumps: bool = True) -> None:
        self._shares, self._outlier = correction.shares, correction.outlier
        self._spread = correction.outlier / OUTLIER_SPREADS if jumps else math.inf
        self._rates = [1 - 0.5 ** (1 / half_life) for half_life in correction.half_lives]
        self._stale_ns, self._lasts_ns = correction.stale_s * 1e9, correction.lasts_ns
        self.start = Bias([0.0] * len(self._rates))

    def after(self, bias: Bias, time: int, error: float) -> Bias:
        if time - bias.newest > self._stale_ns:
            bias = self.start._replace(doubted=bias.doubted)
        means, count, last = bias.means, bias.labels, (*bias.last_errors[1 - LASTING_ERRORS :], error)
        surprise = error - means[0]
        side = math.copysign(1, surprise) if abs(surprise) > self._outlier else 0.0
        if side in (0, bias.doubted):  # a second one on the same side is a step, not a slip
            count += 1
            error, least = means[0] + max(min(surprise, self._outlier), -self._outlier), 1 / count
            means = [mean + max(rate, least) * (error - mean) for mean, rate in zip(means, self._rates, strict=True)]
        # A plant that was steady in validation relies on the slow means, which would take hundreds of labels.
        low, high = min(last) - self._spread, max(last) + self._spread
        if len(last) == LASTING_ERRORS and not low <= min(means) <= max(means) <= high:
            level, far = median(last), LASTING_SPREADS * self._spread
            means = [mean if low <= mean <= high or abs(level - mean) <= far else level for mean in means]
        return Bias(means, count, time, side, last)

    def at(self, bias: Bias, time: int) -> float:
        return math.sumprod(self._shares, bias.means) if time - bias.newest <= self._lasts_ns else 0.0
