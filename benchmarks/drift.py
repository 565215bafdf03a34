"""The monitor's tests beside Kolmogorov–Smirnov: false alarms, a two-sigma shift, and the gas turbine's fall in NOx.

python benchmarks/drift.py [--data FOLDER] [--runs N]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from common import print_table
from softgauge.core.settings import Monitor
from softgauge.data.simulation import wander
from softgauge.monitoring.shift import drifted_inputs, error_has_grown, low_coverage, new_bias

WINDOW = 200  # a forecast's default
LAB_WINDOW, FEWEST_LABELS = 60, 15  # an estimate's default, and the part of it from which errors are judged
REFERENCE = 4000


def errors_alarm(reference, recent, window=WINDOW):
    """The interval is the one that holds 90 % of the reference's errors."""
    tolerance, filled = Monitor().tolerance, min(window, len(recent))
    missed = np.abs(recent) > np.quantile(np.abs(reference), 0.9)
    return (
        error_has_grown(reference**2, recent**2, filled, tolerance)
        or bool(new_bias(reference, recent, window, tolerance))
        or low_coverage(reference**2, missed, filled) is not None
    )


def ours(reference, recent, window=WINDOW):
    return bool(drifted_inputs(dict(enumerate(reference.T)), dict(enumerate(recent.T)), window))


def error_false_alarms(memory, runs, contest=800, new=6 * WINDOW, window=WINDOW):
    random = np.random.default_rng(0)
    drawn = (np.split(wander(random, contest + new, memory), [contest]) for _ in range(runs))
    return np.mean([errors_alarm(*errors, window) for errors in drawn])


def kolmogorov_smirnov(reference, recent):
    """At 5 %, divided among the inputs."""
    return bool(ks_2samp(reference, recent[-WINDOW:], method="asymp").pvalue.min() < 0.05 / reference.shape[1])


def alarm_rates(memory, inputs, runs, tests=(ours, kolmogorov_smirnov)):
    """For each test: how often one check alarms with no drift, and how often three catch one input's shift."""
    random, found = np.random.default_rng(0), []
    for _ in range(runs):
        reference, recent = np.split(wander(random, (REFERENCE + 6 * WINDOW, inputs), memory), [REFERENCE])
        shifted = recent.copy()
        shifted[3 * WINDOW :, 0] += 2
        checks = [shifted[: windows * WINDOW] for windows in (4, 5, 6)]
        found.append([[test(reference, recent), any(test(reference, rows) for rows in checks)] for test in tests])
    return np.mean(found, axis=0)


def gas_turbine(folder):
    """LightGBM for NOx, with the last 4,000 hours of 2013 as its contest. Then one check a window, through 2014."""
    import lightgbm

    table = pd.read_csv(folder / "gas_turbine.csv", parse_dates=["time"])
    inputs, nox = table.drop(columns=["time", "CO", "NOX"]), table["NOX"].to_numpy()
    start = int((table["time"].dt.year < 2014).sum())
    fitted = start - REFERENCE
    model = lightgbm.train({"verbosity": -1, "seed": 0}, lightgbm.Dataset(inputs[:fitted], nox[:fitted]), 200)
    errors = model.predict(inputs) - nox
    ends = range(start + WINDOW, int((table["time"].dt.year < 2015).sum()), WINDOW)
    return [errors_alarm(errors[fitted:start], errors[start:end]) for end in ends]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    cases = [(memory, inputs) for memory in (0, 0.9, 0.97) for inputs in (1, 10)]
    rows = [[*case, *(f"{rate:.1%}" for rate in alarm_rates(*case, arguments.runs).T.ravel())] for case in cases]
    print_table(["AR(1)", "inputs", "false alarms", "KS's", "2σ caught", "KS"], rows)
    short = [partial(ours, window=LAB_WINDOW)]
    rows = [[*case, f"{alarm_rates(*case, arguments.runs, short)[0, 0]:.1%}"] for case in cases]
    print_table(["AR(1)", "inputs", f"false alarms with windows of {LAB_WINDOW}"], rows)
    sizes = {"false alarms on the errors": (), f"on the first {FEWEST_LABELS} labels": (100, FEWEST_LABELS, LAB_WINDOW)}
    rates = [
        [memory, *(f"{error_false_alarms(memory, arguments.runs, *size):.1%}" for size in sizes.values())]
        for memory in (0, 0.9, 0.97)
    ]
    print_table(["AR(1)", *sizes], rates)
    if arguments.data:
        alarms = gas_turbine(arguments.data)
        print(f"Gas turbine, 2014: alarms in {sum(alarms)} of {len(alarms)} windows:", "".join(".!"[a] for a in alarms))


if __name__ == "__main__":
    main()
