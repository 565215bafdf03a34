"""Tests whether a series has shifted, against how much its own window averages varied in the reference period.

Tests such as Kolmogorov–Smirnov assume independent rows. Plant data is autocorrelated, so they give many false alarms.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, stdtrit

from softgauge.core.arrays import Floats
from softgauge.evaluation.comparison import correlation_time

# The risk of a false alarm in one check: for all inputs together, and for each of the three tests on errors.
INPUT_LEVEL, ERROR_LEVEL = 0.02, 0.005
POOLED_WINDOWS = (1, 3)  # a large shift shows in the last window, a small one in the last three
SMALLEST_SHIFT = 0.5  # standard deviations: a smaller shift can be significant, but harms no model
FEWEST_VALUES = 4
LOWEST_COVERAGE = 0.8  # of a 90 % interval, whose width came from a limited number of labels


@dataclass(frozen=True)
class Shift:
    what: str  # level or spread
    size: float  # in the reference's standard deviations


def mean_shift(reference: Floats, recent: Floats, tail: float) -> float:
    """The change of mean in standard deviations, or 0 if chance explains it. `tail` is the risk on each side."""
    reference, recent = reference[np.isfinite(reference)], recent[np.isfinite(recent)]
    if min(len(reference), len(recent)) < FEWEST_VALUES or not (spread := float(reference.std())):
        return 0.0
    count, window, memory = len(reference), len(recent), correlation_time(reference)
    variance, freedom = spread**2 * min(memory / window, 1.0), count / memory / 2
    if count >= 4 * window:  # slow cycles, such as seasons, show best in the averages themselves
        sums = np.cumsum(np.r_[0, reference - reference.mean()])
        variance = max(variance, float(np.mean(((sums[window:] - sums[:-window]) / window) ** 2)))
    change = float(recent.mean() - reference.mean())
    chance = float(stdtrit(max(freedom, 2), 1 - tail)) * np.sqrt(variance + spread**2 * memory / count)
    return change / spread if abs(change) > chance else 0.0


def drifted_inputs(reference: Mapping[str, Floats], recent: Mapping[str, Floats], window: int) -> dict[str, Shift]:
    """The inputs whose level or spread has moved by the end of `recent`."""
    tail = INPUT_LEVEL / 4 / len(POOLED_WINDOWS) / max(len(reference), 1)
    found: dict[str, Shift] = {}
    for name, before in reference.items():
        for now in _last_windows(recent[name], window):
            level = mean_shift(before, now, tail)
            # From step to step, so that a change of level is not counted again. The root damps spikes.
            spread = mean_shift(np.abs(np.diff(before)) ** 0.5, np.abs(np.diff(now)) ** 0.5, tail)
            if name not in found and abs(level) >= SMALLEST_SHIFT:
                found[name] = Shift("level", level)
            elif name not in found and abs(spread) >= 2 * SMALLEST_SHIFT:
                found[name] = Shift("spread", spread)
    return found


def error_has_grown(reference: Floats, recent: Floats, window: int, tolerance: float) -> bool:
    """Given squared errors: whether the RMSE is now `tolerance` times the reference's, and beyond chance."""
    tail = ERROR_LEVEL / len(POOLED_WINDOWS)
    # The fourth root of a squared error is close to normal.
    return any(
        now.mean() > tolerance**2 * reference.mean() and mean_shift(reference**0.25, now**0.25, tail) > 0
        for now in _last_windows(recent, window)
    )


def new_bias(reference: Floats, recent: Floats, window: int, tolerance: float) -> float:
    """Given signed errors: their recent mean, if it is new, beyond chance and inflates the RMSE `tolerance` times.

    This detects drift even if the contest fell in a noisy period, which made the reference RMSE high.
    """
    errors = recent[-max(POOLED_WINDOWS) * window :]
    if len(errors) < window:
        return 0.0
    bias, spread = float(errors.mean()), float(errors.std())
    independent = len(errors) / correlation_time(errors)
    chance = float(stdtrit(max(independent / 2, 2), 1 - ERROR_LEVEL / 2)) * spread / np.sqrt(independent)
    is_new = abs(bias) - np.sign(bias) * reference.mean() > SMALLEST_SHIFT * reference.std()
    return bias if is_new and abs(bias) > chance and np.hypot(bias, spread) > tolerance * spread else 0.0


def low_coverage(reference: Floats, missed: Floats, window: int) -> float | None:
    """The intervals' recent coverage, if it is too low beyond chance. `reference` holds squared errors."""
    memory = correlation_time(reference**0.25)  # misses come in runs as long as those of large errors
    for now in _last_windows(missed, window):
        count, misses = len(now) / memory, float(now.sum()) / memory
        # The binomial tail, for a count that is not an integer.
        if misses and betainc(misses, count - misses + 1, 1 - LOWEST_COVERAGE) < ERROR_LEVEL / len(POOLED_WINDOWS):
            return float(1 - now.mean())
    return None


def _last_windows(series: Floats, window: int) -> list[Floats]:
    """The last one and three windows. If there are too few values, the longer span holds all that there are."""
    return [series[-count * window :] for count in POOLED_WINDOWS if len(series) >= window]
