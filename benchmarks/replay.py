"""Replays the gas turbine from 2012, beside a LightGBM that was fitted on 2011 and left alone.

python benchmarks/replay.py DATA [--budget SECONDS] [--every DURATION] [--plot FILE]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import lightgbm
import numpy as np

from harness.commands import softgauge_command
from harness.real_sets import read_set
from harness.tables import print_table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=float, default=10)
    parser.add_argument("--every", default="30d")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    turbine = read_set(arguments.folder, "gas_turbine")
    inputs, first = turbine.table[turbine.inputs], (turbine.table["time"] < "2012").to_numpy()
    trees = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(inputs[first], turbine.target[first]))
    errors = trees.predict(inputs[~first]) - turbine.target[~first]
    rows = [["a frozen LightGBM", float(np.abs(errors).mean()), float(np.sqrt(np.mean(errors**2))), 0]]

    with tempfile.TemporaryDirectory() as folder:
        at = ("--workspace", plant := Path(folder, "plant"))
        softgauge_command("init", plant)
        (sensor := Path(folder, "nox.toml")).write_text(turbine.sensor)
        softgauge_command("add", sensor, *at)
        softgauge_command("ingest", "nox", arguments.folder / "gas_turbine.csv", *at)
        scores = softgauge_command(
            "replay", "nox", "--from", "2012-01-01", "--every", arguments.every, "--budget", arguments.budget, *at
        )
        if arguments.plot:
            shutil.copy(plant / "reports/nox-replay.png", arguments.plot)
    rows += [[f"`{policy}`", *found.values()] for policy, found in scores.items()]
    print_table(["", "MAE", "RMSE", "promotions"], rows)


if __name__ == "__main__":
    main()
