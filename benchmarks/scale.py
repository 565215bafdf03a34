"""Ingest and retrain at the stockline paper's scale, and at a quarter of it, through the command line.

python benchmarks/scale.py [--budget SECONDS]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from common import watched
from harness.commands import softgauge_command
from harness.tables import print_table

QUARTER = 504_488 // 4 + 6  # in whole rounds of eight


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=120)
    budget, rows = parser.parse_args().budget, []
    with tempfile.TemporaryDirectory() as folder:
        exports = [Path(folder, f"{number}.parquet") for number in range(4)]
        for files in (exports[:1], exports):
            softgauge_command("init", plant := Path(folder, f"plant-{len(files)}"))
            for number, file in enumerate(files):
                start = pd.Timestamp("2026-01-01") + pd.Timedelta(seconds=number * QUARTER)
                options = ("--rows", QUARTER, "--seed", number, "--start", start, "--workspace", plant)
                if not file.exists():
                    softgauge_command("simulate", "stockline", "-o", file, *options)
            ingest = watched("ingest", "stockline", *files, "--workspace", plant)
            retrain = watched("retrain", "stockline", "--budget", budget, "--workspace", plant)
            rows.append([f"{len(files) * QUARTER:,}", *ingest, *retrain])
    print_table(["sweeps", "ingest (s)", "GB", "retrain (s)", "GB"], rows)


if __name__ == "__main__":
    main()
