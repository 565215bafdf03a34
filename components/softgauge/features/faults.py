"""Readings that pass every range rule and are wrong all the same. Each is judged against its own sensor's past."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Mask, any_of

RECENT = 100  # readings that show how a sensor behaves
FEWEST = 20
LIVELY_SHARE = 0.8  # of steps on which it changed. A set-point changes on few
SPIKE_STEPS = 20  # times the mean step
SPAN = 10 * RECENT  # rows that show the range of a sensor


def frozen(readings: Floats, first: int, after: int, never_still: Mask, two_sided: bool) -> Mask:
    """For the rows from `first` on, where a lively sensor has repeated one value `after` times.

    With hindsight, from the first repeat on.
    """
    found, latest = np.zeros((len(readings) - first, readings.shape[1]), bool), readings[max(first - after + 1, 0) :]
    # Most sensors are cleared at a glance: they have hardly repeated themselves of late, or have hardly ever moved.
    moves_of_late = np.abs(latest[1:] - latest[:-1]) > 0
    if moves_of_late.size - np.count_nonzero(moves_of_late) < after - 1:
        return found
    resting = np.flatnonzero(moves_of_late.sum(axis=0) <= len(latest) - after)
    own = readings.T[resting]
    resting = resting[never_still[resting] | ((own[:, 1:] != own[:, :-1]).sum(axis=1) >= LIVELY_SHARE * FEWEST - 1)]
    for place in resting.tolist():
        if not len(rows := np.flatnonzero(~np.isnan(readings[:, place]))):
            continue
        values = readings[rows, place]
        moved = np.concatenate([[True], values[1:] != values[:-1]])
        starts, stretch = np.flatnonzero(moved), moved.cumsum() - 1
        # Of the RECENT readings up to the start of each stretch, those that moved each began a stretch.
        moves = np.arange(1, len(starts) + 1) - starts.searchsorted(starts - RECENT, side="right")
        was_lively = (starts >= FEWEST - 1) & (moves / np.minimum(starts + 1, RECENT) >= LIVELY_SHARE)
        repeats = np.bincount(stretch)[stretch] * ~moved if two_sided else np.arange(len(rows)) - starts[stretch] + 1
        rows = rows[(was_lively[stretch] | never_still[place]) & (repeats >= after)]
        found[rows[rows >= first] - first, place] = True
    return found


def spiking(readings: Floats, first: int, runs: Callable[[], Ints], impossible_steps: Floats) -> Mask:
    """For the rows from `first` on, the first reading of a wild jump.

    If the next stays there it is believed, so a real step loses one reading. An impossible step is NaN where unknown.
    """
    found, latest = np.zeros((len(readings) - first, readings.shape[1]), bool), readings[max(first - FEWEST, 0) :]
    if len(latest) <= FEWEST or not readings.size:  # the naive rule may read no input
        return found
    if len(latest) <= SPAN:  # what is not far from these few rows is not far from more of them either
        low, high = np.fmin.accumulate(latest)[FEWEST - 1 : -1], np.fmax.accumulate(latest)[FEWEST - 1 : -1]
        step = np.abs(latest[FEWEST:] - latest[FEWEST - 1 : -1])
        if not any_of(far := _goes_far(latest[FEWEST:], step, low, high, impossible_steps)):
            return found
        doubted = np.flatnonzero(far.any(axis=0))
    else:
        doubted = np.arange(readings.shape[1])
    table = pd.DataFrame(readings[:, doubted])
    steps = table.groupby(runs()).diff().abs()
    moved = (steps > 0).astype(float).where(steps.notna())
    mean_step, lively = (each.rolling(RECENT, min_periods=FEWEST).mean().shift() for each in (steps, moved))
    jump = ((lively >= LIVELY_SHARE) & (steps > SPIKE_STEPS * mean_step)).to_numpy(bool)
    jumps = jump.any(axis=0)
    span, doubted = table.loc[:, jumps].rolling(SPAN, min_periods=1), doubted[jumps]
    low, high = span.min().shift().to_numpy(), span.max().shift().to_numpy()
    far = _goes_far(readings[:, doubted], steps.to_numpy()[:, jumps], low, high, impossible_steps[doubted])
    jump = jump[:, jumps] & far
    jump[1:] &= ~jump[:-1]
    found[:, doubted] = jump[first:]
    return found


def _goes_far(readings: Floats, steps: Floats, low: Floats, high: Floats, impossible_steps: Floats) -> Mask:
    """A valve or a load may really jump, so it must land as far outside its recent range as that range is wide."""
    outside = (readings > high + high - low) | (readings < low + low - high)
    return np.where(np.isnan(impossible_steps), outside, steps >= impossible_steps)


def bearing_on(readings: pd.DataFrame, period: Ints, judged: int, after: int) -> Ints:
    """The rows that decide about the last `judged` periods and later ones. `period` numbers each row's, from 0."""
    oldest = period[-1] - judged - RECENT
    kept = period >= oldest - SPAN
    # However long a sensor has been frozen or dead, what it did before that still counts.
    earlier = readings[period < oldest].ffill()
    changed = (earlier.ne(earlier.shift()) & earlier.notna()).to_numpy()
    for last in np.unique(np.where(changed, period[: len(changed), None], 0).max(axis=0, initial=0)):
        kept |= (period >= last - 2 * RECENT) & (period <= last + after + 1)
    return np.flatnonzero(kept)
