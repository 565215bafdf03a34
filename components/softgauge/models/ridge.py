"""Weighted ridge regression with a penalty for each feature, and a form robust to outliers and irrelevant inputs."""

import numpy as np

from softgauge.core.arrays import Floats, Ints

REWEIGHTINGS = 2
HUBER_MEDIANS = 1.5  # a residual beyond this many times the median one counts linearly
LEAST_RELEVANCE = 0.03  # so that a group which the first pass missed can come back


def fit_ridge(features: Floats, targets: Floats, weights: Floats, penalties: Floats) -> tuple[Floats, Floats]:
    """Return (features, outputs) coefficients and the intercepts, both in the features' own units.

    The penalties act on standardised features and are relative to the mean squared error,
    so that a value tuned on part of the rows still suits all of them.
    """
    share = weights / weights.sum()
    centre, level = share @ features, share @ targets
    rooted = features - centre
    rooted *= np.sqrt(share)[:, None]
    covariance = rooted.T @ rooted
    spread = np.sqrt(np.diag(covariance))
    spread = np.where(spread > 1e-9 * np.maximum(np.abs(centre), 1e-3), spread, np.inf)  # a constant gets no weight
    moments = rooted.T @ ((targets - level) * np.sqrt(share)[:, None])
    system = covariance / np.outer(spread, spread) + np.eye(len(spread)) * penalties
    coefficients = np.linalg.solve(system, moments / spread[:, None]) / spread[:, None]
    return coefficients, level - centre @ coefficients


def fit_reweighted_ridge(
    features: Floats, targets: Floats, weights: Floats, penalties: Floats, groups: Ints, robust: bool, focus: float
) -> tuple[Floats, Floats]:
    """Refit with Huber's weights if `robust`, and with each group's penalty divided by its relevance ** `focus`."""
    coefficients, intercept = fit_ridge(features, targets, weights, penalties)
    if not (robust or focus):
        return coefficients, intercept
    least = np.full(groups.max() + 1, np.inf)
    np.minimum.at(least, groups, penalties)
    importance = features.var(axis=0) * penalties / least[groups]
    for _ in range(REWEIGHTINGS):
        trust = huber_weights(targets - features @ coefficients - intercept) if robust else 1.0
        used = np.sqrt(np.bincount(groups, (coefficients**2).sum(axis=1) * importance))
        relevance = (used / (used.mean() or 1.0) + LEAST_RELEVANCE) ** focus
        focused = penalties * (relevance.mean() / relevance)[groups]
        coefficients, intercept = fit_ridge(features, targets, weights * trust, focused)
    return coefficients, intercept


def huber_weights(residuals: Floats) -> Floats:
    size = np.sqrt((residuals**2).mean(axis=1))
    bend = HUBER_MEDIANS * np.median(size)
    return np.asarray(bend / np.maximum(size, bend)) if bend > 0 else np.ones(len(size))
