"""How an interval's width follows the labels that arrive."""

import math

COVERAGE = 0.9
RATE = 0.2
NARROWEST, WIDEST = 0.1, 30.0  # times the width from validation


class Width:
    """Adaptive conformal inference on a log scale: a miss widens by nine times what a hit narrows.

    It can only stand still where one label in ten is missed, whatever the errors' distribution and however it drifts.
    """

    factor = 1.0

    def learn(self, missed: bool, pending: int) -> None:
        """With many labels `pending`, it moves more slowly, or it would overshoot before it heard the result."""
        moved = self.factor * math.exp(RATE / math.sqrt(pending) * (missed - (1 - COVERAGE)))
        self.factor = min(max(moved, NARROWEST), WIDEST)
