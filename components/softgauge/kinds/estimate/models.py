"""The models that only `estimate` has."""

from typing import Self

import numpy as np

from softgauge.candidates.point_network import NetworkThenTrees, Vector
from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.core.rows import Rows
from softgauge.core.sensor import Training
from softgauge.core.stored import Scale
from softgauge.features.series import Series


class RowVector(Vector):
    """Each input's level, and its last step as the adjustment."""

    series: Series
    levels: Scale
    steps: Scale

    @classmethod
    def of(cls, series: Series, training: Training) -> Self:
        window, too_short, _ = series.windows(training.rows, training.train_rows, 2)
        before, now = window[~too_short, 0, 1:], window[~too_short, 1, 1:]
        return cls(series=series, levels=Scale.min_max(now), steps=Scale.max_abs(now - before))

    def __call__(self, rows: Rows, asked: Ints) -> Floats:
        window = self.series.windows(rows, asked, 2)[0][:, :, 1:]
        return np.hstack([self.levels(window[:, 1]), self.steps(window[:, 1] - window[:, 0])])

    def quality_flags(self, rows: Rows, asked: Ints) -> tuple[Mask, dict[str, Mask]]:
        return self.series.windows(rows, asked, 2)[1:]

    @property
    def widths(self) -> tuple[int, int, int]:
        return 0, len(self.series.columns), len(self.series.columns)


class RowNetwork(NetworkThenTrees):
    format = "row-network-then-trees/1"
    vector: RowVector

    @property
    def columns(self) -> list[str]:
        return self.vector.series.columns

    @property
    def reach(self) -> int:
        return 2

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return self.vector.series.seen
