"""Corrects a model's drift from labels that have since come back from the lab."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from softgauge.arrays import Floats, Ints
from softgauge.rows import Rows
from softgauge.sensor import Estimate, Model
from softgauge.stored import Stored

MEMORY_HALF_LIVES = 10  # older labels weigh less than a thousandth


class Correction(Stored):
    """Adds a running mean of the errors that were known by each row's time."""

    target: str
    delay_s: float
    half_life_s: float
    largest: float  # an error beyond it counts as only that large, so that one wrong sample cannot steer

    def known_bias(self, rows: Rows, labelled: Ints, errors: Floats, asked: Ints) -> Floats:
        labelled, errors = labelled[np.isfinite(errors)], errors[np.isfinite(errors)]
        if not len(labelled):
            return np.zeros(len(asked))
        times, half_life = rows.table["time"].iloc[labelled], pd.Timedelta(seconds=self.half_life_s)
        clipped = pd.Series(np.clip(errors, -self.largest, self.largest))
        weighted = clipped.ewm(halflife=half_life, times=times.dt.tz_convert(None))  # type: ignore[arg-type]
        running = weighted.mean().to_numpy()
        now = rows.time[asked] - round(self.delay_s * 1e9)
        last = np.searchsorted(rows.time[labelled], now, side="right") - 1
        fresh = (last >= 0) & (now - rows.time[labelled][last] <= MEMORY_HALF_LIVES * half_life.value)
        return np.where(fresh, running[last], 0.0)


class Corrected(Model):
    """Comes before the model that it corrects in a class's bases."""

    correction: Correction | None = None

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        estimate: Estimate = super().predict(rows, asked)  # type: ignore[safe-super]
        if (correction := self.correction) is None or not len(asked):
            return estimate
        truth = rows.column(correction.target)
        earliest = rows.time[asked[0]] - round((correction.delay_s + MEMORY_HALF_LIVES * correction.half_life_s) * 1e9)
        labelled = np.flatnonzero(np.isfinite(truth) & (rows.time >= earliest) & (rows.time <= rows.time[asked[-1]]))
        if not len(labelled):
            return estimate
        earlier: Estimate = super().predict(rows, labelled)  # type: ignore[safe-super]
        errors = truth[labelled] - earlier.values[:, 0]
        return replace(estimate, values=estimate.values + correction.known_bias(rows, labelled, errors, asked)[:, None])
