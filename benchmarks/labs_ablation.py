"""What each part of learning in service is worth: the models of a run of labs.py, scored again without it.

python benchmarks/labs_ablation.py DATA OUT [--refit]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

import softgauge
from common import Record
from harness.tables import print_table
from lab_sets import SENSOR, SETS, LabSet, geometric_mean
from softgauge.inference.predictor import Predictor

ENDLESS_REGRET = 1e300  # it halves every 100 labels, so the member never regains any weight


def without(bundle, members):
    start = bundle.learning.start
    regrets = start.regrets.copy()
    regrets[:, members] = ENDLESS_REGRET
    learning = bundle.learning.model_copy(update={"start": start.model_copy(update={"regrets": regrets})})
    return replace(bundle, learning=learning)


def variants(bundle):
    """The mixture's members are the winner with its bias, the filters, and the running means, in that order."""
    filters = range(1, 1 + len(bundle.learning.filters))
    return {
        "whole": bundle,
        "winner alone": replace(bundle, correction=None, learning=None),
        "winner + bias": without(bundle, slice(1, None)),
        **{f"no filter {place}": without(bundle, place) for place in filters},
        "no filters": without(bundle, filters),
        "no running means": without(bundle, slice(filters.stop, None)),
        "no winner": without(bundle, 0),
    }


def refitted(plant, search):
    with tempfile.TemporaryDirectory() as root:
        return plant.ours(root, search, max_lag=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds labs/")
    parser.add_argument("out", type=Path, help="of labs.py")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--refit", action="store_true", help="also train each model again, with max_lag = 0")
    arguments = parser.parse_args()
    refits, runs = Record(arguments.out / "refitted.json"), []
    for key, run in Record(arguments.out / "softgauge.json").results.items():
        if (name := key.rpartition("-")[0]) not in arguments.sets or run["search"]["seed"] >= arguments.seeds:
            continue
        plant = LabSet.read(arguments.folder, name)
        bundle = softgauge.load(SENSOR, arguments.out / "workspaces" / key, run["version"]).bundle
        scores = {part: plant.score(Predictor(own).predict(plant.table)) for part, own in variants(bundle).items()}
        if arguments.refit:
            scores["max_lag = 0"] = refits.once(key, refitted, plant, run["search"])
        runs += [{"set": name, "part": part, "mae": found["mae"]} for part, found in scores.items()]
    if not runs:
        parser.error(f"{arguments.out} holds no models. Run labs.py first.")
    errors = pd.DataFrame(runs).pivot_table("mae", "set", "part", sort=False)
    ratios = errors.drop(columns="whole").div(errors["whole"], axis=0)
    ratios.loc["geometric mean"] = geometric_mean(ratios)
    print_table(["MAE over the whole model's", *ratios.columns], ratios.map("{:.3f}".format).itertuples())


if __name__ == "__main__":
    main()
