"""Chooses how much history to learn from. That is the plant's own trait, so it is settled once, for all candidates."""

import math

import numpy as np

from softgauge.core.arrays import Floats
from softgauge.tuning.fitting import Bounds, Plan, TrainingData, typical
from softgauge.tuning.folds import Recency
from softgauge.tuning.workers import Workers

OPTIONS = [
    Recency(history_share=share, oldest_weight=weight)
    for share, weight in ((1, 1), (0.25, 0.3), (0.5, 0.3), (0.12, 0.3), (1, 0.1), (0.05, 0.3))
]
FORGETTING_ROWS = 150  # halving 1,500 rows must gain 10 %
LEAST_GAIN = 0.02


def choose_recency(training_data: TrainingData, workers: Workers, seed: int, deadline: float) -> Recency:
    """By how well the cheapest candidate predicts the newest rows from those before them."""
    probe = next(iter(training_data.candidates.values()))
    plans = [Plan(recency, seed, min(training_data.kind.folds, 2), rolling=True) for recency in OPTIONS]
    attempts = [
        workers.try_out(probe.name, probe.defaults, plan, Bounds(deadline=deadline if number > 1 else math.inf))
        for number, plan in enumerate(plans)
    ]
    scores = [
        typical(attempt.errors) * (1 + _price(training_data, plan)) if attempt.state == "complete" else math.inf
        for plan, attempt in zip(plans, (future.result() for future in attempts), strict=True)
    ]
    return OPTIONS[int(np.argmin(scores))]


def _price(training_data: TrainingData, plan: Plan) -> float:
    """The newest rows flatter a model that has dropped the older ones.

    What it lost shows only when the plant next leaves its present state. As an estimate's variance does,
    the price grows with the inverse of the rows that still count, so with a long history it is small.
    """
    if plan.recency == Recency():
        return 0.0
    fold, labelled = training_data.folds(plan)[0], np.isfinite(training_data.labels.values).all(axis=1)
    weights: Floats = fold.weights[labelled]
    return LEAST_GAIN + FORGETTING_ROWS * float(
        (weights**2).sum() / weights.sum() ** 2 - 1 / (fold.allowed & labelled).sum()
    )
