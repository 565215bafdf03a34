"""Levels and recent changes, from which the tabular candidates predict."""

from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from softgauge.candidates.regression import Regression
from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor import Choice, Params, Range, Space, Training
from softgauge.core.sensor.model import either
from softgauge.features.lagged_inputs import LaggedInputs
from softgauge.features.series import Series
from softgauge.features.vectors import Design, Features

DAY_NS = 86_400 * 10**9
FEWEST_DAYS = 10  # in training, before the time of day may be an input
HARMONICS = np.array([1, 2])
GROWTH = 1.6  # each averaged span of older periods is this many times longer than the one before
COMPACT_LAGS, COMPACT_REACH = 2, 24
DEAD_TIME_PENALTY = 1e-4  # light whatever the others are, since each such term has already shown that it matters


def space(window: int, own_past: bool) -> Space:
    shared: Space = {
        "lags": Range(1, min(24, window - 1), min(6, window - 1), log=True),  # periods that are read one by one
        "reach": Range(1, window - 1, min(16, window - 1)),  # beyond those, means over growing spans
        "penalty": Range(1e-5, 3.0, 3e-3, log=True),
        "lag_decay": Range(0.0, 3.0, 1.0),  # older changes are shrunk harder
        "level_penalty": Range(0.01, 300.0, 3.0 if own_past else 0.1, log=True),  # levels drift, changes do not
        "clock": Choice((False, True)),
    }
    return {**shared, "own_penalty": Range(1e-3, 3.0, 0.1, log=True)} if own_past else shared


@cache
def basis(lags: int, reach: int, length: int) -> Floats:
    """(features, length): the level now, then each span's mean less that of the span before it. Oldest period first."""
    edges = list(range(lags + 2))
    while edges[-1] <= reach:
        edges.append(min(max(int(edges[-1] * GROWTH), edges[-1] + 1), reach + 1))
    age = np.arange(length)[::-1]
    means = np.array([((age >= newest) & (age < beyond)) / (beyond - newest) for newest, beyond in pairwise(edges)])
    return np.vstack([means[:1], means[:-1] - means[1:]])


class LagFeatures(Features):
    series: Series
    horizon: int
    lags: int
    reach: int
    compact_reach: int
    clock: bool
    dead_times: LaggedInputs | None = None

    @classmethod
    def of(
        cls,
        series: Series,
        horizon: int,
        window: int,
        training: Training,
        params: Params,
        dead_times: LaggedInputs | None = None,
    ) -> LagFeatures:
        times, reach = training.rows.time[training.train_rows], max(params["reach"], params["lags"])
        has_days = len(times) > 0 and np.ptp(times) >= FEWEST_DAYS * DAY_NS
        return cls(
            series=series,
            horizon=horizon,
            lags=params["lags"],
            reach=reach,
            compact_reach=max(reach, min(COMPACT_REACH, window - 1), COMPACT_LAGS),
            clock=params["clock"] and bool(has_days),
            dead_times=dead_times,
        )

    def _basis(self, compact: bool, length: int) -> Floats:
        return basis(COMPACT_LAGS, self.compact_reach, length) if compact else basis(self.lags, self.reach, length)

    def design(self, rows: Rows, asked: Ints, compact: bool = False) -> Design:
        return rows.in_this_step((self._key, compact), asked, lambda: self._design(rows, asked, compact))

    def lesson(self, rows: Rows, train_rows: Ints, compact: bool = False) -> Design:
        design = self.design(rows, train_rows, compact)
        if self.dead_times is None:
            return design
        whole = self.dead_times.fit_to_learn(rows, train_rows)
        return replace(design, baseline=np.where(whole[:, None], design.baseline, np.nan))

    @cached_property
    def _key(self) -> str:
        return self.model_dump_json()

    def _design(self, rows: Rows, asked: Ints, compact: bool) -> Design:
        length = 1 + (self.compact_reach if compact else self.reach)
        window, too_short, quality_flags = self.series.windows(rows, asked, length)
        others = []
        if self.dead_times:
            others = [self.dead_times(rows, asked)]
            quality_flags = either(quality_flags, self.dead_times.quality_flags(rows, asked))
        if self.clock:
            angles = rows.time[asked, None] % DAY_NS * (2 * np.pi / DAY_NS) * HARMONICS
            others += [np.sin(angles), np.cos(angles)]

        def matrix(fewer: bool) -> Floats:
            spans = self._basis(fewer, length) @ window
            return np.hstack([spans.reshape(len(asked), spans.shape[1] * spans.shape[2]), *others])

        last = np.where(too_short, np.nan, window[:, -1, 0])[:, None].repeat(self.horizon, axis=1)
        return Design(matrix(False), last, quality_flags, compact=matrix(True) if compact else None)

    @cached_property
    def _clock_ones(self) -> Ints:
        return np.ones(2 * len(HARMONICS) * self.clock, dtype=int)

    @cached_property
    def _delayed(self) -> Ints:
        """A group for each term at a dead time, after those of the series and the clock."""
        found = self.dead_times
        return len(self.series.names) + 1 + np.arange(len(found.terms) if found else 0)

    def _spans(self, compact: bool) -> int:
        return len(self._basis(compact, self.compact_reach + 1))

    def groups(self, compact: bool = False) -> Ints:
        count = len(self.series.names)
        return np.concatenate(
            [np.tile(np.arange(count), self._spans(compact)), self._delayed, count * self._clock_ones]
        )

    def penalties(self, params: Params) -> Floats:
        by_age = np.r_[params["level_penalty"], np.arange(1, self._spans(False)) ** params["lag_decay"]]
        by_series = np.r_[params.get("own_penalty", 1.0), np.ones(len(self.series.names) - 1)]
        usual, delayed = params["penalty"], np.full(len(self._delayed), DEAD_TIME_PENALTY)
        return np.asarray(np.r_[usual * np.outer(by_age, by_series).ravel(), delayed, usual * self._clock_ones])

    def nearness(self) -> Floats:
        by_age = 1 / np.sqrt(np.maximum(np.arange(self._spans(True)), 1))
        return np.concatenate([by_age.repeat(len(self.series.names)), np.ones(len(self._delayed)), self._clock_ones])


class LagRegression(Regression):
    format = "lag-regression/1"
    features: LagFeatures

    @property
    def columns(self) -> list[str]:
        return self.features.series.columns

    @property
    def reach(self) -> int:
        return 1 + (self.features.compact_reach if self.refiner else self.features.reach)

    @property
    def lookbacks(self) -> list[LaggedInputs]:
        return [self.features.dead_times] if self.features.dead_times else []

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return self.features.series.seen
