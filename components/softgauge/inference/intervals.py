"""90 % intervals: set from validation residuals (split conformal), and then adapted to the labels that arrive."""

import math

import numpy as np

from softgauge.core.arrays import Floats, Ints, Mask, Texts
from softgauge.core.rows import REPAIRED, Rows
from softgauge.core.sensor import Estimate

COVERAGE = 0.9
FEWEST_RESIDUALS = 30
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


def quality_reasons(estimate: Estimate, rows: Rows, asked: Ints) -> Texts:
    """For each asked row, why its estimate is degraded, or ""."""
    reasons: Texts = rows.derived(REPAIRED, lambda: rows.text(REPAIRED))[asked]
    for reason, holds in reversed(list(estimate.quality_flags.items())):
        reasons[holds] = reason
    return reasons


def half_widths(residuals: Floats, degraded: Mask) -> dict[str, list[float]]:
    errors = np.abs(residuals)
    answered = np.isfinite(errors).all(axis=1)
    sound, doubtful = errors[answered & ~degraded], errors[answered & degraded]
    ok = _quantile(sound if len(sound) >= FEWEST_RESIDUALS else errors[answered])
    # With too few degraded rows to measure, the worst error seen stands in.
    wide = _quantile(doubtful) if len(doubtful) >= FEWEST_RESIDUALS else errors[answered].max(axis=0)
    return {"ok": ok.tolist(), "degraded": np.maximum(ok, wide).tolist()}


def _quantile(errors: Floats) -> Floats:
    level = min(COVERAGE * (1 + 1 / len(errors)), 1.0)
    return np.asarray(np.quantile(errors, level, axis=0, method="higher"))
