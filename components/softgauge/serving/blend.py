"""What a bundle predicts with: a weighted mean of one or more models, and the correction from late labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from softgauge.arrays import Ints, Mask
from softgauge.rows import Rows
from softgauge.sensor import Estimate, Model
from softgauge.serving.correction import Correction, Memory


@dataclass(frozen=True)
class Blend:
    models: Sequence[Model]
    weights: Sequence[float] = (1.0,)
    correction: Correction | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for model in self.models for name in model.columns))

    def predict(self, rows: Rows, asked: Ints, late_label: str | None = None) -> Estimate:
        """`late_label` names the column whose older values may correct it."""
        if self.correction is None or late_label is None or not len(asked):
            return self.uncorrected(rows, asked)
        truth, times = rows.column(late_label), rows.time
        labelled = np.flatnonzero(np.isfinite(truth) & (times <= times[asked[-1]]))
        errors = truth[labelled] - self.uncorrected(rows, labelled).values[:, 0]
        bias, _ = self.correction.known_bias(times[labelled], errors, times[asked], Memory())
        estimate = self.uncorrected(rows, asked)
        return replace(estimate, values=estimate.values + bias[:, None])

    def uncorrected(self, rows: Rows, asked: Ints) -> Estimate:
        estimates = [model.predict(rows, asked) for model in self.models]
        doubts: dict[str, Mask] = {}
        for reason, holds in (doubt for estimate in estimates for doubt in estimate.doubts.items()):
            doubts[reason] = doubts[reason] | holds if reason in doubts else holds
        values = np.tensordot(self.weights, [estimate.values for estimate in estimates], axes=1)
        flags = [estimate.flags for estimate in estimates if estimate.flags is not None]
        return Estimate(values, doubts, np.dot(self.weights, flags) if flags else None)
