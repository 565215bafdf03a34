"""One peer on one task, in the peers' own environment, where softgauge is not installed.

python benchmarks/peers/run.py PEER TASK.npz BUDGET SEED OUT.npy

A task has `series`, whose first column is the target; the number of rows to fit on; the steps `ahead` to predict from
each later row; and the `delay` after which the target is known. Predicting step 0 with a delay is an estimate.
"""

import os
import sys
import tempfile
from functools import partial

os.environ.update(DO_NOT_TRACK="1", RAY_USAGE_STATS_ENABLED="0", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")

import numpy as np
import pandas as pd

LAGS, WINDOW, CONTEXT = 10, 40, 200


class Task:
    def __init__(self, file):
        with np.load(file) as given:
            self.series, self.ahead = given["series"], given["ahead"]
            self.fitted, self.delay = int(given["fitted"]), int(given["delay"])
        self.horizon = len(self.ahead)
        self.origins = np.arange(self.fitted, len(self.series) - self.ahead[-1])
        self.taught = np.arange(LAGS + self.delay, self.fitted - self.ahead[-1])
        self.covariates = [f"x{number}" for number in range(1, self.series.shape[1])]

    def lagged(self, rows):
        earlier = rows[:, None] - np.arange(LAGS)
        return np.hstack([self.series[earlier - self.delay, 0], self.series[earlier, 1:].reshape(len(rows), -1)])

    def last(self, rows):
        return self.series[rows - self.delay, :1]

    def change(self):
        return self.series[self.taught[:, None] + self.ahead, 0] - self.last(self.taught)

    def frame(self):
        table = pd.DataFrame(self.series, columns=["y", *self.covariates])
        return table.assign(unique_id="plant", ds=pd.date_range("2000-01-01", periods=len(table), freq="min"))


def ridge(task, budget, seed):
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 13))).fit(
        task.lagged(task.taught), task.change()
    )
    return task.last(task.origins) + model.predict(task.lagged(task.origins)).reshape(-1, task.horizon)


def flaml(task, budget, seed):
    from flaml import AutoML

    changes = []
    for change in task.change().T:
        model = AutoML(task="regression", metric="rmse", split_type="time", verbose=0)
        model.fit(task.lagged(task.taught), change, time_budget=budget / task.horizon, seed=seed)
        changes.append(model.predict(task.lagged(task.origins)))
    return task.last(task.origins) + np.column_stack(changes)


def neural(name, task, budget, seed):
    import optuna
    from neuralforecast import NeuralForecast, auto, models
    from neuralforecast.losses.pytorch import MSE

    shared = {
        "hist_exog_list": task.covariates,
        "input_size": WINDOW,
        "early_stop_patience_steps": 3,
        "val_check_steps": 50,
        "max_time": {"seconds": budget / 2 if name.startswith("Auto") else budget},
        "windows_batch_size": 128,
        "logger": False,
        "enable_progress_bar": False,
    }
    if name.startswith("Auto"):
        usual = getattr(auto, name).get_default_config(task.horizon, "optuna")
        # The search's limit is looked at between trials, and its winner is trained once more afterwards.
        model = getattr(auto, name)(
            task.horizon,
            config=lambda trial: usual(trial) | shared | {"inference_input_size": WINDOW},
            search_alg=optuna.samplers.TPESampler(seed=seed),
            loss=MSE(),
            backend="optuna",
            num_samples=1000,
            time_budget=budget * 2 // 3,
        )
    else:
        scaler = "standard" if name == "NHITS" else "identity"  # of each window: whichever served it better
        model = getattr(models, name)(
            task.horizon, max_steps=500, scaler_type=scaler, loss=MSE(), random_seed=seed, **shared
        )
    scored = len(task.series) - task.fitted - 1
    forecasts = NeuralForecast([model], freq="min", local_scaler_type="standard").cross_validation(
        task.frame(), n_windows=None, val_size=task.fitted // 5, test_size=scored, step_size=1
    )
    return forecasts.sort_values(["cutoff", "ds"])[name].to_numpy().reshape(-1, task.horizon)


def autogluon(task, budget, seed):
    from autogluon.timeseries import TimeSeriesDataFrame, TimeSeriesPredictor

    def items(table):
        return TimeSeriesDataFrame.from_data_frame(table, id_column="unique_id", timestamp_column="ds")

    table = task.frame()
    predictor = TimeSeriesPredictor(target="y", prediction_length=task.horizon, eval_metric="RMSE", verbosity=1)
    # One window of a few rows, its default, could not tell models apart. Pretrained ones would need a download.
    predictor.fit(
        items(table.head(task.fitted)),
        time_limit=budget,
        num_val_windows=20,
        val_step_size=10,
        refit_every_n_windows=None,
        excluded_model_types=["Chronos", "Chronos2", "Toto", "Toto2"],
        random_seed=seed,
    )
    pasts = pd.concat(table.iloc[origin - CONTEXT + 1 : origin + 1].assign(unique_id=origin) for origin in task.origins)
    return predictor.predict(items(pasts))["mean"].sort_index().to_numpy().reshape(-1, task.horizon)


PEERS = {"ridge": ridge, "FLAML": flaml, "AutoGluon": autogluon}
PEERS |= {name: partial(neural, name) for name in ("NHITS", "LSTM", "AutoNHITS", "AutoLSTM")}

if __name__ == "__main__":
    peer, file, budget, seed, out = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # the peers leave logs and models where they run
        np.save(out, PEERS[peer](Task(file), int(budget), int(seed)))
