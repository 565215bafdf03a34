"""CPU and memory for one estimate with its update, on a new stream and after 100,000 labels, beside Chronos-2's CPU.

python benchmarks/learning_cost.py [--python PYTHON]
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # for both sides

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil

import softgauge
from dead_times import ROWS, simulate
from harness.tables import print_table
from lab_sets import SENSOR, LabSet, Unavailable, add_search_options, search_of

WARM_UP, TIMED, AT_ONCE, CHRONOS_LABELS = 500, 2000, 1000, 10


def serve(root, version, table):
    """Every row brings a label, so every step updates the model. The rows between the timed ones go in batches."""
    predictor, found = softgauge.load(SENSOR, root, version), []
    for begin, end in ((0, WARM_UP), (WARM_UP + TIMED, len(table) - TIMED)):
        for start in range(begin, end, AT_ONCE):
            predictor.step(table.iloc[start : min(start + AT_ONCE, end)])
        rows = table.iloc[end : end + TIMED].to_dict("records")
        began = time.process_time()
        for row in rows:
            answer = predictor.step(row)
        seconds = (time.process_time() - began) / TIMED
        assert np.isfinite(answer["prediction"]).all(), answer
        found.append([f"softgauge, after {end:,} labels", 1000 * seconds, psutil.Process().memory_info().rss / 1e6])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", help="one that has peers/requirements-labs.txt, for Chronos-2")
    parser.add_argument("--labels", type=int, default=100_000)
    add_search_options(parser)
    arguments = parser.parse_args()
    whole, _ = simulate("smooth", 1, 0, ROWS + max(arguments.labels, WARM_UP + TIMED) + TIMED)
    plant = LabSet(whole.process.head(ROWS), whole.lab.head(ROWS), whole.period, whole.delay)
    # It serves from a new process, whose memory holds no training tools.
    with tempfile.TemporaryDirectory() as root, ProcessPoolExecutor(1) as pool:
        _, run = plant.train(root, search_of(arguments, 0))
        rows = pool.submit(serve, root, run.version, whole.table.iloc[ROWS:]).result()
    print(f"The search's winner is {run.candidate}.\n")
    if arguments.python:
        try:
            seconds = plant.theirs(arguments.python, "Chronos-2", 0, CHRONOS_LABELS)["cpu_each"]
            rows.append(["Chronos-2", 1000 * seconds, None])
        except Unavailable as reason:
            print(f"{reason}\n")
    print_table(["one estimate", "CPU (ms)", "the process's memory (MB)"], rows)


if __name__ == "__main__":
    main()
