"""Picks the weighted mean of finished trials that errs least on the folds, by greedy forward selection."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softgauge.core.arrays import Floats, Mask, rmse_of
from softgauge.inference.intervals import half_widths
from softgauge.tuning.fitting import Member, Plan, TrainingData, Winner, typical

PICKS = 16
MOST_MEMBERS = 5
PRICE_OF_A_MEMBER = 0.002  # each one must be fitted, stored and run for every prediction


@dataclass(frozen=True)
class Finished:
    member: Member
    residuals: list[Floats]  # in each fold
    corrected: list[Floats]
    degraded: Mask  # all folds in turn


def blend(training_data: TrainingData, plan: Plan, finished: Sequence[Finished]) -> Winner:
    folds = training_data.folds(plan)
    left = [trial.corrected for trial in finished]
    costly = np.array([training_data.candidates[trial.member.candidate].costly for trial in finished])
    weights = choose_weights([np.stack(residuals) for residuals in zip(*left, strict=True)], costly)
    chosen = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]

    own = zip(*(finished[number].residuals for number in chosen), strict=True)
    correction, residuals = training_data.corrected(
        folds, [np.tensordot(weights[chosen], fold, axes=1) for fold in own]
    )
    degraded = np.any([finished[number].degraded for number in chosen], axis=0)
    return Winner(
        members=[finished[number].member.model_copy(update={"weight": float(weights[number])}) for number in chosen],
        recency=plan.recency,
        seed=plan.seed,
        correction=correction,
        validation_rmse=typical([rmse_of(fold) for fold in residuals]),
        half_widths=half_widths(np.concatenate(residuals), np.asarray(degraded)),
    )


def choose_weights(folds: Sequence[Floats], costly: Mask) -> Floats:
    """Each fold holds (trials, rows, outputs) residuals. A trial may be picked again, which raises its weight."""
    shared = [fold[:, np.isfinite(fold).all(axis=(0, 2))].reshape(len(fold), -1) for fold in folds]
    products = np.array([fold @ fold.T for fold in shared if fold.size] or [np.eye(len(costly))])
    picks, best, lowest = np.zeros(len(costly)), np.zeros(len(costly)), np.inf
    for count in range(1, PICKS + 1):
        squared = (products @ picks @ picks)[:, None] + 2 * products @ picks + np.diagonal(products, axis1=1, axis2=2)
        members = np.count_nonzero(picks) + (picks == 0)
        scores = np.log(np.maximum(squared / count**2, 1e-300)).mean(axis=0) / 2 + PRICE_OF_A_MEMBER * members
        scores[(members > MOST_MEMBERS) | (costly & (picks == 0) & costly[picks > 0].any())] = np.inf
        picks[scores.argmin()] += 1
        if scores.min() < lowest - 1e-9:
            best, lowest = picks / count, scores.min()
    return best
