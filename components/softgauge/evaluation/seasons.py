"""Allows for differences between two models that change too slowly to show in the rows at hand.

Errors that follow their neighbours come from the state of the plant. One of two such models may suit a week's states,
and no test on that week can tell this from a better model. The sizes here were chosen with benchmarks/gate.py.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from softgauge.core.arrays import Floats, Ints
from softgauge.evaluation.comparison import by_unit, neighbour_correlation, quantile

WHITE, SLOW = 0.2, 0.6  # correlations of neighbouring errors, at which the allowance begins and is whole
ON_A_WHOLE_SEASON, MOST = 0.6, 12.0
IF_WHITE, MOST_IF_WHITE = 0.02, 2.0  # a few dozen labels cannot show that errors are white


@dataclass(frozen=True)
class Seasons:
    length: int = 0  # the units in which a plant shows most of its states
    slowness: float = 0.0  # from 0 to 1
    repeated: bool = False  # one look cannot pick its moment, but many find the best season of the luckiest model

    @classmethod
    def of(cls, errors: Iterable[Floats], unit: Ints, length: int, repeated: bool) -> Seasons:
        """From each model's signed errors."""
        if not len(unit):
            return cls()
        rows = by_unit(np.ones(len(unit)), unit)
        means = (by_unit(each, unit) / rows for each in errors)
        # No gross label can hide the signs' correlation. The sine turns it into that of normal errors.
        correlation = math.sin(math.pi / 2 * min(neighbour_correlation(np.sign(m - quantile(m, 0.5))) for m in means))
        return cls(length, min(max((correlation - WHITE) / (SLOW - WHITE), 0.0), 1.0), repeated)

    def allowance(self, units: Floats | int) -> Floats:
        """The variance that a record of so many units cannot show, over the variance that it does."""
        shortness = self.length / units
        slow = self.slowness**2 * np.minimum(ON_A_WHOLE_SEASON * (shortness * (1 + self.repeated)) ** 1.5, MOST)
        white = np.minimum(IF_WHITE * shortness, MOST_IF_WHITE) * (1 if self.repeated else 0.25)
        return np.asarray(np.maximum(slow, white))
