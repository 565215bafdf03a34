"""Simulated exports, marked so that they can never pass for a plant's."""

import pandas as pd

from softgauge.core.sensor import Kind, Simulation
from softgauge.core.settings import Settings
from softgauge.errors import Refused
from softgauge.io.readers.reading import SIMULATED

MOST_CELLS = 600_000_000  # the stockline paper's 504,488 sweeps fit


def simulated_table(kind: Kind[Settings], simulation: Simulation) -> pd.DataFrame:
    most = MOST_CELLS // max(len(kind.schema.required), 100)
    if simulation.rows > most:
        raise Refused(f"{simulation.rows:,} rows is more than one file may have here ({most:,}).", "Simulate several.")
    table = kind.simulate(simulation).rename(columns=kind.settings.source.columns)
    return pd.concat([table, pd.Series(1, index=table.index, name=SIMULATED)], axis=1)
