"""One peer on one plant with lab values, in the peers' own environment, where softgauge is not installed.

python benchmarks/peers/labs.py PEER TASK.npz SEED OUT.npz

A task has the labels `y` in time order, the inputs `x` as they stood at each, how many labels were `known` by each
one's time, the number of labels that may be `fitted` on, and the later ones that are `asked` for.
The output has `estimates` and the CPU `seconds` that they took, or says why the peer is `unavailable`.
"""

import os
import sys
import time
from functools import partial
from itertools import pairwise, product, starmap

os.environ.update(DO_NOT_TRACK="1", HF_HUB_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1")

import numpy as np

MOST_COMPONENTS = 10
BIAS_RATES = np.array([0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.8, 1.0])
MOST_SPREADS = 4  # of an input from its mean, so that a spike does not throw a linear peer
CONTEXT, COVARIATES = 256, 6


class Task:
    def __init__(self, x, y, known, fitted, asked):
        self.given, self.y, self.known, self.fitted, self.asked = x, y, known, int(fitted), asked
        taught = np.ma.masked_invalid(x[: self.fitted])
        varies = taught.std(axis=0).filled(0) > 0
        standard = (x[:, varies] - taught.mean(axis=0).data[varies]) / taught.std(axis=0).data[varies]
        self.x = np.nan_to_num(standard).clip(-MOST_SPREADS, MOST_SPREADS)

    def validation(self):
        """The second half of the training labels, from the first."""
        end = self.fitted
        return Task(self.given[:end], self.y[:end], self.known[:end], end // 2, np.arange(end // 2, end))

    def lessons(self):
        """Each asked label, with those that have become known since the one before."""
        ends = self.known[self.asked]
        return zip(self.asked, starmap(range, pairwise([0, *ends])), strict=True)


def tuned(method, settings, task, seed):
    """`method` returns a column for each value of the settings that cost it nothing more to try."""
    trial = task.validation()
    errors = [np.abs(method(trial, each, seed) - trial.y[trial.asked, None]).mean(axis=0) for each in settings]
    best = np.argmin([each.min() for each in errors])
    estimates = method(task, settings[best], seed)
    return estimates[:, errors[best].argmin()]


def pls(covariance):
    """Coefficients by number of components, from the covariance of [x, y] (Dayal and MacGregor's kernel algorithm)."""
    xx, xy = covariance[:-1, :-1], covariance[:-1, -1]
    rotations, loadings, steps = np.zeros((3, MOST_COMPONENTS, len(xy)))
    for component in range(min(MOST_COMPONENTS, len(xy))):
        rotation = xy - (loadings @ xy) @ rotations
        if (variance := rotation @ xx @ rotation) <= 1e-10 * (rotation @ rotation):
            break
        rotations[component], loadings[component] = rotation, xx @ rotation / variance
        steps[component] = rotation * (rotation @ xy) / variance
        xy = xy - xx @ steps[component]
    return steps.cumsum(axis=0)


def weighted_pls(x, y, weights, queries):
    table = np.column_stack([x, y])
    mean = np.average(table, axis=0, weights=weights)
    centred = table - mean
    return mean[-1] + (queries - mean[:-1]) @ pls(centred.T * weights @ centred / weights.sum()).T


def with_bias(task, frozen):
    """Adds a running mean of the known errors to each column of `frozen`, at each rate."""
    bias, estimates = np.zeros((frozen.shape[1], len(BIAS_RATES))), []
    for asked, new in task.lessons():
        for label in new:
            bias += BIAS_RATES * (task.y[label] - frozen[label, :, None] - bias)
        estimates.append((frozen[asked, :, None] + bias).ravel())
    return np.array(estimates)


def pls_with_bias(task, _, seed):
    return with_bias(task, weighted_pls(task.x[: task.fitted], task.y[: task.fitted], np.ones(task.fitted), task.x))


def lightgbm_with_bias(task, size, seed):
    import lightgbm

    leaves, least, trees = size
    settings = {"num_leaves": leaves, "min_data_in_leaf": least, "learning_rate": 0.03, "seed": seed, "verbose": -1}
    settings |= {"bagging_fraction": 0.8, "bagging_freq": 1, "feature_fraction": 0.8}
    model = lightgbm.train(settings, lightgbm.Dataset(task.x[: task.fitted], task.y[: task.fitted]), trees)
    return with_bias(task, model.predict(task.x)[:, None])


def recursive_pls(task, forgetting, seed):
    table = np.column_stack([task.x, task.y])
    mean, covariance, weight, estimates = np.zeros(table.shape[1]), np.zeros((table.shape[1],) * 2), 0.0, []
    for asked, new in task.lessons():
        for label in new:
            weight, step = forgetting * weight + 1, table[label] - mean
            mean += step / weight
            covariance = (1 - 1 / weight) * (covariance + np.outer(step, step) / weight)
        estimates.append(mean[-1] + pls(covariance) @ (task.x[asked] - mean[:-1]))
    return np.array(estimates)


def locally_weighted_pls(task, width, seed):
    """A fit for each estimate, on all known labels, weighted by their inputs' distance (Kim and others, 2011)."""
    estimates = []
    for asked in task.asked:
        x, y = task.x[: task.known[asked]], task.y[: task.known[asked]]
        distances = np.linalg.norm(x - task.x[asked], axis=1)
        weights = np.exp((distances.min() - distances) / (width * distances.std()))
        estimates.append(weighted_pls(x, y, weights, task.x[asked]))
    return np.array(estimates)


def river(task, of_change, seed):
    """It predicts the label, or its change from the last known one."""
    from river.forest import ARFRegressor

    base = task.y[np.maximum(task.known - 1, 0)] * of_change
    model, rows, estimates = ARFRegressor(seed=seed), [dict(enumerate(row)) for row in task.x.tolist()], []
    for asked, new in task.lessons():
        for label in new:
            model.learn_one(rows[label], float(task.y[label] - base[label]))
        estimates.append([base[asked] + model.predict_one(rows[asked])])
    return np.array(estimates)


def chronos(model, task, seed):
    """The labels are its series. The inputs are known up to the asked label, so they are future covariates."""
    x, y = task.x[: task.fitted], task.y[: task.fitted]
    chosen, estimates = np.argsort(-np.abs((y - y.mean()) @ x))[:COVARIATES], []
    for asked in task.asked:
        known = task.known[asked]
        past, future = slice(max(known - CONTEXT, 0), known), slice(known, asked + 1)
        series = {
            "target": task.y[past],
            "past_covariates": {str(column): task.x[past, column] for column in chosen},
            "future_covariates": {str(column): task.x[future, column] for column in chosen},
        }
        (medians,), _ = model.predict_quantiles([series], int(asked + 1 - known), quantile_levels=[0.5])
        estimates.append(float(medians[0, -1, 0]))
    return np.array(estimates)


PEERS = {
    "PLS + bias": partial(tuned, pls_with_bias, [None]),
    "LightGBM + bias": partial(tuned, lightgbm_with_bias, list(product([4, 15], [5, 20], [100, 300]))),
    "recursive PLS": partial(tuned, recursive_pls, [0.8, 0.9, 0.95, 0.98, 0.99, 0.997, 1.0]),
    "locally weighted PLS": partial(tuned, locally_weighted_pls, [0.2, 0.5, 1.0, 3.0]),
    "River's forest": partial(tuned, river, [False, True]),
}


def main(peer, file, seed, out):
    if peer == "Chronos-2":
        from chronos import Chronos2Pipeline

        try:
            PEERS[peer] = partial(chronos, Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu"))
        except OSError as error:
            return np.savez(out, unavailable=str(error).splitlines()[0])
    task, began = Task(**np.load(file)), time.process_time()
    return np.savez(out, estimates=PEERS[peer](task, int(seed)), seconds=time.process_time() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
