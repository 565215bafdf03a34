"""The default search on real sinter data, through the command line: fit on 2,000 rows, forecast the last 500.

python benchmarks/sinter.py FOLDER [--seeds N]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from common import SINTER_BOXES, SINTER_POSITIONS, SINTER_SENSOR, print_table, softgauge_command

FITTED = 2000


def peaks(table):
    """The label, found on a grid: independent of the product's closed form."""
    positions = np.array(SINTER_POSITIONS) - 63
    grid = np.linspace(positions[0], positions[-1], 4901)
    return 63 + grid[(np.vander(grid, 4) @ np.polyfit(positions, table[SINTER_BOXES].to_numpy().T, 3)).argmax(axis=0)]


def forecast_errors(export, root, *search):
    """Returns the retraining's result, and its model's and the last value's RMSE on the rows that it never saw."""
    table, at = pd.read_csv(export), ("--workspace", root / "plant")
    table.head(FITTED).to_csv(root / "first.csv", index=False)
    (root / "strand.toml").write_text(SINTER_SENSOR)
    softgauge_command("init", root / "plant")
    softgauge_command("add", root / "strand.toml", *at)
    softgauge_command("ingest", "strand", root / "first.csv", *at)
    (result,) = softgauge_command("retrain", *search, *at)
    passed = result["outcome"] == "challenger"
    softgauge_command(
        "approve", "strand", result["version"], *at, *([] if passed else ["--force", "--reason", "to score it"])
    )
    softgauge_command("predict", "strand", export, "-o", root / "out.csv", *at)

    label, origins = peaks(table), np.arange(FITTED, len(table) - 3)
    truth = label[origins[:, None] + [1, 2, 3]]
    forecast = pd.read_csv(root / "out.csv").filter(like="prediction_").to_numpy()[origins]
    return result, *(float(np.sqrt(np.mean((f - truth) ** 2))) for f in (forecast, label[origins, None]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    rows = []
    for side in ("north", "south"):
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as root:
                export = arguments.folder / f"sinter_{side}_march.csv"
                result, ours, last = forecast_errors(export, Path(root), "--budget", 45, "--seed", seed)
            rows.append([side, seed, result["candidate"], result["outcome"], ours, last, ours / last])
    print_table(["side", "seed", "winner", "outcome", "RMSE (m)", "last value", "ratio"], rows)


if __name__ == "__main__":
    main()
