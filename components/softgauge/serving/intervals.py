"""90 % intervals from validation residuals (split conformal), wider for degraded rows."""

import numpy as np

from softgauge.arrays import Floats, Ints, Mask
from softgauge.rows import REPAIRED, Rows
from softgauge.sensor import Estimate

COVERAGE = 0.9
FEWEST_RESIDUALS = 30


def reasons_to_doubt(estimate: Estimate, rows: Rows, asked: Ints) -> np.ndarray:
    """For each asked row, why its estimate is degraded, or ""."""
    reasons = rows.table[REPAIRED].to_numpy(dtype=object)[asked]
    for reason, holds in reversed(list(estimate.doubts.items())):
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
