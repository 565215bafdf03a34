"""Which inputs a stored model leans on."""

from itertools import islice

import numpy as np
import pandas as pd

from softgauge.core.arrays import rmse_of
from softgauge.evaluation.scores import Holdout
from softgauge.inference.predictor import Predictor

SCORED_ROWS = 600
MOST_INPUTS = 60


def importance(predictor: Predictor, table: pd.DataFrame, holdout: Holdout) -> dict[str, float]:
    """By what share the RMSE on the newest holdout rows grows when one input comes from another time.

    The input is shifted, not shuffled: shuffling would also destroy its smoothness, and overstate its worth.
    """
    times = holdout.table["time"]
    since = times.iloc[-min(SCORED_ROWS, len(times))]
    end = int(table["time"].searchsorted(times.iloc[-1], side="right"))
    scored = end - int(table["time"].searchsorted(since))
    table = predictor.inputs(table.iloc[max(end - 2 * scored, 0) : end]).reset_index(drop=True)
    shifted = table.iloc[np.roll(np.arange(len(table)), len(table) * 3 // 7)].reset_index(drop=True)

    def rmse(rows: pd.DataFrame) -> float:
        return float(np.nan_to_num(rmse_of(holdout.errors(holdout.match(predictor.score(rows, since))))))

    if not (usual := rmse(table)):
        return {}
    variants = islice(predictor.bundle.kind.substituted(table, shifted), MOST_INPUTS)
    growth = {name: rmse(variant) / usual - 1 for name, variant in variants}
    return dict(sorted(growth.items(), key=lambda item: -item[1]))
