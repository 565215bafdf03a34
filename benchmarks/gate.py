"""How often the gate lets luck through, and how soon it finds a real gain.

    python benchmarks/gate.py [--data FOLDER] [--years N] [--contests N] [--shuffles N] [--part NAME]

FOLDER holds the real data sets named in docs/benchmarks.md.
"""

import argparse
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from harness.contests import (
    SMALL_SENSORS,
    autoregressive,
    first_models_passed,
    gate,
    nights_of_promotion,
    passes_some_night,
    single_contests,
    stretches,
)
from harness.real_sets import SINTER_BOXES, SINTER_POSITIONS, TURBINE_INPUTS
from harness.tables import print_table
from softgauge.data.simulation import wander
from softgauge.kinds.btp.profile import burn_through_point

YEAR, LONGEST_WAIT, SHUFFLED_NIGHTS = 365, 500, 10
REAL_MODELS = 24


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
        yield name, (inputs @ np.linalg.lstsq(inputs[:third], truth[:third])[0] - truth)[third:]


def real_models(folder):
    """The turbine's errors from 2012 on, of LightGBM models that each learnt from a random half of 2011's weeks."""
    table, random, errors = pd.read_csv(folder / "gas_turbine.csv"), np.random.default_rng(0), {}
    first = table["time"] < "2012"
    weeks, later = table.index[first] // 168, table[~first]
    for number in range(REAL_MODELS):
        own = table[first][random.permutation(weeks.max() + 1)[weeks] % 2 == 0]
        settings = {"num_leaves": 15, "learning_rate": 0.2, "verbose": -1, "num_threads": 1}
        model = lightgbm.train(settings, lightgbm.Dataset(own[TURBINE_INPUTS], own["NOX"]), 40)
        errors[number] = model.predict(later[TURBINE_INPUTS]) - later["NOX"]
    raw = pd.DataFrame(errors)
    return raw.to_numpy().T, (raw - raw.ewm(halflife=24).mean().shift(24).fillna(0)).to_numpy().T


def pairs(errors, every=1):
    """Models on the same rows, each scaled to the same RMSE over the run, so that none is better."""

    def models(random, rows):
        start = random.integers(errors.shape[1] - rows * every + 1)
        own = errors[:, start : start + rows * every : every]
        champion, *others = random.permutation(own / np.sqrt(np.mean(own**2, axis=1, keepdims=True)))
        yield champion
        while True:
            yield others[random.integers(len(others))]

    return models


def cases(folder):
    """Each one's name, its models, the labels a night, and the smallest holdout."""
    for memory, a_night in ((0, 1), (0, 24), (0.9, 24), (0.97, 200)):
        series = wander(np.random.default_rng(0), 2_000_000, memory)
        yield f"AR(1) {memory}", stretches(series), a_night, 30 if a_night < 100 else 100
    if folder:
        for name, residuals in real_residuals(folder):
            yield f"{name}, residuals", stretches(residuals), 200, 100
        raw, corrected = real_models(folder)
        yield "gas_turbine, real models", pairs(raw), 24, 30
        yield "the same with a running bias", pairs(corrected), 24, 30
        yield "the same, one label a day", pairs(corrected, every=24), 1, 30


def shuffled(arguments):
    print(f"First models that pass, of {arguments.shuffles} (target: at most 10 % on shuffled labels)", end="\n\n")
    print_table(
        ["sensor", "shuffled labels", "true labels"],
        [
            [name, *(first_models_passed(name, arguments.shuffles, flag) for flag in (True, False))]
            for name in SMALL_SENSORS
        ],
    )


def shuffled_nightly(arguments):
    sensor, search = "estimate, label_delay", {"candidates": ["ridge"], "trials": 1}
    passed = sum(passes_some_night(sensor, seed, SHUFFLED_NIGHTS, **search) for seed in range(arguments.shuffles))
    print(f"On shuffled labels, {passed} of {arguments.shuffles} sensors pass in any of {SHUFFLED_NIGHTS} nights.\n")


def years(arguments):
    print(f"{arguments.years} runs of nightly challengers (targets: equal at most 10 %, better 80 %)", end="\n\n")
    rows = []
    for name, models, a_night, fewest in cases(arguments.data):
        equal = nights_of_promotion(models, a_night, YEAR, arguments.years, 0.0, fewest)
        better = nights_of_promotion(models, a_night, LONGEST_WAIT, arguments.years, 0.2, fewest)
        waits = np.quantile(better, [0.5, 0.8], method="inverted_cdf")
        shown = (f"{wait:.0f}" if wait <= LONGEST_WAIT else f"over {LONGEST_WAIT}" for wait in waits)
        rows.append([name, a_night, f"{np.mean(equal <= YEAR):.0%}", f"{np.mean(better <= YEAR):.0%}", *shown])
        print(*rows[-1], file=sys.stderr)
    columns = ["equal: in a year", "better: in a year", "better: half by night", "better: 80 % by night"]
    print_table(["errors", "labels a night", *columns], rows)


def contests(arguments):
    rules = {"softgauge": gate, "5 % better": lambda ours, theirs: ours @ ours < 0.95**2 * (theirs @ theirs)}
    rows = []
    for memory in (0, 0.9, 0.97):
        for size in (200, 780, 4000):
            shares = (
                single_contests(autoregressive(memory), size, gain, arguments.contests, rules) for gain in (0, 0.2)
            )
            rows.append([f"AR(1) {memory}", size, *(f"{share:.1%}" for both in shares for share in both)])
    print("One contest (targets: equal at most 5 %; better at least 90 % at AR(1) 0.9 and 4,000 rows)", end="\n\n")
    print_table(["errors", "rows", *(f"{case}: {rule}" for case in ("equal", "20 % lower") for rule in rules)], rows)


def main():
    parts = {part.__name__: part for part in (shuffled, shuffled_nightly, years, contests)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--years", type=int, default=60)
    parser.add_argument("--contests", type=int, default=500)
    parser.add_argument("--shuffles", type=int, default=20)
    parser.add_argument("--part", choices=parts, action="append")
    arguments = parser.parse_args()
    for name in arguments.part or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
