"""Kernel ridge regression on a few hundred centres (Nyström), so that its cost is linear in the rows."""

import numpy as np

from softgauge.core.arrays import Floats

CENTRES = 400


def similarity(points: Floats, centres: Floats, centre_norms: Floats) -> Floats:
    """Gaussian nearby and exponential far off, so that a rare state still has neighbours."""
    squared = (points**2).sum(axis=1, keepdims=True) + centre_norms - 2 * points @ centres.T
    return np.asarray(np.exp(-np.sqrt(np.maximum(squared, 0) + 1)))


def fit_kernel(points: Floats, targets: Floats, weights: Floats, penalty: float, seed: int) -> tuple[Floats, Floats]:
    """Return the centres, and their (centres, outputs) coefficients."""
    chosen = np.random.default_rng(seed).choice(len(points), min(CENTRES, len(points)), replace=False)
    centres = points[chosen].round(3)  # they are stored as text
    norms, root = (centres**2).sum(axis=1), np.sqrt(weights / weights.mean())[:, None]
    rooted = similarity(points, centres, norms) * root
    system = rooted.T @ rooted + penalty * (similarity(centres, centres, norms) + 1e-6 * np.eye(len(centres)))
    return centres, np.linalg.solve(system, rooted.T @ (targets * root))
