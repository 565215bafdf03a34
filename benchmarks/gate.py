"""How often each promotion rule lets luck through, and how often it finds a real gain.

    python benchmarks/gate.py [--data FOLDER] [--contests N] [--shuffles N]

FOLDER holds the real data sets named in docs/benchmarks.md.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from harness.contests import (
    FEWEST,
    MOST,
    NIGHTS,
    SMALL_SENSORS,
    autoregressive,
    first_models_passed,
    gate,
    months,
    single_contests,
)
from harness.real_sets import SINTER_BOXES, SINTER_POSITIONS
from harness.tables import print_table
from softgauge.core.settings import Gate
from softgauge.evaluation.gate import Measure, judge
from softgauge.kinds.btp.profile import burn_through_point


def rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def first_model(challenger, naive):
    overall = Measure("all", np.arange(len(naive)), {"challenger": challenger**2, "naive": naive**2})
    return judge(overall, [], Gate(), sizes=(FEWEST, MOST)).decision == "pass"


def mlflow_threshold(challenger, champion, earlier=0):
    """MLflow's own check, given the gate's margin."""
    import mlflow
    from mlflow.models import EvaluationResult, MetricThreshold

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    results = [EvaluationResult({"rmse": rmse(errors)}, {}) for errors in (challenger, champion)]
    threshold = MetricThreshold(min_relative_change=Gate().margin, greater_is_better=False)
    try:
        mlflow.validate_evaluation_results({"rmse": threshold}, *results)
    except mlflow.exceptions.MlflowException:
        return False
    return True


RULES = {
    "softgauge": gate,
    "mean is better": lambda challenger, champion, earlier=0: rmse(challenger) < rmse(champion),
    "5 % better": lambda challenger, champion, earlier=0: rmse(challenger) < 0.95 * rmse(champion),
    "MLflow threshold": mlflow_threshold,
}


def stretches_of(residuals):
    """Both models draw from the same real residuals, from a random start, so neither is better."""
    return lambda random, rows: np.take(residuals, random.integers(len(residuals)) + np.arange(rows), mode="wrap")


def real_residuals(folder):
    """What least squares on five lags leaves, fitted on the first third of each set."""
    for name, target, ahead in (
        ("sinter_north_march", "btp", 3),
        ("sinter_south_march", "btp", 3),
        ("debutanizer", "y", 5),
        ("gas_turbine", "NOX", 24),
    ):
        table = pd.read_csv(folder / f"{name}.csv").drop(columns="time")
        if target == "btp":
            table = table[SINTER_BOXES]
            table["btp"] = burn_through_point(table.to_numpy(), np.array(SINTER_POSITIONS))[0]
        inputs = pd.concat([table.shift(lag) for lag in range(5)], axis=1).assign(one=1.0).to_numpy()[4:-ahead]
        truth = table[target].to_numpy()[4 + ahead :]
        third = len(truth) // 3
        residuals = pd.Series(inputs @ np.linalg.lstsq(inputs[:third], truth[:third])[0] - truth)[third:]
        yield name, residuals.to_numpy()
        if name == "gas_turbine":
            # Its error level moves from month to month, so of two stretches one really is better. Real rivals meet
            # the same month, which dividing by each week's own level imitates.
            level = (residuals**2).rolling(168, center=True, min_periods=1).mean() ** 0.5
            yield f"{name}, levelled", (residuals / level).to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--contests", type=int, default=4000)
    parser.add_argument("--shuffles", type=int, default=20)
    arguments = parser.parse_args()
    print(f"First models that pass, of {arguments.shuffles} (target: at most 10 % on shuffled labels)", end="\n\n")
    print_table(
        ["sensor", "shuffled labels", "true labels"],
        [
            [name, *(first_models_passed(name, arguments.shuffles, flag) for flag in (True, False))]
            for name in SMALL_SENSORS
        ],
    )
    contests = arguments.contests
    simulated = {f"AR(1) {memory}": autoregressive(memory) for memory in (0, 0.9, 0.97)}
    real = {name: stretches_of(found) for name, found in real_residuals(arguments.data)} if arguments.data else {}
    sized = [(name, draw, rows) for name, draw in simulated.items() for rows in (200, 780, 4000)]
    sized += [(name, draw, 400) for name, draw in real.items()]
    nightly = [
        (name, draw, rows)
        for name, draw in (simulated | real).items()
        for rows in (200, 1440)[: 1 + (name in simulated)]
    ]

    equal = {(name, rows): single_contests(draw, rows, 0.0, contests, RULES) for name, draw, rows in sized}
    ever = {(name, rows): months(draw, rows, contests // 8, RULES) for name, draw, rows in nightly}
    better = {(name, rows): single_contests(draw, rows, 0.2, contests // 4, RULES) for name, draw, rows in sized}
    for title, size, shares in (
        ("An equal challenger passes one contest (target: at most 5 %)", "holdout rows", equal),
        (f"{NIGHTS} nights promote an equal challenger at all (target: at most 10 %)", "rows a night", ever),
        ("20 % lower RMSE passes (target: at least 90 % at AR(1) 0.9, 4,000 rows)", "holdout rows", better),
    ):
        print(title, end="\n\n")
        print_table(
            ["errors", size, *RULES], [[*case, *(f"{share:.1%}" for share in row)] for case, row in shares.items()]
        )
    first = max(
        single_contests(draw, rows, 0.0, contests, {"": first_model})[0]
        for _, draw, rows in sized
        if draw in simulated.values()
    )
    print(f"On the simulated errors, a first model that only equals the naive rule passes at most {first:.1%}.")
    strictest = single_contests(simulated["AR(1) 0.9"], 4000, 0.2, contests // 4, {"": partial(gate, earlier=NIGHTS)})
    print(f"At the strictest level, after many contests against one champion, that gain passes {strictest[0]:.1%}.")


if __name__ == "__main__":
    main()
