"""The default search against its peers: fit on the first 80 % of each real set, and predict from every later row.

python benchmarks/real_sets.py DATA --peers PYTHON [--autogluon PYTHON] [--record FILE] [--plot FILE]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from common import SINTER_BOXES, SINTER_POSITIONS, SINTER_SENSOR, Record, bar_plot, print_table, retrain_and_predict

BUDGET = 45
TURBINE_INPUTS = ["AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "TEY", "CDP"]
TABULAR = ["ridge", "FLAML"]
FORECASTERS = ["NHITS", "LSTM", "AutoNHITS", "AutoLSTM", "AutoGluon"]
AUTOML = ["FLAML", "AutoNHITS", "AutoLSTM", "AutoGluon"]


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


def theirs(real, peer, seed, python):
    with tempfile.TemporaryDirectory() as folder:
        task, out = Path(folder, "task.npz"), Path(folder, "out.npy")
        series = np.column_stack([real.target, real.table[real.inputs]])
        np.savez(task, series=series, fitted=real.fitted, ahead=real.ahead, delay=real.delay)
        command = [python, Path(__file__).parent / "peers/run.py", peer, task, str(BUDGET), str(seed), out]
        if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            sys.exit(done.stderr[-3000:])
        return {"rmse": real.rmse(np.load(out))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", required=True, help="a Python that has peers/requirements.txt")
    parser.add_argument("--autogluon", help="a Python that has peers/requirements-autogluon.txt")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=3)
    parser.add_argument("--record", type=Path, help="keeps each result, so that a stopped run can go on")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    record = Record(arguments.record)
    pythons = dict.fromkeys(TABULAR + FORECASTERS, arguments.peers) | {"AutoGluon": arguments.autogluon}
    sets = {
        name: read_set(arguments.folder, name)
        for name in ("sinter_south_march", "sinter_north_march", "debutanizer", "gas_turbine")
    }

    runs = []
    for seed, method, (name, real) in product(
        range(arguments.seeds), [*filter(pythons.get, pythons), "softgauge"], sets.items()
    ):
        if method == "softgauge" or (seed < arguments.peer_seeds and not (real.delay and method in FORECASTERS)):
            job = (ours, real, seed) if method == "softgauge" else (theirs, real, method, seed, pythons[method])
            runs.append({"set": name, "method": method} | record.once(f"{name} {method} {seed}", *job))
    report(sets, pd.DataFrame(runs), arguments.plot)


def report(sets, runs, plot):
    errors = runs.pivot_table("rmse", "set", "method", sort=False)
    errors.insert(0, "last value", [real.rmse(real.target[real.origins - real.delay, None]) for real in sets.values()])
    peers = errors.drop(columns=["last value", "softgauge"])
    ratios = pd.DataFrame({"best peer": peers.min(axis=1), "best AutoML tool": peers.filter(AUTOML).min(axis=1)})
    ratios = ratios.rdiv(errors["softgauge"], axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print_table(["RMSE", *errors.columns], errors.itertuples())
    print_table(["softgauge's, over that of the", *ratios.columns], ratios.itertuples())
    seconds = runs.groupby("method", sort=False)["seconds"].mean()
    print_table(["", *seconds.index], [["whole run (s)", *seconds]])
    own = runs[runs["method"] == "softgauge"]
    print_table(
        ["set", "RMSE", "winner", "outcome", "search (s)", "in the interval (%)"],
        own[["set", "rmse", "candidate", "outcome", "searched", "covered"]].values,
    )
    if plot:
        bar_plot(
            errors.div(errors["last value"], axis=0).drop(columns="last value"), "RMSE over the last value's", plot
        )


if __name__ == "__main__":
    main()
