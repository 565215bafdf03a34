"""Points on a strand's exhaust-temperature profile, for all rows at once."""

from functools import lru_cache

import numpy as np

from softgauge.core.arrays import Floats, Mask


def burn_through_point(temperatures: Floats, positions: Floats) -> tuple[Floats, Mask]:
    """Where a least-squares cubic through each row is highest (Eqs. 19, 20), and whether that is inside the boxes.

    At an edge the true peak lies beyond the boxes, so the position is only a bound. A row with a blank gives NaN.
    """
    middle, half, least_squares = _cubic_through(tuple(positions.tolist()))
    _, c1, c2, c3 = least_squares @ temperatures.T

    with np.errstate(invalid="ignore", divide="ignore"):
        # The root of the slope at which the curve bends down, in the numerically stable form.
        root = np.sqrt(c2**2 - 3 * c3 * c1)
        crest = np.where(c2 < 0, c1 / (root - c2), -(c2 + root) / (3 * c3))
        rise = crest * (c1 + crest * (c2 + crest * c3))
    above_edges = rise >= c2 + np.abs(c1 + c3)
    flat = (temperatures == temperatures[:, :1]).all(axis=1)
    inside = (np.abs(crest) < 1) & above_edges & ~flat
    edge = np.where(np.isnan(c1), np.nan, np.where(c1 + c3 < 0, -1.0, 1.0))
    return middle + half * np.where(inside, crest, edge), inside


@lru_cache(16)
def _cubic_through(positions: tuple[float, ...]) -> tuple[float, float, Floats]:
    """On −1…1, where a cubic is well conditioned in any unit of length."""
    middle, half = (positions[-1] + positions[0]) / 2, (positions[-1] - positions[0]) / 2
    return middle, half, np.linalg.pinv(np.vander((np.array(positions) - middle) / half, 4, increasing=True))


def rising_point(temperatures: Floats, positions: Floats, threshold: float) -> Floats:
    """Where each row first climbs through `threshold`, between two boxes. NaN if it never does."""
    before, after = temperatures[:, :-1], temperatures[:, 1:]
    crosses = (before < threshold) & (after >= threshold)
    box = crosses.argmax(axis=1)
    row = np.arange(len(temperatures))
    with np.errstate(invalid="ignore", divide="ignore"):
        share = (threshold - before[row, box]) / (after[row, box] - before[row, box])
        crossing = positions[box] + share * np.diff(positions)[box]
    return np.where(crosses.any(axis=1), crossing, np.nan)
