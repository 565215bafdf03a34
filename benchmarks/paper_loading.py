"""The loading paper's comparisons on the simulator, beside the default search.

python benchmarks/paper_loading.py [--record FILE] [--plot FILE]
"""

from functools import partial

import numpy as np
import pandas as pd

import papers
from common import bar_plot
from harness.commands import retrain_and_predict
from harness.tables import print_table
from softgauge.candidates.point_network import extract
from softgauge.candidates.tabular import grow_trees
from softgauge.core.sensor import Simulation
from softgauge.core.stored import Scale
from softgauge.kinds import build_kind
from softgauge.kinds.loading import inputs
from softgauge.kinds.loading.kind import MOST_CONVOLVED
from softgauge.kinds.loading.simulator import WEIGHING_NOISE_T

SETTINGS, POINTS, BUDGET = {"kind": "loading"}, 20_000, 45
RECIPE_POINTS = 500 * 0.8 * POINTS
CONVERGED, BRIEF = 3000, 600  # updates of 256 points
TCN = {"side_branch": False, "kernel": 2}
CNN = TCN | {"growth": 1, "shortcuts": False}
VARIANTS = {
    "ScTCN, converged": {},
    "plain": None,
    "CNN-LSTM": CNN,
    "TCN-LSTM": TCN,
    "ScTCN": {},
    "without RB": {"residual_branch": False},
    "RB alone": {"side_branch": False},
    "without transposed": {"transposed": False},
    "without reducing": {"ratio": None},
    **{f"b = {ratio:g}": {"ratio": ratio} for ratio in (4, 2, 1, 0.25, 0.125)},
    "CNN": CNN,
    "TCN": TCN,
}
GBDT = {"rounds": 500, "max_depth": 6, "learning_rate": 0.01}


def wagons():
    return build_kind(SETTINGS).simulate(Simulation(POINTS, seed=11))


def with_lstm(config):
    """Three LSTM layers read along the convolved vector, in place of flattening it."""
    from torch import nn

    from softgauge.models.sctcn import Sctcn

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            widths = [(config.filters[-1], 256), (256, 128), (128, 64)]
            self.layers = nn.ModuleList(nn.LSTM(*pair, batch_first=True) for pair in widths)
            self.dense = nn.Linear(64, config.features)

        def forward(self, sequence):
            for layer in self.layers:
                sequence, _ = layer(sequence)
            return self.dense(sequence[:, -1])

    network = Sctcn(config)
    network.dense = Recurrent()
    return network


def trees_on(problem, describe, settings):
    training = problem.training()
    train_rows = training.train_rows
    trees = grow_trees(
        training, describe(train_rows), problem.labels.values[train_rows], np.ones(len(train_rows)), settings
    )
    return papers.rmse(trees(describe(problem.test)) - problem.truth)


def network(name):
    from harness.plain.sctcn import PlainSctcn
    from softgauge.candidates.fit_sctcn import fit_sctcn
    from softgauge.models.sctcn import Sctcn

    problem, settings = papers.Problem(SETTINGS, wagons()), VARIANTS[name]
    params = {"batch": 256, "updates": CONVERGED if "converged" in name else BRIEF}
    architecture = papers.variant(with_lstm if "LSTM" in name else Sctcn, **settings or {})
    if settings is None:  # as many points, at the paper's rate
        architecture, params = PlainSctcn, {"batch": 64, "updates": 4 * BRIEF, "learning_rate": 1e-3}
    vector = inputs.PointVector.of(problem.training(), MOST_CONVOLVED)
    model, cost = problem.fit(
        "sctcn-lightgbm", partial(fit_sctcn, inputs.WagonNetwork, vector, architecture=architecture), **params
    )

    outputs = partial(extract, model.network, vector, problem.rows)
    own = Scale.standard(problem.labels.values[problem.training().train_rows]).undo(outputs(problem.test)[1][:, None])
    heads = {"FC": papers.rmse(own - problem.truth), "GBDT": trees_on(problem, lambda rows: outputs(rows)[0], GBDT)}
    return {"error": papers.rmse(problem.errors(model)), "batch": params["batch"]} | heads | cost


def simple():
    from softgauge.candidates.fit_sctcn import TREES

    problem = papers.Problem(SETTINGS, wagons())
    vector = partial(inputs.PointVector.of(problem.training(), MOST_CONVOLVED), problem.rows)
    return {
        "flow × time": papers.rmse(problem.errors(problem.training_data.naive())),
        "LightGBM": trees_on(problem, vector, GBDT | TREES),
    }


def cheapest(trials):
    problem = papers.Problem(SETTINGS, wagons())
    model, cpu = problem.search_by_count(trials)
    return {"error": papers.rmse(problem.errors(model)), "cpu": cpu}


def ours(seed):
    table, known = wagons(), int(0.8 * POINTS)
    run = retrain_and_predict(
        'kind = "loading"', table.head(known), table.iloc[known:], "--budget", BUDGET, "--seed", seed
    )
    errors = run.pop("output")["prediction"].to_numpy() - table["mass_t"].to_numpy()[known:]
    return run | {"error": papers.rmse(errors)}


def main():
    arguments, record = papers.arguments_and_record(__doc__)
    results = papers.side_by_side(record, network, list(VARIANTS))
    plain, converged, simplest = results.pop("plain"), results["ScTCN, converged"], record.once("simple", simple)
    reached = papers.first_to_reach(record, cheapest, converged["error"])
    runs = [record.once(f"softgauge {seed}", ours, seed) for seed in range(arguments.seeds)]
    error = float(np.mean([run["error"] for run in runs]))

    main_results = {name: simplest[name] for name in ("flow × time", "LightGBM")}
    main_results |= {
        "ScTCN-FC": converged["FC"],
        "ScTCN-LightGBM": converged["error"],
        "softgauge": error,
        "noise floor": WEIGHING_NOISE_T,
    }
    print_table(
        ["", *main_results],
        [
            ["RMSE (t)", *main_results.values()],
            ["softgauge's over it", *(error / value for value in main_results.values())],
        ],
    )
    rows = [[name, found["FC"], found["GBDT"], found["error"]] for name, found in results.items()]
    print_table(["RMSE (t)", "its own head", "GBDT", "LightGBM"], rows)
    print_table(
        ["winner", "outcome", "search (s)"], [[run["candidate"], run["outcome"], run["searched"]] for run in runs]
    )
    papers.print_costs("ScTCN-LightGBM", plain, results["ScTCN"], RECIPE_POINTS, reached)
    if arguments.plot:
        bar_plot(pd.DataFrame([main_results], index=["RMSE"]), "tonnes, on simulated wagons", arguments.plot)


if __name__ == "__main__":
    main()
