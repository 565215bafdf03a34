"""Default settings against adaptive peers, on plants whose lab values are few and late.

python benchmarks/labs.py DATA OUT --python PYTHON [--reuse EARLIER_OUT]

OUT gets the plot, the trained workspaces and each result, so that a stopped run can go on.
"""

import argparse
import json
import shutil
from itertools import product
from pathlib import Path

import pandas as pd

from common import Record, bar_plot
from harness.tables import print_table
from lab_sets import SETS, LabSet, Unavailable, add_search_options, geometric_mean, search_of

CHRONOS, CHRONOS_LABELS = "Chronos-2", 300
SEEDED = ["LightGBM + bias", "River's forest"]
PEERS = ["PLS + bias", "recursive PLS", "locally weighted PLS", *SEEDED, CHRONOS]
# MAE in the same test, from one seed of a separate implementation. The best peer is never taken to be worse than these.
RECORDED = pd.DataFrame.from_dict(
    {
        "vapour_pressure": (1.679, 1.760),
        "olefins": (1.514, 1.461),
        "polymer": (0.790, 0.858),
        "silicon": (0.0677, 0.0687),
        "pipeline_ethane": (1.241, 1.177),
        "debutanizer_lab": (0.0435, 0.0960),
        "turbine_lab": (3.260, 3.488),
    },
    orient="index",
    columns=["Chronos-2, recorded", "best other, recorded"],
)


def peers_errors(sets, arguments):
    record, runs = Record(arguments.out / "peers.json"), []
    if arguments.reuse:
        record.results = json.loads((arguments.reuse / "peers.json").read_text()) | record.results
        record.file.write_text(json.dumps(record.results, indent=1))
    for peer in arguments.peers:
        most = CHRONOS_LABELS if peer == CHRONOS else None
        try:
            for seed, (name, plant) in product(range(arguments.seeds if peer in SEEDED else 1), sets.items()):
                if (key := f"{name} {peer} {seed}") in record.results or arguments.python:
                    found = record.once(key, plant.theirs, arguments.python, peer, seed, most)
                    runs.append({"set": name, "peer": peer} | found)
        except Unavailable as reason:
            print(f"{reason}\nIts recorded figures stand in.\n")
    last = [{"set": name, "peer": "last label", "mae": plant.mae(plant.last_label)} for name, plant in sets.items()]
    return pd.DataFrame(last + runs).pivot_table("mae", "set", "peer", sort=False).join(RECORDED)


def our_runs(sets, arguments):
    def measure(plant, root, search):
        shutil.rmtree(root, ignore_errors=True)  # of a stopped run
        return plant.ours(root, search) | {"search": search}

    record, runs = Record(arguments.out / "softgauge.json"), []
    for seed, (name, plant) in product(range(arguments.seeds), sets.items()):
        key, search = f"{name}-{seed}", search_of(arguments, seed)
        runs.append({"set": name} | record.once(key, measure, plant, arguments.out / "workspaces" / key, search))
        if runs[-1]["search"] != search:
            raise SystemExit(f"{arguments.out} holds a run with {runs[-1]['search']}. Name a new folder.")
    return pd.DataFrame(runs)


def report(peers, runs, plot):
    best, by_set = peers.min(axis=1), runs.groupby("set", sort=False)
    errors = peers.assign(softgauge=by_set["mae"].mean())
    ratios = errors.div(best, axis=0)
    ratios.loc["geometric mean"] = geometric_mean(ratios)
    print_table(["MAE", *errors.columns], [*errors.itertuples(), ["over the best peer's", *ratios.iloc[-1]]])

    def row(name, own):
        labels, missing, covered = own[["labels", "missing", "covered"]].sum()
        by_seed = own.assign(ratio=own["mae"] / own["set"].map(best)).groupby(own["search"].str["seed"])
        seeds = ", ".join(f"{ratio:.3f}" for ratio in by_seed["ratio"].agg(geometric_mean))
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in own["outcome"].value_counts().items())
        return [
            ratios.loc[name, "softgauge"],
            seeds,
            outcomes,
            100 * covered / (labels - missing),
            100 * missing / labels,
        ]

    print_table(
        ["softgauge", "MAE over the best peer's", "by seed", "gate", "in the 90 % interval (%)", "missing (%)"],
        [*([name, *row(name, own)] for name, own in by_set), ["all", *row("geometric mean", runs)]],
    )
    bar_plot(ratios, "MAE over the best peer's", plot)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds labs/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--python", help="one that has peers/requirements-labs.txt. Without it, no peer is run")
    parser.add_argument("--reuse", type=Path, help="an earlier OUT, whose peers are not run again")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    add_search_options(parser)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    sets = {name: LabSet.read(arguments.folder, name) for name in arguments.sets}
    peers = peers_errors(sets, arguments)
    if arguments.peers_only:
        print_table(["MAE", *peers.columns], peers.itertuples())
    else:
        report(peers, our_runs(sets, arguments), arguments.out / "labs.png")


if __name__ == "__main__":
    main()
