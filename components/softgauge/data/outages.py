"""Finds, with hindsight, the readings that a dead transmitter or a historian wrote in place of a measurement.

It looks at the whole history, because an outage can come at its very start, or be longer than any window.
"""

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Mask
from softgauge.core.rules import SENTINELS

FEWEST_VALUES = 10  # distinct values. With fewer, the column is a switch or a set-point, whose rare levels are real
LIVELY_SHARE = 0.8
WIDE_GAP, DROPOUT_GAP, CLEAR_GAP = 3.0, 0.25, 0.1  # times the range of the other readings
STRAY_SHARE, FEWEST_STRAYS = 0.005, 10
FEWEST_DROPOUTS = 3  # to one value other than 0, before it is more than a real peak
MOST_SHARE = 0.1  # a value that is commoner is a state of the plant, such as a pump at rest


def outages(readings: pd.DataFrame) -> pd.DataFrame:
    """True in those cells, for the columns that have any."""
    found = {}
    for name, column in readings.items():
        values = column.to_numpy(dtype=float)
        wrong, known = np.zeros(len(values), dtype=bool), np.isfinite(values)
        for find in (_apart, _at_rest, _dropouts):
            if known.any():
                wrong[known] = find(values[known])
                known &= ~wrong
        if wrong.any():
            found[name] = wrong
    return pd.DataFrame(found, index=readings.index, dtype=bool)


def _apart(values: Floats) -> Mask:
    """Sentinels and stray values beyond a wide gap from all the others."""
    levels, counts = np.unique(values, return_counts=True)
    sentinel = np.isin(levels, SENTINELS)
    if sentinel.all():
        return np.zeros(len(values), dtype=bool)
    # Each value counts once, so that no outage is long enough to look like the normal range.
    others = np.flatnonzero(~sentinel)
    trimmed = max(len(others) // 10, 1) if len(others) >= FEWEST_VALUES else 0
    first, last = others[trimmed], others[-1 - trimmed]
    gaps = np.diff(levels)
    above = np.flatnonzero(gaps[last:] > WIDE_GAP * (levels[last:-1] - levels[first]))
    below = np.flatnonzero(gaps[:first] > WIDE_GAP * (levels[last] - levels[1 : first + 1]))
    wrong = np.zeros(len(levels), dtype=bool)
    for side in (slice(last + 1 + above.min(initial=len(levels)), None), slice(below.max(initial=-1) + 1)):
        strays = counts[side][~sentinel[side]]
        most = MOST_SHARE * len(values) if len(strays) == 1 else max(STRAY_SHARE * len(values), FEWEST_STRAYS)
        wrong[side] = sentinel[side] | (strays.sum() <= most)
    return np.isin(values, levels[wrong])


def _at_rest(values: Floats) -> Mask:
    """Where a reading jumps to 0, or to its lowest or highest value, stays exactly there, and jumps back."""
    wrong, steps = np.zeros(len(values), dtype=bool), np.abs(np.diff(values))
    if steps.all() or len(levels := np.unique(values)) < FEWEST_VALUES:
        return wrong
    is_lively, jump = (steps > 0).mean() >= LIVELY_SHARE * (1 - MOST_SHARE), np.quantile(steps[steps > 0], 0.8)
    edges = np.concatenate([[np.inf], steps, [np.inf]])
    low, high, clear = float(levels[0]), float(levels[-1]), CLEAR_GAP * float(levels[-2] - levels[1])
    gaps: dict[float, float] = {0.0: 0.0, low: float(levels[1] - low), high: float(high - levels[-2])}
    for level, gap in gaps.items():
        there = values == level
        if there.mean() > MOST_SHARE or not (is_lively or gap > clear):
            continue
        starts, ends = np.flatnonzero(np.diff(there, prepend=False, append=False)).reshape(-1, 2).T
        abrupt = np.minimum(edges[starts], edges[ends]) > jump
        long_enough = ends - starts >= (2 if gap > clear else 3)
        if gap > clear and (abrupt & long_enough).any():
            wrong |= there
        elif 2 * abrupt.sum() > len(abrupt) or low < level < high:  # or it is a valve at its end stop
            for start, end in zip(starts[abrupt & long_enough], ends[abrupt & long_enough], strict=True):
                wrong[start:end] = True
    return wrong


def _dropouts(values: Floats) -> Mask:
    """Single readings of 0, or of one exact value again and again, well outside the range of all the others."""
    wrong, (levels, counts) = np.zeros(len(values), dtype=bool), np.unique(values, return_counts=True)
    if len(levels) < FEWEST_VALUES:
        return wrong
    for end, neighbour in ((0, 1), (-1, -2)):
        is_apart = abs(levels[end] - levels[neighbour]) > DROPOUT_GAP * (levels[-2] - levels[1])
        is_exact = levels[end] == 0 or counts[end] >= FEWEST_DROPOUTS
        if is_apart and is_exact and counts[end] <= MOST_SHARE * len(values):
            there = values == levels[end]
            if not (there[1:] & there[:-1]).any():  # a level that holds is for `_at_rest` to judge
                wrong |= there
    return wrong
