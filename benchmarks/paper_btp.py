"""The burn-through paper's comparisons, on the simulator and on both sides of a real strand.

python benchmarks/paper_btp.py DATA [--record FILE] [--plot FILE]
"""

import tomllib
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import papers
from common import bar_plot
from harness.commands import retrain_and_predict
from harness.real_sets import SINTER_SENSOR
from harness.tables import print_table
from softgauge.core.sensor import Simulation
from softgauge.features.series import Series
from softgauge.kinds import build_kind

PLANTS, BUDGET = ["simulated", "north", "south"], 45
ROWS, RECIPE_WINDOWS = 9400, 20 * 6000  # 6,000 to train on, as in the paper, for its 20 epochs
RECIPE = {"batch": 20, "updates": RECIPE_WINDOWS // 20, "learning_rate": 1e-3}
ABLATIONS = {
    "encoder–decoder": {"denoise": False, "temporal": False, "spatial": False},
    "+ DGRU": {"temporal": False, "spatial": False},
    "+ temporal attention": {"spatial": False},
    "+ spatial (DSTED)": {},
}
METHODS = ["last value", "VAR", "ARIMA", "LSTM", "GRU", *ABLATIONS]


def plant(folder, name):
    if name == "simulated":
        return 'kind = "btp"', build_kind({"kind": "btp"}).simulate(Simulation(ROWS, seed=11))
    return SINTER_SENSOR, pd.read_csv(folder / f"sinter_{name}_march.csv")


def problem_of(folder, name):
    sensor, table = plant(folder, name)
    problem = papers.Problem(tomllib.loads(sensor), table)
    return problem, Series.of(problem.training(), problem.kind.offered_inputs(problem.rows))


def var(values, fitted, origins, order):
    def lagged(ends):
        return np.hstack([*(values[ends - lag] for lag in range(order)), np.ones((len(ends), 1))])

    train_rows = np.arange(order, fitted - 1)
    coefficients, state = np.linalg.lstsq(lagged(train_rows), values[train_rows + 1])[0], lagged(origins)
    forecasts = []
    for _ in range(3):
        forecasts.append(state @ coefficients)
        state = np.hstack([forecasts[-1], state[:, : -1 - values.shape[1]], state[:, -1:]])
    return np.array(forecasts)[:, :, 0].T


def arima(values, fitted, origins, order):
    """ARIMA(order, 1, 1), by conditional least squares."""
    from scipy.optimize import least_squares
    from scipy.signal import lfilter

    changes = np.diff(values[:, 0], prepend=values[0, 0])

    def shocks(terms):
        return lfilter(np.r_[1, -terms[1:]], [1, terms[0]], changes)

    terms = least_squares(
        lambda terms: shocks(terms)[:fitted], np.zeros(order + 1), bounds=([-0.99] + [-9] * order, [0.99] + [9] * order)
    ).x
    past = changes[origins[:, None] - np.arange(order)]
    for step in range(3):
        past = np.column_stack([past[:, :order] @ terms[1:] + (step == 0) * terms[0] * shocks(terms)[origins], past])
    return values[origins, :1] + np.cumsum(past[:, 2::-1], axis=1)


def classical(method, problem, series):
    """With the order that does best on validation."""
    values, training = series.read(problem.rows)[0], problem.training()
    forecast, checked = partial(method, values, training.train_rows[-1]), training.validation
    order = min(range(1, 7), key=lambda order: papers.rmse(forecast(checked, order) - problem.labels.values[checked]))
    return forecast(problem.test, order) - problem.truth


def recurrent(cell, config):
    from torch import nn

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = getattr(nn, cell)(config.inputs, config.hidden, 2, batch_first=True, dropout=config.dropout)
            self.head = nn.Linear(config.hidden, config.horizon)

        def forward(self, window, teacher=None):
            return window[:, -1, :1] + self.head(self.layers(window)[0][:, -1])  # the change, as DSTED predicts here

    return Recurrent()


def measure(folder, name):
    (where, method), cost = name, {}
    problem, series = problem_of(folder, where)
    if method in ("VAR", "ARIMA"):
        errors = classical(var if method == "VAR" else arima, problem, series)
    elif method == "last value":
        errors = problem.errors(problem.training_data.naive())
    else:
        from harness.plain.dsted import PlainDsted
        from softgauge.candidates.fit_dsted import fit_dsted
        from softgauge.models.dsted import Dsted

        params = RECIPE if method == "plain" else {"batch": 128, "updates": RECIPE_WINDOWS // 128}
        architecture = papers.variant(Dsted, **ABLATIONS[method]) if method in ABLATIONS else partial(recurrent, method)
        fit = partial(fit_dsted, series, 40, architecture=PlainDsted if method == "plain" else architecture)
        model, cost = problem.fit("dsted", fit, **params)
        errors, cost = problem.errors(model), cost | {"batch": params["batch"]}
    return scores(errors) | cost


def scores(errors):
    return {"error": papers.rmse(errors), "by_step": [papers.rmse(step) for step in errors.T]}


def cheapest(trials):
    problem, _ = problem_of(None, "simulated")
    model, cpu = problem.search_by_count(trials)
    return scores(problem.errors(model)) | {"cpu": cpu}


def ours(folder, where):
    (sensor, table), (problem, _) = plant(folder, where), problem_of(folder, where)
    times = problem.rows.table["time"].iloc[problem.test]
    known = table[pd.to_datetime(table["time"]) < times.iloc[0]]
    run = retrain_and_predict(sensor, known, table, "--budget", BUDGET)
    return (
        scores(run.pop("output").set_index("time").loc[times].filter(like="prediction").to_numpy() - problem.truth)
        | run
    )


def main():
    arguments, record = papers.arguments_and_record(__doc__, "folder")
    names = [("simulated", "plain"), *product(PLANTS, METHODS)]
    results = papers.side_by_side(record, partial(measure, arguments.folder), names)
    plain = results["simulated", "plain"]
    reached = papers.first_to_reach(record, cheapest, plain["error"])
    results |= {
        (where, "softgauge"): record.once(f"softgauge {where}", ours, arguments.folder, where) for where in PLANTS
    }

    methods = [*METHODS, "softgauge"]
    header = ["RMSE", *(title for where in PLANTS for title in (where, "step 1", "2", "3"))]
    cells = {name: [found["error"], *found["by_step"]] for name, found in results.items()}
    print_table(header, [[method, *(cell for where in PLANTS for cell in cells[where, method])] for method in methods])
    papers.print_costs("DSTED", plain, results["simulated", "+ spatial (DSTED)"], RECIPE_WINDOWS, reached)
    if arguments.plot:
        errors = pd.DataFrame(
            [[results[where, method]["error"] for method in methods] for where in PLANTS], PLANTS, methods
        )
        bar_plot(errors, "RMSE over three steps (boxes when simulated, else metres)", arguments.plot)


if __name__ == "__main__":
    main()
