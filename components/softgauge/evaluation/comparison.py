"""Compares two models' losses on the same rows, in blocks long enough to be nearly independent."""

import math

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtrit

from softgauge.core.arrays import Floats, Ints

FEWEST_BLOCKS, MOST_BLOCKS = 4, 20
CORRELATION_TIMES_PER_BLOCK = 5


class Comparison(BaseModel):
    """Ratios of root mean loss: the challenger's over its rival's. Below 1 is better."""

    ratio: float  # over all rows
    typical: float  # the blocks' geometric mean, which one wild block can neither carry nor hide
    low: float
    high: float
    worst: float  # in any one block
    by_block: list[float] = []
    blocks: int
    units: int


def compare(challenger: Floats, rival: Floats, unit: Ints, tail: float, floor: float = 0.0) -> Comparison | None:
    """A t interval on the blocks' log ratios, with `tail` outside each end. None if there are too few units.

    `floor` is added to each mean loss, for rates that are often zero in a block.
    """
    _, unit = np.unique(unit, return_inverse=True)
    rows = np.bincount(unit)
    if len(rows) < FEWEST_BLOCKS:
        return None
    ours, theirs = np.bincount(unit, challenger), np.bincount(unit, rival)
    floor += 1e-12 * float(challenger.mean() + rival.mean()) + 1e-300

    wanted = CORRELATION_TIMES_PER_BLOCK * correlation_time((ours - theirs) / rows)
    blocks = int(np.clip(len(rows) // wanted, FEWEST_BLOCKS, MOST_BLOCKS))
    block = np.arange(len(rows)) * blocks // len(rows)
    ours, theirs = (np.bincount(block, losses) / np.bincount(block, rows) + floor for losses in (ours, theirs))
    log_ratios = np.log(ours / theirs) / 2

    # Blocks shorter than wanted are not independent, and the interval pays for it.
    shortfall = max(wanted * blocks / len(rows), 1.0) if wanted > CORRELATION_TIMES_PER_BLOCK else 1.0
    # A few spikes can hide a slow change of level from the rows' correlation. It still shows between the blocks.
    dependence = max(shortfall, _neighbour_inflation(log_ratios))
    spread = float(stdtrit(blocks - 1, 1 - tail)) * log_ratios.std(ddof=1) * math.sqrt(dependence / blocks)
    centre = float(log_ratios.mean())
    return Comparison(
        ratio=math.sqrt((challenger.mean() + floor) / (rival.mean() + floor)),
        typical=math.exp(centre),
        low=math.exp(centre - spread),
        high=math.exp(min(centre + spread, 50)),
        worst=math.exp(log_ratios.max()),
        by_block=np.exp(log_ratios).tolist(),
        blocks=blocks,
        units=len(rows),
    )


def _neighbour_inflation(series: Floats) -> float:
    """By how much the correlation of neighbours raises the variance of a mean, as in an AR(1) series."""
    centred = series - series.mean()
    if not centred.any():
        return 1.0
    measured = float(centred[1:] @ centred[:-1] / (centred @ centred))
    correlation = min(measured + (1 + 3 * measured) / len(series), 0.9)  # short series understate it
    return (1 + correlation) / (1 - correlation)


def correlation_time(series: Floats) -> float:
    """How many steps make one independent observation: autocorrelations, summed while their pairs are positive."""
    centred = series - series.mean()
    if not centred.any():
        return 1.0
    covariance = np.fft.irfft(np.abs(np.fft.rfft(centred / np.abs(centred).max(), 2 * len(series))) ** 2)[: len(series)]
    pairs = (covariance / covariance[0])[: len(series) // 2 * 2].reshape(-1, 2).sum(axis=1)
    return max(2 * float(pairs[np.cumprod(pairs > 0).astype(bool)].sum()) - 1, 1.0)
