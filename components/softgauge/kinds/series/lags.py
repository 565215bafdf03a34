"""Levels and recent differences, from which a regression forecasts the change."""

from __future__ import annotations

import numpy as np

from softgauge.arrays import Floats, Ints
from softgauge.kinds.regression import Design, Features, Regression
from softgauge.kinds.series.inputs import Series
from softgauge.rows import Rows
from softgauge.sensor import Choice, Params, Range

SPACE: dict[str, Range | Choice] = {
    "lags": Range(2, 24, 8, log=True),
    "penalty": Range(1e-5, 3.0, 3e-3, log=True),
    "lag_decay": Range(0.0, 3.0, 1.5),  # older differences are shrunk harder
    "level_penalty": Range(0.03, 300.0, 3.0, log=True),  # levels drift, differences do not
    "own_penalty": Range(1e-3, 3.0, 0.1, log=True),  # on the target's own past
    "side_penalty": Range(0.3, 1000.0, 3.0, log=True),  # on inputs that the sensor file does not name
}


class LagFeatures(Features):
    series: Series
    named: list[str]
    lags: int
    horizon: int

    def design(self, rows: Rows, asked: Ints) -> Design:
        window, too_short, doubts = self.series.windows(rows, asked, self.lags + 1)
        differences = np.diff(window, axis=1)[:, ::-1]  # newest first
        matrix = np.concatenate([window[:, -1:], differences], axis=1)
        last = np.where(too_short, np.nan, window[:, -1, 0])
        flat = matrix.reshape(len(asked), matrix.shape[1] * matrix.shape[2])
        return Design(flat, last[:, None].repeat(self.horizon, axis=1), doubts)

    def penalties(self, params: Params) -> Floats:
        by_age = np.r_[params["level_penalty"], np.arange(1, self.lags + 1) ** params["lag_decay"]]
        side = [name in self.series.columns and name not in self.named for name in self.series.names]
        by_series = np.where(side, params.get("side_penalty", 1.0), 1.0)
        by_series[0] = params.get("own_penalty", 1.0)
        return np.asarray(params["penalty"] * np.outer(by_age, by_series).ravel())


class LagRegression(Regression):
    format = "lag-regression/1"
    features: LagFeatures

    @property
    def columns(self) -> list[str]:
        return self.features.series.columns
