"""The height of the pile that the mass balance leads one to expect, and how far the measured one is from it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, in_parts
from softgauge.core.rows import Rows
from softgauge.core.stored import Numbers, Stored
from softgauge.kinds.loading.readings import flow_times_time, mean_fed, truck_numbers
from softgauge.models.ridge import fit_reweighted_ridge

LAGS = np.arange(9)
FIRST_KNOTS, EVEN_KNOTS = 4, 8
PENALTY = 1e-4
PRIOR_LOADINGS = 2.0  # a truck that came only a few times must not be blamed for the drift on those days
FAULT_MEDIANS = 7.5  # five standard deviations of normal noise
ROWS_AT_ONCE = 16_384


class ExpectedHeight(Stored):
    """Linear in the wagon's last points, plus the pile's usual profile and the truck's offset."""

    coefficients: Numbers
    knots: Numbers
    profile: Numbers
    trucks: dict[str, float]
    wrong_reading: float = np.inf  # a larger residual is one
    moved_gauge: float = np.inf  # a larger mean of the last residuals is more likely the gauge's fault than the scale's

    @classmethod
    def fit(cls, rows: Rows, fitted: Ints, trucks: Sequence[str]) -> Self:
        """It needs no labels."""
        point, wagon = rows.column("point")[fitted], rows.history.run[fitted]
        even = np.quantile(point, np.linspace(0, 1, EVEN_KNOTS)).round()
        knots = np.unique(np.r_[point.min() + np.arange(FIRST_KNOTS), even])
        along = np.column_stack([np.interp(point, knots, one) for one in np.eye(len(knots))])
        earlier = rows.history.back(fitted, LAGS)
        inputs, heights = np.hstack([_last_points(rows, earlier), along]), rows.column("height_m")[fitted]
        slopes = _slopes_within(wagon, inputs, heights)

        level = pd.Series(heights - inputs @ slopes).groupby(wagon).mean()
        by_truck = (level - level.mean()).groupby(pd.Series(truck_numbers(rows)[fitted]).groupby(wagon).first())
        offsets = (by_truck.sum() / (by_truck.size() + PRIOR_LOADINGS)).reindex(list(trucks)).dropna()
        coefficients, profile = np.split(slopes, [-len(knots)])
        trusting = cls(coefficients=coefficients, knots=knots, profile=profile + level.mean(), trucks=offsets.to_dict())

        needed, places = np.unique(earlier, return_inverse=True)
        lately = trusting._raw_residuals(rows, rows.history.back(needed, LAGS))[places]
        each, mean = FAULT_MEDIANS * np.median(np.abs([lately[:, 0], lately.mean(axis=1)]), axis=1)
        return trusting.model_copy(update={"wrong_reading": float(each), "moved_gauge": float(mean)})

    @cached_property
    def key(self) -> str:
        """The same for a blend's members, so that they share what is worked out."""
        return self.model_dump_json()

    def residuals(self, rows: Rows) -> Floats:
        """For every row, the measured height less the expected one, or 0 where the gauge cannot be believed."""

        def in_order(new: Ints) -> list[Floats]:
            return [np.concatenate([self._believed(rows, part) for part in in_parts(new, ROWS_AT_ONCE)])]

        return rows.per_row(self.key, np.arange(len(rows)), in_order)[0]

    def _believed(self, rows: Rows, new: Ints) -> Floats:
        earlier = rows.history.back(new, LAGS)
        (raw,) = rows.per_row((self.key, "raw"), new, lambda _: [self._raw_residuals(rows, earlier)])
        lately, heights = raw[earlier], rows.column("height_m")[earlier]
        # A wrong height also spoils what is expected of the next ones, so they are left out with it.
        sound = np.abs(lately).max(axis=1) <= self.wrong_reading
        sound &= np.abs(lately.sum(axis=1)) <= self.moved_gauge * len(LAGS)
        sound &= (heights != heights[:, :1]).any(axis=1) | (earlier[:, 1] == new)  # not stuck
        return np.asarray(np.where(sound, lately[:, 0], 0.0))

    def _raw_residuals(self, rows: Rows, earlier: Ints) -> Floats:
        asked = earlier[:, 0]
        expected = _last_points(rows, earlier) @ self.coefficients
        expected += np.interp(rows.column("point")[asked], self.knots, self.profile)
        expected += [self.trucks.get(truck, 0.0) for truck in truck_numbers(rows)[asked].tolist()]
        return np.asarray(rows.column("height_m")[asked] - expected)


def _last_points(rows: Rows, earlier: Ints) -> Floats:
    """The means are for a gauge that reports the average height of the pile so far."""
    lagged = [values[earlier] for values in (flow_times_time(rows), rows.column("flow_tps"), rows.column("length_m"))]
    heights = rows.column("height_m")[earlier[:, 1:]] * (earlier[:, 1:] != earlier[:, :-1])  # 0 before the wagon began
    return np.concatenate([*lagged, mean_fed(rows)[earlier[:, :2]], heights], axis=1)


def _slopes_within(wagon: Ints, inputs: Floats, heights: Floats) -> Floats:
    """Each wagon has its own level. Or the earlier heights, and a winch that steers by them, explain the drift away."""
    table, each = pd.DataFrame(np.c_[inputs, heights]), np.arange(inputs.shape[1])
    within = (table - table.groupby(wagon).transform("mean")).to_numpy()
    weights, penalties = np.ones(len(heights)), np.full(len(each), PENALTY)
    return fit_reweighted_ridge(within[:, :-1], within[:, -1:], weights, penalties, each, robust=True, focus=0)[0][:, 0]
