"""90 % intervals from validation residuals (split conformal), and the reasons for which an estimate is degraded."""

import numpy as np

from softgauge.core.arrays import Floats, Ints, Mask, Texts
from softgauge.core.interval_width import COVERAGE
from softgauge.core.rows import REPAIRED, Rows
from softgauge.core.sensor import Estimate

FEWEST_RESIDUALS = 30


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
    ok = half_width(sound if len(sound) >= FEWEST_RESIDUALS else errors[answered])
    # With too few degraded rows to measure, the worst error seen stands in.
    wide = half_width(doubtful) if len(doubtful) >= FEWEST_RESIDUALS else errors[answered].max(axis=0)
    return {"ok": ok.tolist(), "degraded": np.maximum(ok, wide).tolist()}


def half_width(errors: Floats) -> Floats:
    """From the sizes of errors."""
    level = min(COVERAGE * (1 + 1 / len(errors)), 1.0)
    return np.asarray(np.quantile(errors, level, axis=0, method="higher"))
