"""LightGBM ensembles, one for each output, grown in step so that a deadline stops them together."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from softgauge.core.arrays import Floats
from softgauge.core.early_stopping import EarlyStopping
from softgauge.core.host import restoring

with restoring():  # the import draws from `random`
    import lightgbm

ROUNDS_PER_STEP = 20
# Trials run side by side instead. On macOS, threads would also crash against torch's second OpenMP runtime.
THREADS = 1


def fit_trees(
    features: Floats, targets: Floats, weights: Floats, params: Mapping[str, Any], seed: int, stopping: EarlyStopping
) -> list[str]:
    """Return each output's ensemble in LightGBM's text format. `params` has `rounds`, and LightGBM's own names."""
    settings = {"verbosity": -1, "deterministic": True, "force_col_wise": True, "num_threads": THREADS, "seed": seed}
    settings.update(params)
    rounds = int(settings.pop("rounds"))
    boosters = [
        lightgbm.Booster(settings, lightgbm.Dataset(features, target, weight=weights, params=settings))
        for target in np.ascontiguousarray(targets.T)
    ]
    for _ in stopping.steps(max(rounds // ROUNDS_PER_STEP, 1)):
        for booster in boosters:
            for _ in range(ROUNDS_PER_STEP):
                booster.update()
        stopping.keeps(None)
    return [booster.model_to_string() for booster in boosters]


def load_trees(text: str) -> Callable[[Floats], Floats]:
    booster = lightgbm.Booster(model_str=text)
    return lambda features: np.asarray(booster.predict(features, num_threads=THREADS))
