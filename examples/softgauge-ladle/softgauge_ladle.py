"""An example plug-in: the kind `ladle`, and the candidate `neighbours`, which `estimate` sensors get too."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from softgauge.core import rules
from softgauge.core.sensor import Candidate, Estimate, Kind, Model, Range, Schema
from softgauge.core.settings import LabelDelaySettings
from softgauge.core.stored import Numbers, Scale

INPUTS, TARGET = ("tap_c", "wait_min", "alloy_t"), "arrival_c"


class Ladle(Kind):
    """The steel's temperature when a ladle reaches the caster. Each row is one heat, at its own time."""

    settings_type = LabelDelaySettings

    def own_schema(self):
        return Schema(inputs=INPUTS, labels=(TARGET,))

    def own_candidates(self):
        return [Candidate("linear", fit_linear, {"penalty": Range(1e-4, 1.0, 1e-2, log=True)}, model=Linear)]

    def rules(self):
        return [*super().rules(), rules.between("tap_c", 1500, 1800, "Liquid steel, °C.")]

    def simulate(self, simulation):
        random, count = np.random.default_rng(simulation.seed), simulation.rows
        time = simulation.start + pd.to_timedelta(random.integers(35, 70, count).cumsum(), unit="min")
        tap, wait, alloy = random.uniform([1620, 10, 0], [1680, 60, 3], (count, 3)).T
        loss = (0.8 + 0.3 * simulation.drift_over(count)) * wait + 6 * alloy + random.normal(0, 2, count)
        measured = np.where(random.random(count) < simulation.faults, 0, tap)  # a burnt-out probe reads 0
        return pd.DataFrame({"time": time, "tap_c": measured, "wait_min": wait, "alloy_t": alloy, TARGET: tap - loss})


class Linear(Model):
    format = "ladle-linear/1"
    scale: Scale
    gains: Numbers
    level: float

    def predict(self, rows, asked):
        return Estimate(self.level + self.scale(rows.matrix(INPUTS)[asked]) @ self.gains)


def fit_linear(training, params):
    inputs, labels = training.rows.matrix(INPUTS)[training.train_rows], training.labels.values[training.train_rows]
    scale, level = Scale.standard(inputs), labels.mean()
    x = scale(inputs)
    gains = np.linalg.solve(x.T @ x + params["penalty"] * len(x) * np.eye(len(INPUTS)), x.T @ (labels - level))
    return Linear(scale=scale, gains=gains, level=level)


class Neighbours(Model):
    """The mean label of the `count` training rows whose inputs are nearest."""

    format = "ladle-neighbours/1"
    names: list[str]
    scale: Scale
    points: Numbers
    labels: Numbers
    count: int

    @property
    def columns(self):
        return self.names

    def predict(self, rows, asked):
        points = self.scale(rows.matrix(self.names)[asked])
        nearest = cdist(points, self.points).argsort(axis=1, kind="stable")[:, : self.count]
        return Estimate(np.where(np.isnan(points).any(axis=1)[:, None], np.nan, self.labels[nearest].mean(axis=1)))


def offer_neighbours(kind):
    """Called with each sensor's kind. Returns the candidates that suit it."""

    def fit(training, params):
        names, newest = kind.schema.readings(training.rows.table), training.train_rows[-2000:]
        inputs = training.rows.matrix(names)[newest]
        whole = np.isfinite(inputs).all(axis=1)
        scale, labels = Scale.standard(inputs[whole]), training.labels.values[newest[whole]]
        return Neighbours(names=names, scale=scale, points=scale(inputs[whole]), labels=labels, count=params["count"])

    suits = kind.settings.kind in {"ladle", "estimate"}
    return [Candidate("neighbours", fit, {"count": Range(1, 50, 8, log=True)}, model=Neighbours)] if suits else []
