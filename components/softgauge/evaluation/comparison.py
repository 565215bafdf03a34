"""Compares two models' losses on the same rows, in blocks long enough to be nearly independent."""

import math

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtr, stdtr, stdtrit

from softgauge.core.arrays import Floats, Ints

FEWEST_UNITS = 4
FEWEST_BLOCKS, MOST_BLOCKS = 6, 20
CORRELATION_TIMES_PER_BLOCK = 3
MOST_STEPS = 2048  # a longer series is averaged down before its correlation time is measured
GROSS = 2.0  # times the size of error that a tenth of the rows exceed: 3.3 standard deviations of a normal one
WIDEST_ALLOWANCE = 0.5  # as a standard error, so that a champion that has broken down is soon replaced


class Comparison(BaseModel):
    """Ratios of root mean loss: the challenger's over its rival's. Below 1 is better."""

    ratio: float  # over all rows, but for what both models' errors owe to gross labels
    typical: float  # which a few large errors, or one wild block, can neither carry nor hide
    variance: float = 0.0  # of its logarithm
    allowance: float = 0.0  # the variance of changes too slow to show in these rows, over that
    blocks: int
    units: int
    by_block: list[float] = []
    wins: int = 0  # blocks that count in a sign test, where one is allowed
    gross: int = 0  # labels that both models missed by far

    @property
    def error(self) -> float:
        return float(standard_error(self.variance, self.allowance))

    @property
    def p_value(self) -> float:
        """One-sided. The sign test's is doubled, since it is a second try."""
        t_test = stdtr(self.blocks - 1, math.log(self.typical) / max(self.error, 1e-12))
        return float(min(t_test, 2 * bdtr(self.blocks - self.wins, self.blocks, 0.5)))

    @property
    def certainty(self) -> float:
        """That the challenger is the better one."""
        return 1 - self.p_value

    def reach(self, tail: float) -> float:
        """From the logarithm of `typical` to either end of an interval with `tail` outside each."""
        return -float(stdtrit(self.blocks - 1, tail)) * self.error

    def low(self, tail: float) -> float:
        return self.typical * math.exp(-self.reach(tail))

    def high(self, tail: float) -> float:
        return self.typical * math.exp(min(self.reach(tail), 50))


def standard_error(variance: Floats | float, allowance: Floats | float) -> Floats:
    return np.asarray(np.sqrt(variance + np.minimum(variance * allowance, WIDEST_ALLOWANCE**2)))


def compare(challenger: Floats, rival: Floats, unit: Ints, is_rate: bool = False) -> Comparison | None:
    """None if there are too few units. The losses are squared errors, or 0 and 1 for a rate."""
    if (rows := _rows_by_unit(unit)) is None:
        return None
    floor = 0.05 * is_rate + 1e-12 * float(rival.mean()) + 1e-300  # a rate is often zero
    challenger, rival, cap, gross = (challenger, rival, 1.0, 0) if is_rate else _forgive_gross(challenger, rival)
    ours, theirs = (by_unit(np.minimum(losses, cap), unit) + floor * rows for losses in (challenger, rival))
    blocks = _blocks_for((ours / ours.sum() - theirs / theirs.sum()) / rows)
    ours, theirs, sizes = (np.add.reduceat(each, blocks) for each in (ours, theirs, rows))

    # A stretch in which both models do badly says no more than another, but would have the loudest voice.
    weights = 1 / ((ours + theirs) / sizes + (ours.sum() + theirs.sum()) / sizes.sum())
    ours, theirs = ours * weights, theirs * weights
    return Comparison(
        ratio=math.sqrt((challenger.mean() + floor) / (rival.mean() + floor)),
        typical=math.sqrt(ours.sum() / theirs.sum()),
        variance=_variance_of_mean(ours / ours.mean() - theirs / theirs.mean()) / 4,
        blocks=len(blocks),
        units=len(rows),
        by_block=np.sqrt(ours / theirs).tolist(),
        gross=gross,
    )


def rmse_interval(squared: Floats, unit: Ints, tail: float) -> tuple[float, float] | None:
    if (rows := _rows_by_unit(unit)) is None:
        return None
    mean, sums = float(squared.mean()), by_unit(squared, unit)
    blocks = _blocks_for(sums / rows)
    shares = np.add.reduceat(sums - mean * rows, blocks) / (mean * len(squared) / len(blocks) or 1)
    reach = -float(stdtrit(len(blocks) - 1, tail)) * math.sqrt(_variance_of_mean(shares)) / 2
    return math.sqrt(mean) * math.exp(-reach), math.sqrt(mean) * math.exp(reach)


def correlation_time(series: Floats) -> float:
    """How many steps make one independent observation: autocorrelations, summed while their pairs are positive."""
    centred = series - series.mean()
    if not centred.any():
        return 1.0
    spectrum = np.fft.rfft(centred / np.abs(centred).max(), 2 ** (2 * len(series) - 1).bit_length())
    covariance = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[: len(series) // 2 * 2]
    pairs = (covariance[::2] + covariance[1::2]) / covariance[0]
    return max(2 * float(pairs[np.logical_and.accumulate(pairs > 0)].sum()) - 1, 1.0)


def _rows_by_unit(unit: Ints) -> Floats | None:
    rows = by_unit(np.ones(len(unit)), unit) if len(unit) else np.zeros(0)
    return rows if len(rows) >= FEWEST_UNITS else None


def by_unit(values: Floats, unit: Ints) -> Floats:
    if (unit[1:] > unit[:-1]).all():
        return values
    return np.bincount(np.unique(unit, return_inverse=True)[1], values).astype(float)


def _forgive_gross(ours: Floats, theirs: Floats) -> tuple[Floats, Floats, float, int]:
    """A label that both models miss by far is taken to be the nearer one's answer. Also the loss that is far."""
    nearer = np.minimum(ours, theirs)
    # The larger of the two, or a champion that has drifted far would have all its errors cut down to the challenger's.
    cap = max(far_loss(ours), far_loss(theirs)) or math.inf
    if not (gross := nearer > cap).any():
        return ours, theirs, cap, 0
    ours, theirs = (np.where(gross, (np.sqrt(each) - np.sqrt(nearer)) ** 2, each) for each in (ours, theirs))
    return ours, theirs, cap, int(gross.sum())


def far_loss(squared: Floats) -> float:
    return GROSS**2 * quantile(squared, 0.9)


def quantile(values: Floats, share: float) -> float:
    place = int(share * (len(values) - 1))
    return float(np.partition(values, place)[place])


def _blocks_for(series: Floats) -> Ints:
    """Where each block begins."""
    step = -(-len(series) // MOST_STEPS)
    means = series[: len(series) // step * step].reshape(-1, step).mean(axis=1)
    memory = correlation_time(means) * (step * means.var() / series.var() if step > 1 and series.var() else 1)
    wanted = int(len(series) / (CORRELATION_TIMES_PER_BLOCK * max(memory, 1)))
    count = min(max(wanted, FEWEST_BLOCKS), MOST_BLOCKS, len(series))
    return np.arange(count) * len(series) // count


def _variance_of_mean(centred: Floats) -> float:
    """Of the blocks' values, raised by the correlation of neighbours as in an AR(1) series."""
    count, measured = len(centred), neighbour_correlation(centred)
    correlation = min(max(measured + (1 + 3 * measured) / count, 0.0), 0.8)  # short series understate it
    return float(centred @ centred) / (count * (count - 1)) * (1 + correlation) / (1 - correlation)


def neighbour_correlation(centred: Floats) -> float:
    return float(centred[1:] @ centred[:-1]) / (float(centred @ centred) or 1.0)
