"""What the loading models read from a point, and from the wagon's earlier points."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from softgauge.candidates.point_network import NetworkThenTrees, Vector
from softgauge.candidates.regression import Regression
from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.core.rows import RUN, Rows
from softgauge.core.sensor import Estimate, Model, Params, Range, Space, Training, require_examples
from softgauge.core.stored import Scale, Stored
from softgauge.features.vectors import Design, Features
from softgauge.kinds.loading.deviations import ADJUSTING, LOADING
from softgauge.kinds.loading.readings import flow_times_time, readings, truck_numbers
from softgauge.kinds.loading.scale_drift import ScaleDrift

SPACE: Space = {
    "lags": Range(1, 10, 4),
    "penalty": Range(1e-6, 0.3, 1e-4, log=True),
    "truck_penalty": Range(1e-3, 100.0, 0.3, log=True),
}
FIRST_POINTS = np.arange(5)  # while the chute fills


class Trucks(Stored):
    """One-hot codes (Eq. 3), with a last class for trucks that training did not know."""

    known: list[str]

    @classmethod
    def of(cls, training: Training, most: int) -> Self:
        """The commonest trucks. With only one loading, a truck's effect is confounded with that day's coal."""
        loadings = training.rows.table.iloc[training.train_rows].groupby("truck")[RUN].nunique()
        return cls(known=sorted(loadings[loadings > 1].nlargest(most).index))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {truck: code for code, truck in enumerate(self.known)}

    @cached_property
    def _identity(self) -> Floats:
        return np.eye(len(self.known) + 1)

    def one_hot(self, rows: Rows, asked: Ints) -> Floats:
        codes = [self._codes.get(truck, -1) for truck in truck_numbers(rows)[asked].tolist()]
        return self._identity.take(codes, axis=0)  # −1, not found, picks the last


def quality_flags(rows: Rows, asked: Ints) -> dict[str, Mask]:
    return {"truck number is missing or not valid": pd.isna(truck_numbers(rows)[asked])}


class FlowTimesTime(Model):
    format = "flow-times-time/1"

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        return Estimate(flow_times_time(rows)[asked, None])


class WagonFeatures(Features):
    """A mass balance with memory: what left the belt at this point and the last few, and how the wagon moved."""

    trucks: Trucks
    lags: int
    drift: ScaleDrift | None = None  # without it, as in a stored model of format 1: the mean height so far

    def design(self, rows: Rows, asked: Ints, compact: bool = False) -> Design:
        key = (self.lags, self.drift and self.drift.key, *self.trucks.known)
        return rows.in_this_step(key, asked, lambda: self._design(rows, asked))

    def _design(self, rows: Rows, asked: Ints) -> Design:
        earlier = rows.history.back(asked, np.arange(self.lags + 1))
        fed = flow_times_time(rows)
        now, point = fed[asked, None], rows.column("point")[asked, None]
        per_lag = [
            readings(rows).take(earlier, axis=0).reshape(len(asked), earlier.shape[1] * len(LOADING + ADJUSTING)),
            fed[earlier],
            rows.column("flow_tps")[earlier[:, 1:]] * rows.column("duration_s")[asked, None],  # coal still falling
        ]
        rest = [readings(rows)[asked] * now, point == FIRST_POINTS, point, self._running_means(rows, asked)]
        # Unknown trucks get no column. The known trucks' effects shrink towards zero, so they get the fleet's average.
        matrix = np.concatenate([*per_lag, *rest, self.trucks.one_hot(rows, asked)[:, :-1]], axis=1)
        return Design(matrix, now, quality_flags(rows, asked))

    def _running_means(self, rows: Rows, asked: Ints) -> Floats:
        if drift := self.drift:
            return rows.in_this_step(drift.key, asked, lambda: drift(rows, asked))
        heights = rows.derived("height so far", lambda: rows.history.running_sums(rows.column("height_m")))
        return np.asarray(heights / (rows.history.position + 1))[asked, None]

    @property
    def _physical(self) -> int:
        count, means = len(LOADING + ADJUSTING), self.drift.width if self.drift else 1
        return (self.lags + 1) * (count + 1) + self.lags + count + len(FIRST_POINTS) + 1 + means

    def groups(self, compact: bool = False) -> Ints:
        return np.minimum(np.arange(self._physical + len(self.trucks.known)), self._physical)

    def penalties(self, params: Params) -> Floats:
        return np.repeat([params["penalty"], params["truck_penalty"]], [self._physical, len(self.trucks.known)])


class WagonRegression(Regression):
    format = "wagon-regression/1"
    features: WagonFeatures

    @property
    def reach(self) -> int:
        return 1 + self.features.lags


class PointVector(Vector):
    """The paper's input: truck one-hot, min-max scaled loading readings (Eq. 1), max-abs scaled adjustments (Eq. 2)."""

    trucks: Trucks
    loading: Scale
    adjusting: Scale

    @classmethod
    def of(cls, training: Training, most_trucks: int) -> Self:
        require_examples(training.train_rows)
        loading, adjusting = np.hsplit(readings(training.rows)[training.train_rows], [len(LOADING)])
        trucks = Trucks.of(training, most_trucks)
        return cls(trucks=trucks, loading=Scale.min_max(loading), adjusting=Scale.max_abs(adjusting))

    @property
    def widths(self) -> tuple[int, int, int]:
        return len(self.trucks.known) + 1, len(LOADING), len(ADJUSTING)

    def quality_flags(self, rows: Rows, asked: Ints) -> tuple[Mask, dict[str, Mask]]:
        return np.zeros(len(asked), dtype=bool), quality_flags(rows, asked)

    def __call__(self, rows: Rows, asked: Ints) -> Floats:
        loading, adjusting = np.hsplit(readings(rows)[asked], [len(LOADING)])
        return np.hstack([self.trucks.one_hot(rows, asked), self.loading(loading), self.adjusting(adjusting)])


class WagonNetwork(NetworkThenTrees):
    format = "wagon-network-then-trees/1"
    vector: PointVector
