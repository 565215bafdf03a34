"""LightGBM ensembles, one for each output, grown in step so that they stop together."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from softgauge.arrays import Floats
from softgauge.models.watch import Watch

ROUNDS_PER_STEP = 20
# On macOS torch and LightGBM each bring an OpenMP runtime, and the two crash when both run threads. 0 is all cores.
THREADS = 1 if sys.platform == "darwin" else 0


@dataclass(frozen=True)
class Examples:
    features: Floats  # (rows, features); NaN is allowed
    targets: Floats  # (rows, outputs)
    weights: Floats | None = None


def fit_trees(
    training: Examples, validation: Examples, params: Mapping[str, Any], rounds: int, seed: int, watch: Watch
) -> list[str]:
    """Return each output's ensemble in LightGBM's text format."""
    settings = {"verbosity": -1, "deterministic": True, "force_col_wise": True, "num_threads": THREADS, "seed": seed}
    settings.update(params)
    boosters = [
        lightgbm.Booster(
            settings, lightgbm.Dataset(training.features, target, weight=training.weights, params=settings)
        )
        for target in np.ascontiguousarray(training.targets.T)
    ]
    raw_scores = np.zeros(validation.targets.shape)
    scored_rounds = [0] * len(boosters)

    def validation_rmse() -> float:
        for output, booster in enumerate(boosters):
            if booster.current_iteration() > scored_rounds[output]:  # only the new trees are run
                added = booster.predict(
                    validation.features, start_iteration=scored_rounds[output], raw_score=True, num_threads=THREADS
                )
                raw_scores[:, output] += np.asarray(added)
                scored_rounds[output] = booster.current_iteration()
        predicted = 1 / (1 + np.exp(-raw_scores)) if params.get("objective") == "binary" else raw_scores
        return float(np.sqrt(np.mean((predicted - validation.targets) ** 2)))

    kept = 1
    for step in watch.steps(rounds // ROUNDS_PER_STEP):
        for booster in boosters:
            for _ in range(ROUNDS_PER_STEP):
                booster.update()
        if watch.keeps(validation_rmse):
            kept = step
    return [booster.model_to_string(num_iteration=kept * ROUNDS_PER_STEP) for booster in boosters]


def load_trees(text: str) -> Callable[[Floats], Floats]:
    booster = lightgbm.Booster(model_str=text)
    return lambda features: np.asarray(booster.predict(features, num_threads=THREADS))
