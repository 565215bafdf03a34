"""Repeats the monitor's tests, to count false alarms and the shifts that they catch."""

import numpy as np
import pandas as pd

from softgauge.core.settings import Monitor
from softgauge.data.simulation import wander
from softgauge.monitoring.shift import drifted_inputs, error_has_grown, low_coverage, new_bias

WINDOW = 200  # a forecast's default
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


def alarm_rates(memory, inputs, runs, tests):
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
