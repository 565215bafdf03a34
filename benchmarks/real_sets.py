"""The default search against its peers: fit on the first 80 % of each real set, and predict from every later row.

python benchmarks/real_sets.py DATA --peers PYTHON [--autogluon PYTHON] [--record FILE] [--plot FILE]
"""

import argparse
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from common import Record, bar_plot
from harness.real_sets import (
    BUDGET,
    ours,
    read_set,
)
from harness.tables import print_table

TABULAR = ["ridge", "FLAML"]
FORECASTERS = ["NHITS", "LSTM", "AutoNHITS", "AutoLSTM", "AutoGluon"]
AUTOML = ["FLAML", "AutoNHITS", "AutoLSTM", "AutoGluon"]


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
