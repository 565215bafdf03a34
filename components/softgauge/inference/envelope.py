"""Where a model's inputs were in training, one by one and together, and how they moved."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from softgauge.core.arrays import Floats, Ints, sample
from softgauge.core.rules import SENTINELS
from softgauge.core.stored import Numbers, Scale, Stored

LIVELY_SHARE = 0.8  # of steps on which an input changed. A set-point changes on few
MARGIN = 0.1  # of its range, by which an input that may rest at an end of it must leave it
BLOCKS = 4
RIDGE = 0.01  # or twin transmitters would be held to their last digit
USUAL_SHARE = 0.995
# Plants drift: at the textbook limits, over half of the real turbine's later rows raise an alarm.
LEEWAY = 3.0
LEAST_RESIDUAL = 2.0  # standard deviations of the input itself
MOST_ROWS = 20_000


class Correlation(Stored):
    """The inputs together: Hotelling's T², and the residual of each when it is predicted from the others."""

    scale: Scale
    precision: Numbers  # the inverse of their correlation matrix
    residual_limits: Numbers
    t2_limit: float

    @classmethod
    def of(cls, readings: Floats) -> Self:
        """The limits come from stretches that were left out in turn, so they allow for this plant's own wandering."""
        scale = Scale.standard(readings)
        standard = scale(readings)
        residuals, t2 = [], []
        for block in np.array_split(np.arange(len(standard)), BLOCKS):
            others = np.delete(standard, block, axis=0)
            found = _statistics(standard[block] - others.mean(axis=0), _precision(others))
            residuals.append(found[0])
            t2.append(found[1])
        usual = np.quantile(np.concatenate(residuals), USUAL_SHARE, axis=0)
        return cls(
            scale=scale,
            precision=_precision(standard),
            residual_limits=np.maximum(LEEWAY * usual, LEAST_RESIDUAL),
            t2_limit=float(LEEWAY**2 * max(np.quantile(np.concatenate(t2), USUAL_SHARE), 1.0)),
        )

    def __call__(self, readings: Floats) -> tuple[Floats, Floats]:
        """The residuals and T², as shares of their limits. NaN in a row with a blank."""
        residuals, t2 = _statistics(self.scale(readings), self.precision)
        return residuals / self.residual_limits, t2 / self.t2_limit


def _precision(standard: Floats) -> Floats:
    centred = standard - standard.mean(axis=0)
    return np.asarray(np.linalg.inv(centred.T @ centred / len(centred) + RIDGE * np.eye(centred.shape[1])))


def _statistics(centred: Floats, precision: Floats) -> tuple[Floats, Floats]:
    weighted = centred @ precision
    return np.abs(weighted) / precision.diagonal(), (weighted * centred).sum(axis=1)


class Envelope(Stored):
    """Each array has a value for each of `names`."""

    names: list[str]
    low: Numbers
    high: Numbers
    floor: Numbers  # a reading at or below it is no place to rest
    ceiling: Numbers
    lively: Numbers  # 1 where it changes on most steps, and never rests at 0
    still: Numbers  # a step up to this size is no movement
    jump: Numbers  # a large step
    leap: Numbers  # a step that the process does not make
    correlation: Correlation | None = None

    @classmethod
    def of(cls, names: Sequence[str], readings: Floats, before: Floats) -> Self:
        """`before` holds each reading's predecessor, or NaN. Inputs that never move are left out."""
        moves = np.fmax.reduce(readings, initial=-np.inf) > np.fmin.reduce(readings, initial=np.inf)
        readings, steps = readings[:, moves], np.abs(readings - before)[:, moves]
        low, high = np.fmin.reduce(readings, initial=np.inf), np.fmax.reduce(readings, initial=-np.inf)
        changes = (steps > 0).sum(axis=0) > LIVELY_SHARE * np.isfinite(steps).sum(axis=0)

        def passes(level: Floats | float) -> Floats:
            return np.asarray(changes & ~((readings == level) & (steps == 0)).any(axis=0), dtype=float)

        sizes = [
            np.quantile(own[own > 0] if (own > 0).any() else width, [0.5, 0.8, 0.99])
            for own, width in zip(steps.T, high - low, strict=True)
        ]
        usual, large, rare = np.reshape(sizes, (-1, 3)).T
        whole: Ints = sample(np.flatnonzero(np.isfinite(readings).all(axis=1)), MOST_ROWS)
        return cls(
            names=[name for name, moving in zip(names, moves, strict=True) if moving],
            low=low,
            high=high,
            floor=low - MARGIN * (high - low) * (1 - passes(low)),
            ceiling=high + MARGIN * (high - low) * (1 - passes(high)),
            lively=passes(0.0),
            still=usual / 2,
            jump=large,
            leap=2 * rare,
            correlation=Correlation.of(readings[whole]) if moves.any() and len(whole) >= 5 * BLOCKS else None,
        )

    @classmethod
    def of_ranges(cls, ranges: Mapping[str, tuple[float, float]]) -> Self:
        """For a model that has stored nothing else. Its ranges may still end in an outage's sentinel."""
        low, high = np.reshape(list(ranges.values()), (-1, 2)).T
        width = high - low
        return cls(
            names=list(ranges),
            low=low,
            high=high,
            floor=low - MARGIN * width * ~np.isin(low, SENTINELS),
            ceiling=high + MARGIN * width * ~np.isin(high, SENTINELS),
            lively=np.zeros(len(width)),
            still=np.zeros(len(width)),
            jump=width / 10,
            leap=width / 2,
        )

    @cached_property
    def width(self) -> Floats:
        return self.high - self.low
