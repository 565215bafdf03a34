"""The stockline paper's comparison on the simulator, beside the default search.

python benchmarks/paper_stockline.py [--record FILE] [--plot FILE]
"""

from functools import partial

import numpy as np
import pandas as pd

import papers
from common import bar_plot
from harness.commands import retrain_and_predict
from harness.tables import print_table
from softgauge.core.sensor import Simulation
from softgauge.kinds import build_kind
from softgauge.kinds.stockline.radar import refine

SETTINGS, SWEEPS, BUDGET = {"kind": "stockline"}, 64_000, 120
RECIPE_WINDOWS = 20 * 0.6 * 504_488 / 72  # 20 epochs over the paper's training sweeps, in windows that do not overlap
# The window's length, the updates, and the architecture's settings.
NETWORKS = {
    "CNN-LSTM": (72, 6000, {}),
    "plain": (72, 800, None),
    "T = 1": (1, 2500, {}),
    "CNN alone": (1, 2500, {"layers": 0}),
    "LSTM alone": (72, 2500, {"channels": ()}),
    "fast": (72, 1200, {}),  # overlapping windows teach less each, so it needs more of them
}


def sweeps():
    return build_kind(SETTINGS).simulate(Simulation(SWEEPS, seed=11))


def scores(table, depth, distorted=None):
    """`table` has the test rows' radar and labels."""
    errors = pd.Series(depth - table["depth_m"].to_numpy())
    by_radar = errors.abs().groupby(table["radar"].to_numpy()).mean().tolist()
    found = {"by_radar": by_radar, "error": float(errors.abs().mean()), "rmse": papers.rmse(errors)}
    if distorted is None:
        return found
    truth, said = table["distorted"].to_numpy() == 1, distorted >= 0.5
    hits = np.cumsum(truth[np.argsort(-distorted)])
    precise = hits >= 0.9 * np.arange(1, len(hits) + 1)
    precision, recall = truth[said].sum() / max(said.sum(), 1), said[truth].mean()
    classes = [(said == truth).mean(), precision, recall, 2 * (said & truth).sum() / (said.sum() + truth.sum())]
    return found | {"classes": [*map(float, classes), float(hits[precise].max(initial=0) / truth.sum())]}


def scores_of(problem, model):
    estimate = model.predict(problem.rows, problem.test)
    return scores(problem.rows.table.iloc[problem.test], estimate.values[:, 0], estimate.flags)


def network(name):
    from harness.plain.cnn_lstm import PlainCnnLstm
    from softgauge.kinds.stockline.fit_cnn_lstm import fit_cnn_lstm
    from softgauge.models.cnn_lstm import CnnLstm

    problem, (length, updates, settings) = papers.Problem(SETTINGS, sweeps()), NETWORKS[name]
    architecture = PlainCnnLstm if settings is None else papers.variant(CnnLstm, **settings)
    fit = partial(fit_cnn_lstm, problem.kind.settings.radars, length, architecture=architecture)
    model, cost = problem.fit("cnn-lstm", fit, updates=updates, overlap=settings is not None)
    return scores_of(problem, model) | cost | {"batch": 8}


def classical():
    problem = papers.Problem(SETTINGS, sweeps())
    radars, naive = problem.kind.settings.radars, problem.training_data.naive().models[0]
    spectra, table = radars.spectra(problem.rows)[problem.test], problem.rows.table.iloc[problem.test]
    return {
        "peak search": scores(table, radars.to_depth(refine(spectra, spectra.argmax(axis=1)))),
        "FIR": scores(table, naive.peaks(problem.rows)[problem.test]),
        "FIR + Kalman": scores_of(problem, naive),
    }


def cheapest(trials):
    problem = papers.Problem(SETTINGS, sweeps())
    model, cpu = problem.search_by_count(trials)
    return scores_of(problem, model) | {"cpu": cpu}


def ours(seed):
    table, known = sweeps(), int(0.8 * SWEEPS)
    run = retrain_and_predict(
        'kind = "stockline"', table.head(known), table.iloc[known - 800 :], "--budget", BUDGET, "--seed", seed
    )
    output = run.pop("output").tail(SWEEPS - known)
    return run | scores(table.iloc[known:], output["prediction"].to_numpy(), output["p_distorted"].to_numpy())


def main():
    arguments, record = papers.arguments_and_record(__doc__)
    results = {name: found for name, found in record.once("classical", classical).items() if name != "seconds"}
    results |= papers.side_by_side(record, network, list(NETWORKS))
    plain, fast = results.pop("plain"), results.pop("fast")
    reached = papers.first_to_reach(record, cheapest, results["CNN-LSTM"]["error"])
    runs = [record.once(f"softgauge {seed}", ours, seed) for seed in range(arguments.seeds)]
    results["softgauge"] = {
        key: np.mean([run[key] for run in runs], axis=0) for key in ("by_radar", "error", "rmse", "classes")
    }

    rows = [[name, *found["by_radar"], found["error"], found["rmse"]] for name, found in results.items()]
    print_table(["MAE (m) of radar", *range(1, 9), "all", "RMSE"], rows)
    classes = [[name, *found["classes"]] for name, found in results.items() if "classes" in found]
    print_table(["distorted sweeps", "accuracy", "precision", "recall", "F1", "recall at 90 % precision"], classes)
    rivals = ["CNN-LSTM", "FIR + Kalman"]
    print_table(
        ["softgauge's MAE over", *rivals],
        [["", *(results["softgauge"]["error"] / results[r]["error"] for r in rivals)]],
    )
    print_table(
        ["winner", "outcome", "search (s)"], [[run["candidate"], run["outcome"], run["searched"]] for run in runs]
    )
    papers.print_costs("CNN-LSTM", plain, fast, RECIPE_WINDOWS, reached)
    if arguments.plot:
        shown = {name: {"MAE": found["error"], "RMSE": found["rmse"]} for name, found in results.items()}
        bar_plot(pd.DataFrame(shown).drop(columns="peak search"), "metres, on simulated sweeps", arguments.plot)


if __name__ == "__main__":
    main()
