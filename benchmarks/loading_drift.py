"""`loading` on three plants whose belt scales drift: RMSE over the noise's on the last fifth, which has no labels.

python benchmarks/loading_drift.py [--seeds 3] [--budget 45] [--record FILE]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import papers
from common import Record
from harness.commands import retrain_and_predict
from harness.tables import print_table
from harness.wagons import PLANTS
from softgauge.candidates.tabular import tabular_candidates
from softgauge.core.rows import Rows
from softgauge.kinds.loading import inputs
from softgauge.kinds.loading.fit_drift import WINDOW_WAGONS, fit_drift
from softgauge.kinds.loading.kind import MOST_TRUCKS
from softgauge.kinds.loading.scale_drift import ScaleDrift

POINTS, KNOWN = 30_000, 24_000


def gauges(height):
    """All within the limits, so screening lets them through. The lasting faults hold a quarter of the time."""
    wrong, failed = np.random.default_rng(0).random(len(height)) < 0.02, np.arange(len(height)) % 1000 >= 750
    return {
        "sound": height,
        "2 % wrong": np.where(wrong, 0.2, height),
        "stuck": np.where(failed, 0.12, height),
        "6 cm high": np.where(failed, np.minimum(height + 0.06, 0.2), height),
    }


def ablation(name, seed):
    """The ridge with its default parameters."""
    plant = PLANTS[name](POINTS, seed)
    problem, points, found = papers.Problem(plant.settings, plant.table), plant.settings["points"], {}
    training, table = problem.training(), problem.rows.table
    trucks = inputs.Trucks.of(training, MOST_TRUCKS)
    chosen = fit_drift(training, trucks, points)
    measures = {
        "no measure of drift": None,
        "within the wagon": ScaleDrift(height=chosen.height),
        "across wagons": ScaleDrift(height=chosen.height, windows=tuple(points * count for count in WINDOW_WAGONS)),
        "as chosen": chosen,
    }
    for label, drift in measures.items():
        features = inputs.WagonFeatures(trucks=trucks, lags=inputs.SPACE["lags"].default, drift=drift)
        ridge = tabular_candidates(inputs.WagonRegression, lambda *_, own=features: own, inputs.SPACE)[0]
        model = ridge.fit(training, ridge.defaults)
        for gauge, height in gauges(table["height_m"].to_numpy()).items():
            predicted = model.predict(Rows(table.assign(height_m=height)), problem.test).values
            found[f"{gauge}/{label}"] = papers.rmse(predicted - problem.truth) / plant.noise
    return found


def ours(name, seed, budget):
    plant = PLANTS[name](POINTS, seed)
    sensor = "\n".join(f"{key} = {value!r}" for key, value in plant.settings.items())
    known, later = plant.table[:KNOWN], plant.table[KNOWN:]
    run = retrain_and_predict(sensor, known, later.drop(columns="mass_t"), "--budget", budget, "--seed", seed)
    errors = run["output"]["prediction"].to_numpy() - later["mass_t"].to_numpy()
    return {"sound/the default search": papers.rmse(errors) / plant.noise}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=int, default=45)
    parser.add_argument("--record", type=Path, help="keeps each result, so that a stopped run can go on")
    arguments = parser.parse_args()
    record, means = Record(arguments.record), {}
    for name in PLANTS:
        runs = [
            record.once(f"{name} {seed}", ours, name, seed, arguments.budget)
            | record.once(f"{name} {seed}, ridge", ablation, name, seed)
            for seed in range(arguments.seeds)
        ]
        means[name] = pd.DataFrame(runs).drop(columns="seconds").mean()
    rows = sorted(pd.DataFrame(means).itertuples(), key=lambda row: row[0].split("/")[0], reverse=True)
    print_table(["height gauge", "model", *PLANTS], [[*label.split("/"), *errors] for label, *errors in rows])


if __name__ == "__main__":
    main()
