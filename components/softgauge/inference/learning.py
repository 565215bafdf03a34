"""A model's rule for learning in service, with its limits, as a bundle holds it. `learner` carries it out."""

from functools import cached_property
from itertools import accumulate, pairwise, starmap

import numpy as np
from pydantic import Field

from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.stored import Array, Numbers, Scale, Stored
from softgauge.features.lagged_inputs import LaggedInputs
from softgauge.models.gaussian_process import Kernel
from softgauge.models.kalman import KalmanFilter

CORRECTION = "correction"  # the answers' column
AT_LIMIT = "learning has reached its limit"


class Filter(Stored):
    """A Kalman filter on its own inputs."""

    inputs: LaggedInputs
    target: Scale
    log_floor: float | None  # it learns the label's logarithm, taken to be at least this
    sizes: dict[str, float]
    memories: dict[str, float]
    length: float
    relevance: Numbers
    centres: Numbers

    @cached_property
    def kalman(self) -> KalmanFilter:
        return KalmanFilter(Kernel(self.sizes, self.memories, self.length, self.relevance), self.centres)

    def standard(self, labels: Floats) -> Floats:
        return self.target(labels if self.log_floor is None else np.log(np.maximum(labels, self.log_floor)))

    def in_plant_units(self, standard: Floats) -> Floats:
        values = self.target.undo(standard)
        return values if self.log_floor is None else np.exp(np.minimum(values, 700))


class Start(Stored):
    """What the training labels taught."""

    time: int  # of the last of them, in nanoseconds
    means: list[Numbers] = Field(default_factory=list)  # of each filter's state
    explained: list[Array] = Field(default_factory=list)
    scales: list[float] = Field(default_factory=list)
    running_means: Numbers = np.zeros(0)
    regrets: Numbers
    usual_error: float = 0.0
    labels: int = 0


class Learning(Stored):
    limit: float  # the most that learning may move an estimate
    interval_s: float  # the usual one between labels
    outlier: float | None = None  # a lone label this far from its estimate is ignored
    # By how much an interval widens with the age of the newest label, in usual intervals.
    ages: Numbers
    widenings: Numbers
    filters: list[Filter] = Field(default_factory=list)
    essential: LaggedInputs | None = None  # an estimate that lacks one of these is degraded
    half_lives: list[float] = Field(
        default_factory=list
    )  # of the labels' running means, in labels. 0 is the last label
    start: Start

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.filters for name in each.inputs.names))

    @cached_property
    def lookbacks(self) -> list[LaggedInputs]:
        return [each.inputs for each in self.filters]

    def features(self, rows: Rows, asked: Ints) -> Floats:
        """Every filter's inputs, side by side."""
        return np.hstack([np.zeros((len(asked), 0)), *(each.inputs(rows, asked) for each in self.filters)])

    def bases(self, features: Floats) -> list[Floats]:
        return [each.kalman.basis(features[:, own]) for each, own in zip(self.filters, self._slices, strict=True)]

    @cached_property
    def _slices(self) -> list[slice]:
        ends = accumulate((len(each.inputs.terms) for each in self.filters), initial=0)
        return list(starmap(slice, pairwise(ends)))
