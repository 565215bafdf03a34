"""Weighted ridge regression with a penalty for each feature."""

import numpy as np

from softgauge.arrays import Floats


def fit_ridge(features: Floats, targets: Floats, weights: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Return (features, outputs) coefficients and the intercepts, both in the features' own units.

    The penalties act on standardised features and are relative to the mean squared error,
    so that a value tuned on part of the rows still suits all of them.
    """
    share = weights / weights.sum()
    centre, level = share @ features, share @ targets
    rooted = (features - centre) * np.sqrt(share)[:, None]
    covariance = rooted.T @ rooted
    spread = np.sqrt(np.diag(covariance))
    spread = np.where(spread > 1e-9 * np.maximum(np.abs(centre), 1e-3), spread, np.inf)  # a constant gets no weight
    moments = rooted.T @ ((targets - level) * np.sqrt(share)[:, None])
    system = covariance / np.outer(spread, spread) + np.eye(len(spread)) * penalties
    coefficients = np.linalg.solve(system, moments / spread[:, None]) / spread[:, None]
    return coefficients, level - centre @ coefficients
