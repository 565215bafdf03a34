"""A stored ridge, with or without a nonlinear learner that refines it."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from softgauge.candidates.attachments import Network, Trees
from softgauge.core.arrays import Floats, Ints, in_parts
from softgauge.core.rows import Rows
from softgauge.core.sensor import Estimate, Model
from softgauge.core.stored import Numbers, Scale, Stored
from softgauge.features.vectors import Design, Features
from softgauge.models.kernel import similarity

ROWS_AT_ONCE = 4096
SOFT_LIMIT = 3.0  # standard deviations


def softened(scale: Scale, inputs: Floats) -> Floats:
    """Standardised and then bounded, so that one wild input cannot push a learner far outside its training range."""
    standard = scale(inputs)
    return np.asarray(standard / np.sqrt(1 + (standard / SOFT_LIMIT) ** 2))


def refiner_inputs(design: Design, linear: Floats) -> Floats:
    return np.hstack([design.matrix if design.compact is None else design.compact, linear])


class TreeRefiner(Stored):
    learner: Literal["trees"] = "trees"
    trees: tuple[Trees, ...]

    def __call__(self, inputs: Floats) -> Floats:
        return np.column_stack([trees(inputs) for trees in self.trees])


class KernelRefiner(Stored):
    learner: Literal["kernel"] = "kernel"
    scale: Scale
    stretch: Numbers  # each input's scale in the kernel; the centres omit inputs whose scale is 0
    centres: Numbers
    coefficients: Numbers

    @cached_property
    def _norms(self) -> Floats:
        return np.asarray((self.centres**2).sum(axis=1))

    def __call__(self, inputs: Floats) -> Floats:
        points = (softened(self.scale, inputs) * self.stretch)[:, self.stretch > 0]
        return np.asarray(similarity(points, self.centres, self._norms) @ self.coefficients)


class NetworkRefiner(Stored):
    learner: Literal["network"] = "network"
    scale: Scale
    network: Network
    unit: float

    def __call__(self, inputs: Floats) -> Floats:
        return self.network(softened(self.scale, inputs))[0].astype(np.float64) * self.unit


Refiner = TreeRefiner | KernelRefiner | NetworkRefiner


class Regression(Model):
    features: Features  # each kind narrows this
    coefficients: Numbers
    intercept: Numbers
    refiner: Annotated[Refiner, Field(discriminator="learner")] | None = None

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        return Estimate.joined([self._predict(rows, part) for part in in_parts(asked, ROWS_AT_ONCE)])

    def _predict(self, rows: Rows, asked: Ints) -> Estimate:
        design = self.features.design(rows, asked, compact=self.refiner is not None)
        change = design.matrix @ self.coefficients + self.intercept
        if self.refiner is not None and len(asked):
            change = change + self.refiner(refiner_inputs(design, change))
        return Estimate(design.baseline + change, design.quality_flags, design.flags)
