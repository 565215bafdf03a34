"""How often each promotion rule lets luck through, and how often it finds a real gain.

    python benchmarks/gate.py [--data FOLDER] [--contests N] [--shuffles N]

FOLDER holds the real data sets named in docs/benchmarks.md.
"""

import argparse
import logging
import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from common import SINTER_BOXES, SINTER_POSITIONS, print_table
from softgauge.core.sensor import Simulation
from softgauge.core.settings import Gate
from softgauge.data.simulation import wander
from softgauge.evaluation.contest import ContestData, hold_contest
from softgauge.evaluation.gate import Measure, judge
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.kinds.btp.profile import burn_through_point
from softgauge.testing.in_memory import prepared, starter_limits, stored_form
from softgauge.tuning.scheduler import Effort, tune
from softgauge.tuning.studies import StudyStorage
from softgauge.tuning.workers import Workers

NIGHTS = 30
FEWEST, MOST = 100, 4000  # rows in a forecast's holdout
_LAB = {"kind": "estimate", "period": "1h", "target": "y"}
# Settings, rows, and how many rows there are to a label.
SMALL_SENSORS = {
    "estimate": (_LAB, 1500, 4),
    "estimate, label_delay": (_LAB | {"label_delay": "4h"}, 1500, 4),
    "forecast": (_LAB | {"kind": "forecast"}, 1000, 1),
    "loading": ({"kind": "loading"}, 4000, 1),
    "loading, label_delay": ({"kind": "loading", "label_delay": "1min"}, 4000, 1),
}


def rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def gate(challenger, champion, earlier=0):
    losses = {"challenger": challenger**2, "champion": champion**2, "naive": 100 * (champion**2 + challenger**2)}
    overall = Measure("all", np.arange(len(champion)), losses)
    return judge(overall, [], Gate(), sizes=(FEWEST, MOST), earlier_contests=earlier).decision == "pass"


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


def autoregressive(memory):
    return lambda random, rows: wander(random, rows, memory)


def stretches_of(residuals):
    """Both models draw from the same real residuals, from a random start, so neither is better."""
    return lambda random, rows: np.take(residuals, random.integers(len(residuals)) + np.arange(rows), mode="wrap")


def single_contests(draw, rows, gain, contests, rules=RULES):
    random = np.random.default_rng(0)
    pairs = ((draw(random, rows) * (1 - gain), draw(random, rows)) for _ in range(contests))
    return np.mean([[rule(*pair) for rule in rules.values()] for pair in pairs], axis=0)


def months(draw, rows_a_night, runs, rules=RULES):
    """Each night a new, equally good challenger meets the newer half of what the champion has not seen."""
    random = np.random.default_rng(0)
    promoted = np.zeros((runs, len(rules)), dtype=bool)
    for run in promoted:
        champion = draw(random, NIGHTS * rows_a_night)
        for night in range(NIGHTS):
            unseen = (night + 1) * rows_a_night
            held = champion[unseen - min(unseen // 2, MOST) : unseen]
            challenger = draw(random, len(held))
            run[:] = [done or rule(challenger, held, night) for done, rule in zip(run, rules.values(), strict=True)]
    return promoted.mean(axis=0)


def first_contest(sensor, seed, shuffled, candidates=("ridge", "lightgbm"), trials=4):
    """The verdict on a small simulated sensor's first model, from the real search and contest."""
    settings, count, spacing = SMALL_SENSORS[sensor]
    kind = build_kind(settings)
    frame, target = kind.simulate(Simulation(count, seed)), settings.get("target") or kind.schema.labels[0]
    if shuffled:
        frame[target] = np.random.default_rng(seed).permutation(frame[target])
    frame[target] = frame[target].where(frame.index % spacing == 0)
    kind, rows, labels, training_data = prepared(settings, frame)
    with tempfile.TemporaryDirectory() as folder:
        study_storage = StudyStorage.in_folder(Path(folder))
        winner, _ = tune(
            candidates, training_data, Effort(math.inf, trials), seed, study_storage, Workers.here(training_data)
        )
    bundles = training_data.bundles(sensor, starter_limits(kind), winner)
    predictors = dict(zip(("challenger", "naive"), map(Predictor, bundles), strict=True))
    return hold_contest(
        ContestData(kind, rows, labels, training_data.split, stored_form(kind, frame)), predictors, 0
    ).verdict


def first_models_passed(sensor, runs, shuffled, **search):
    return sum(first_contest(sensor, seed, shuffled, **search).decision == "pass" for seed in range(runs))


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

    equal = {(name, rows): single_contests(draw, rows, 0.0, contests) for name, draw, rows in sized}
    ever = {(name, rows): months(draw, rows, contests // 8) for name, draw, rows in nightly}
    better = {(name, rows): single_contests(draw, rows, 0.2, contests // 4) for name, draw, rows in sized}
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
