"""FMCW radars over a burden that sinks, and rises again with each charge.

The levels below were set so that peak search, FIR and FIR + Kalman have about the errors of the paper's Table 3.
No learned model was used to set them. `benchmarks/simulators.py` prints the comparison.
"""

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Mask, in_parts
from softgauge.core.sensor import Simulation
from softgauge.data.simulation import lagged, spoil, wander
from softgauge.kinds.stockline.radar import SWEEPS_AT_ONCE, Radars

# For radars 1 to 8, wall to centre. A plant with more repeats them.
DISTORTED_SHARE = np.array([1157, 1794, 1346, 12571, 9462, 10911, 10342, 9222]) / 63061  # Table 1
USUAL_DEPTH_M = np.array([5.6, 5.9, 6.2, 6.6, 6.7, 7.0, 7.3, 7.1])
CLUTTER = np.array([0.27, 0.36, 0.33, 2.6, 2.3, 0.39, 3.0, 0.30])  # relative to the burden's echo

SWEEP_INTERVAL = pd.Timedelta(seconds=1)  # radars are read in turn
# The lump that reflects most is not at the mean surface. Part of that changes with every sweep, part lingers.
ROUGHNESS_M = 0.07
LUMPS_M = 0.025
SINKING_M = 0.011  # a round
NOISE = 0.6


def simulate_furnace(simulation: Simulation, radars: Radars) -> pd.DataFrame:
    random = np.random.default_rng(simulation.seed)
    count = simulation.rows
    shape = (-(-count // radars.count), radars.count)
    radar = np.arange(count) % radars.count
    drift = simulation.drift_over(count)
    depth = np.take(USUAL_DEPTH_M, radar, mode="wrap") + _burden(random, shape).ravel()[:count] + 0.5 * drift
    distorted = _spells(random, shape, np.resize(DISTORTED_SHARE, radars.count)).ravel()[:count]

    def near(spread: float) -> Floats:
        return random.normal(depth, spread, count)

    def fading(level: Floats | float) -> Floats:
        return level * random.lognormal(0, 0.3, count)

    # Drift is dust on the antennas and a lower stockline: a weaker echo that seems to come from farther away.
    echo = np.where(distorted, 0.12, 1.0) * (1 - 0.3 * np.minimum(drift, 2))
    clutter = np.take(CLUTTER, radar, mode="wrap")
    reflectors = [
        (near(ROUGHNESS_M) + LUMPS_M * wander(random, shape, 0.8).ravel()[:count] + 0.12 * drift, fading(echo)),
        *((near(0.2), fading(0.25 * echo)) for _ in range(2)),  # the slope around the spot
        (near(0.62) - 0.2, fading(np.where(distorted, 0.6, 0.0))),  # falling material, or the chute
        *((random.uniform(0.3, 1.9, count), clutter * random.rayleigh(1, count)) for _ in range(3)),
    ]
    bins, levels = (np.column_stack(values) for values in zip(*reflectors, strict=True))
    bins = radars.to_bins(bins)
    swing = 0.2 / np.sqrt(1 + 6 * clutter**2)  # each radar's gain is set for its own clutter
    parts = in_parts(np.arange(count), SWEEPS_AT_ONCE)
    sweeps = np.concatenate([_sweeps(random, radars, bins[part], levels[part], swing[part]) for part in parts])

    time = pd.date_range(simulation.start, periods=count, freq=SWEEP_INTERVAL)
    table = pd.concat(
        [
            pd.DataFrame({"time": time, "radar": radar + 1}),
            pd.DataFrame(sweeps, columns=radars.columns),
            pd.DataFrame({"depth_m": depth.round(4), "distorted": distorted.astype(int)}),
        ],
        axis=1,
    )
    return spoil(table, radars.columns[:: radars.samples // 8], simulation, wild=2.0 ** (radars.bits + 2))


def _burden(random: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """A sawtooth: the level sinks at a changing rate, and a charge lands once it is low enough."""
    sinking = SINKING_M * (1 + 0.25 * wander(random, shape[0], 0.98))
    level = np.empty(shape[0])
    now, trigger = random.uniform(-0.3, 0.3), 0.35
    for step, sunk in enumerate(sinking):
        now += sunk
        if now > trigger:
            now, trigger = now - random.normal(0.7, 0.06), random.normal(0.35, 0.06)
        level[step] = now
    share = np.linspace(1.1, 0.9, shape[1])  # more of a charge lands near the wall
    return lagged(level, 0.65)[:, None] * share + 0.08 * wander(random, shape, 0.99)


def _spells(random: np.random.Generator, shape: tuple[int, int], shares: Floats) -> Mask:
    """Distortion comes in short spells."""
    from scipy.special import ndtri

    return np.asarray(wander(random, shape, 0.5) < ndtri(shares))


def _sweeps(random: np.random.Generator, radars: Radars, bins: Floats, levels: Floats, swing: Floats) -> Floats:
    samples = 2 * radars.bins
    turn = (2 * np.pi * np.arange(samples) / samples).astype(np.float32)
    beat: Floats = NOISE * random.standard_normal((len(bins), samples), dtype=np.float32)
    for place, level in zip(bins.T.astype(np.float32), levels.T.astype(np.float32), strict=True):
        phase = 2 * np.float32(np.pi) * random.random((len(bins), 1), dtype=np.float32)
        beat += level[:, None] * np.cos(place[:, None] * turn + phase)
    beat *= swing[:, None]
    if radars.signal == "spectrum":
        beat = np.abs(np.fft.rfft(beat * np.hanning(samples))[:, : radars.bins]) * 16 / samples - 1
    full_scale = 2**radars.bits - 1
    return np.asarray(np.clip(np.rint((beat + 1) / 2 * full_scale), 0, full_scale), dtype=np.float32)
