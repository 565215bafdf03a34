"""Whether default settings find dead times of 170, 23 and 4 rows in a simulated linear plant.

python benchmarks/dead_times.py [--record FILE]
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from common import Record
from harness.tables import print_table
from lab_sets import LabSet, add_search_options, search_of

GAINS = {170: 1.0, 23: -0.8, 4: 0.6}  # by dead time. Three more inputs have no effect
ROWS, NOISE, SMOOTHNESS, MEAN_STEP_ROWS = 8000, 0.1, 0.98, 50
INPUTS = {  # from white noise, and all with a variance of 1
    "white": lambda white, rng: white,
    "smooth": lambda white, rng: lfilter([np.sqrt(1 - SMOOTHNESS**2)], [1, -SMOOTHNESS], white),
    "steps": lambda white, rng: white[np.cumsum(rng.random(len(white)) < 1 / MEAN_STEP_ROWS)],
}
ROWS_PER_LABEL = {"dense": 1, "sparse": 20}


def simulate(inputs, rows_per_label, seed, rows=ROWS):
    """The plant, and the noise in its labels."""
    rng, longest = np.random.default_rng(seed), max(GAINS)
    x = [INPUTS[inputs](rng.normal(size=longest + rows), rng) for _ in range(6)]
    noise = rng.normal(0, NOISE, rows)
    y = 20 + noise + sum(gain * x[place][longest - lag : -lag] for place, (lag, gain) in enumerate(GAINS.items()))
    times = {"time": pd.date_range("2026-01-01", periods=rows, freq="min", tz="UTC")}
    process = pd.DataFrame(times | {f"x{place}": each[longest:] for place, each in enumerate(x, 1)})
    return LabSet(process, pd.DataFrame(times | {"y": y})[::rows_per_label], "1min", "30min"), noise[::rows_per_label]


def measure(inputs, labels, learns, search):
    plant, noise = simulate(inputs, ROWS_PER_LABEL[labels], search["seed"])
    with tempfile.TemporaryDirectory() as root:
        run = plant.ours(root, search, label_delay=plant.delay if learns else None)
    return run | {"ratio": run["mae"] / float(np.abs(noise[plant.fitted :]).mean())}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS))
    parser.add_argument("--labels", nargs="+", choices=ROWS_PER_LABEL, default=list(ROWS_PER_LABEL))
    parser.add_argument("--record", type=Path, help="keeps each result, so that a stopped run can go on")
    parser.add_argument("--seeds", type=int, default=1)
    add_search_options(parser)
    arguments = parser.parse_args()
    record, searches = Record(arguments.record), [search_of(arguments, seed) for seed in range(arguments.seeds)]

    def mean_ratio(*case):
        return np.mean([record.once(f"{case} {search}", measure, *case, search)["ratio"] for search in searches])

    rows = [
        [f"{inputs} inputs, {labels} labels", mean_ratio(inputs, labels, True), mean_ratio(inputs, labels, False)]
        for inputs, labels in product(arguments.inputs, arguments.labels)
    ]
    print_table(["MAE over the noise's", "with `label_delay`", "without"], rows)


if __name__ == "__main__":
    main()
