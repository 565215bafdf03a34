"""What the simulators share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats
from softgauge.core.sensor import Simulation


def lagged(signal: Floats, memory: float) -> Floats:
    """A first-order lag along the first axis, starting at rest."""
    from scipy.signal import lfilter

    return np.asarray(lfilter([1 - memory], [1, -memory], signal - signal[0], axis=0) + signal[0])


def wander(random: np.random.Generator, shape: int | tuple[int, ...], memory: float) -> Floats:
    """Stationary AR(1) noise of unit variance along the first axis."""
    shocks = random.standard_normal(shape)
    shocks[1:] *= np.sqrt((1 + memory) / (1 - memory))
    return lagged(shocks, memory)


def delayed(signal: Floats, steps: int) -> Floats:
    return signal[np.maximum(np.arange(len(signal)) - steps, 0)]


def spoil(table: pd.DataFrame, columns: Sequence[str], simulation: Simulation, wild: float) -> pd.DataFrame:
    """Give a share of the rows one reading that is blank or `wild`. The other readings stay as they were."""
    random = np.random.default_rng([simulation.seed, 1])
    rows = np.flatnonzero(random.random(len(table)) < simulation.faults)
    if not len(rows):
        return table
    values = table[list(columns)].to_numpy(dtype=float, copy=True)
    values[rows, random.integers(len(columns), size=len(rows))] = random.choice([np.nan, wild], len(rows))
    spoilt = pd.DataFrame(values, columns=list(columns), index=table.index)
    return pd.concat([table.drop(columns=list(columns)), spoilt], axis=1)[table.columns]
