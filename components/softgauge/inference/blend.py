"""What a bundle predicts with: a weighted mean of one or more models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softgauge.core.arrays import Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor import Estimate, Lookback, Model
from softgauge.core.sensor.model import either
from softgauge.inference.input_guard import InputGuard


@dataclass(frozen=True)
class Blend:
    models: Sequence[Model]
    weights: Sequence[float] = (1.0,)
    guard: InputGuard | None = None  # the naive rules have none

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for model in self.models for name in model.columns))

    def predict(self, rows: Rows, asked: Ints, also_read: Sequence[Lookback] = ()) -> Estimate:
        estimates = [model.predict(rows, asked) for model in self.models]
        quality_flags = either(*(estimate.quality_flags for estimate in estimates))
        values = np.add.reduce([weight * each.values for weight, each in zip(self.weights, estimates, strict=True)])
        flags = [estimate.flags for estimate in estimates if estimate.flags is not None]
        mean = Estimate(values, quality_flags, np.dot(self.weights, flags) if flags else None)
        return self.guard.checked(mean, rows, asked, self._reach, [*self.lookbacks, *also_read]) if self.guard else mean

    @cached_property
    def lookbacks(self) -> list[Lookback]:
        return [lookback for model in self.models for lookback in model.lookbacks]

    @cached_property
    def _reach(self) -> int:
        return max(model.reach for model in self.models)
