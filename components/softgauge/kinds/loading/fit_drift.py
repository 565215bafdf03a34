"""Fits the measure of the belt scale's drift, and decides whether it is carried from wagon to wagon."""

import numpy as np

from softgauge.core.arrays import Ints, sample
from softgauge.core.sensor import Training, require_examples
from softgauge.kinds.loading.expected_height import ExpectedHeight
from softgauge.kinds.loading.inputs import SPACE, Trucks, WagonFeatures
from softgauge.kinds.loading.scale_drift import ScaleDrift
from softgauge.models.ridge import fit_ridge

WINDOW_WAGONS = (1, 3)
LEAST_GAIN = 0.01  # in MAE. For less, a wagon's estimates are better off not depending on other wagons
MOST_FITTED, MOST_COMPARED = 20_000, 10_000  # rows
BLOCKS = 4


def fit_drift(training: Training, trucks: Trucks, points: int) -> ScaleDrift:
    require_examples(train_rows := training.train_rows)
    used = np.flatnonzero(training.weights > 0)

    def fit() -> ScaleDrift:
        height = ExpectedHeight.fit(training.rows, sample(used, MOST_FITTED), trucks.known)
        within = ScaleDrift(height=height)
        across = ScaleDrift(height=height, windows=tuple(points * wagons for wagons in WINDOW_WAGONS))
        compared = sample(train_rows, MOST_COMPARED)
        errors = [_cross_validated(training, compared, trucks, drift) for drift in (across, within)]
        return across if errors[0] < (1 - LEAST_GAIN) * errors[1] else within

    return training.shared(("scale drift", int(used[0]), *trucks.known), fit)


def _cross_validated(training: Training, compared: Ints, trucks: Trucks, drift: ScaleDrift) -> float:
    """The default ridge's MAE on each block of rows, when it is fitted to the others."""
    params = {name: dimension.default for name, dimension in SPACE.items()}
    features = WagonFeatures(trucks=trucks, lags=params["lags"], drift=drift)
    design, penalties = features.design(training.rows, compared), features.penalties(params)
    matrix, change = design.matrix, training.labels.values[compared] - design.baseline
    block, errors = np.arange(len(compared)) * BLOCKS // len(compared), np.empty(change.shape)
    for held in (block == number for number in range(BLOCKS)):
        coefficients, intercept = fit_ridge(matrix[~held], change[~held], np.ones((~held).sum()), penalties)
        errors[held] = change[held] - matrix[held] @ coefficients - intercept
    return float(np.abs(errors).mean())
