"""A generic process to try a forecast on: inputs that reach the target through dead time and a lag."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from softgauge.core.sensor import Simulation
from softgauge.data.simulation import delayed, lagged, spoil, wander


def simulate_process(simulation: Simulation, period: pd.Timedelta, target: str, inputs: Sequence[str]) -> pd.DataFrame:
    random = np.random.default_rng(simulation.seed)
    count = simulation.rows
    names = list(inputs) or [f"{target}_cause_{number}" for number in (1, 2, 3)]
    causes = wander(random, (count, len(names)), 0.9)
    effects = sum(delayed(cause, 2 + number) * (-0.8) ** number for number, cause in enumerate(causes.T))
    gain = 1 + simulation.drift_over(count)
    response = lagged(np.tanh(effects / 2) * gain, 0.8) + 0.005 * random.standard_normal(count)
    table = pd.DataFrame(causes, columns=names).assign(**{target: response}).round(4)
    table.insert(0, "time", pd.date_range(simulation.start, periods=count, freq=period))
    return spoil(table, names, simulation, wild=np.nan)
