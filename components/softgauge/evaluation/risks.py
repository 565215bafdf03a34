"""The risk of a false pass that one verdict may take, after the other chances that luck has had."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from softgauge.core.arrays import Floats

FIRST_MODEL = 0.1  # it puts no model in service at stake
DROPPING = 0.1  # a version from its trial, though it does have the margin
# Bounded, so that a champion of long standing can still be beaten. Of many contests, only a few become long trials.
STRICTEST_DIVISOR, STRICTEST_ON_TRIAL, STRICTEST_FOR_FIRST = 10_000, 600, 20


class Risks(NamedTuple):
    confidence: float  # two-sided
    earlier_contests: int
    growth: float | None = None  # of a trial, since its first look

    def level(self, first_model: bool = False) -> float:
        """Trying every night buys many draws. Dividing the level keeps their sum small, however holdouts overlap."""
        usual, draws = (1 - self.confidence) / 2, self.earlier_contests + 1
        if first_model:  # one that knows nothing is behind the best simple rule, not level with it
            return max(usual, FIRST_MODEL) / min(draws, STRICTEST_FOR_FIRST)
        return usual / min(draws**3, STRICTEST_DIVISOR if self.growth is None else STRICTEST_ON_TRIAL)

    def tail(self, first_model: bool = False) -> float:
        """For this one look."""
        return self._for_this_look(self.level(first_model))

    @property
    def of_dropping(self) -> float:
        return self._for_this_look(DROPPING)

    def _for_this_look(self, level: float) -> float:
        return level if self.growth is None else float(tail_for_any_look(level, self.growth))


def tail_for_any_look(tail: float, growth: Floats | float) -> Floats:
    """The tail of one interval in a confidence sequence, whose intervals together miss with chance `tail`.

    The record has grown to `growth` times its size at the first look. This is Robbins's one-sided normal mixture,
    tightest at a few times that size.
    """
    information = 3 * growth
    return np.asarray(ndtr(-np.sqrt(2 * (1 + 1 / information) * np.log1p(np.sqrt(1 + information) / (2 * tail)))))
