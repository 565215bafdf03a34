"""Ingest of a clean CSV beside `pandas.read_csv` with its dates parsed, start-up apart, at 1 and 10 million rows.

python benchmarks/ingest.py [--rows N]
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from common import seconds
from harness.tables import print_table
from softgauge.ingestion.ingest import ingest
from softgauge.io.writing import write_table
from softgauge.maintenance import scaffold


def write_export(file, rows):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(300, 50, (rows, 10)).round(2), columns=[*(f"u{n}" for n in range(9)), "y"])
    table.insert(0, "time", pd.date_range("2026-01-01", periods=rows, freq="s", tz="UTC"))
    write_table(table, file)
    write_table(
        table.head(10).assign(time=table["time"] - pd.Timedelta(days=1)).head(10), file.with_name("warm-up.csv")
    )


def time_pandas(file):
    pd.read_csv(file.with_name("warm-up.csv"), parse_dates=["time"])
    return seconds(lambda: pd.read_csv(file, parse_dates=["time"])), peak_megabytes()


def time_ingest(file):
    with tempfile.TemporaryDirectory() as folder:
        workspace = scaffold.init(Path(folder) / "plant")
        (described := Path(folder) / "tank.toml").write_text('kind = "forecast"\nperiod = "1s"\ntarget = "y"')
        sensor = scaffold.add(workspace, described)
        ingest(workspace, sensor, [file.with_name("warm-up.csv")])
        return seconds(lambda: ingest(workspace, sensor, [file])), peak_megabytes()


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    table = []
    for rows in (parser.parse_args().rows * factor for factor in (1, 10)):
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write_export, file := Path(folder) / "export.csv", rows)
            runs = [[*in_new_process(time_pandas, file), *in_new_process(time_ingest, file)] for _ in range(3)]
        theirs, their_memory, ours, our_memory = map(statistics.median, zip(*runs, strict=True))
        table.append([f"{rows:,}", theirs, ours, ours / theirs, their_memory, our_memory])
    print_table(["rows", "pandas (s)", "ingest (s)", "ratio", "pandas (MB)", "ingest (MB)"], table)


if __name__ == "__main__":
    main()
