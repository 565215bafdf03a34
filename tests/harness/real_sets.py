"""The real data sets named in docs/benchmarks.md, and our error on the last fifth of each."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.commands import retrain_and_predict

SINTER_BOXES = [f"box_{number}" for number in range(18, 28)]
SINTER_POSITIONS = [50.5, 53.5, 56.5, 59.5, 62.5, 65.5, 68.5, 71, 73, 75]
SINTER_SENSOR = f'kind = "btp"\n[windboxes]\ncolumns = {json.dumps(SINTER_BOXES)}\npositions = {SINTER_POSITIONS}\n'

BUDGET = 45
TURBINE_INPUTS = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP"]


@dataclass
class RealSet:
    table: pd.DataFrame
    sensor: str
    target: np.ndarray
    inputs: list[str]
    ahead: list[int]
    delay: int = 0

    @property
    def fitted(self):
        return int(0.8 * len(self.table))

    @property
    def origins(self):
        return np.arange(self.fitted, len(self.table) - self.ahead[-1])

    @property
    def truth(self):
        return self.target[self.origins[:, None] + self.ahead]

    def rmse(self, predicted):
        return float(np.sqrt(np.mean((predicted - self.truth) ** 2)))


def peaks(table):
    """The label, found on a grid: independent of the product's closed form."""
    positions = np.array(SINTER_POSITIONS) - 63
    grid = np.linspace(positions[0], positions[-1], 4901)
    return 63 + grid[(np.vander(grid, 4) @ np.polyfit(positions, table[SINTER_BOXES].to_numpy().T, 3)).argmax(axis=0)]


def read_set(folder, name):
    table = pd.read_csv(folder / f"{name}.csv")
    if name.startswith("sinter"):
        return RealSet(table, SINTER_SENSOR, peaks(table), list(table.columns[1:]), [1, 2, 3])
    if name == "debutanizer":
        sensor = 'kind = "forecast"\nperiod = "6min"\ntarget = "y"\nhorizon = 5'
        return RealSet(table, sensor, table["y"].to_numpy(), list(table.columns[1:-1]), [1, 2, 3, 4, 5])
    sensor = (
        f'kind = "estimate"\nperiod = "1h"\ntarget = "NOX"\nlabel_delay = "24h"\ninputs = {json.dumps(TURBINE_INPUTS)}'
    )
    return RealSet(table, sensor, table["NOX"].to_numpy(), TURBINE_INPUTS, [0], delay=24)


def ours(real, seed, budget=BUDGET):
    run = retrain_and_predict(real.sensor, real.table.head(real.fitted), real.table, "--budget", budget, "--seed", seed)
    output = run.pop("output").iloc[real.origins]
    values, lower, upper = (output.filter(like=name).to_numpy() for name in ("prediction", "lower", "upper"))
    return run | {
        "rmse": real.rmse(values),
        "covered": 100 * float(np.mean((lower <= real.truth) & (real.truth <= upper))),
    }
