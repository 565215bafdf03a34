"""The Gaussian process of `gaussian_process` as a Kalman filter, which learns from each label at a constant cost.

The state holds a weight for each of: the bias, the level, the constant, the trend's two lags, each input's lasting
and drifting gain, and radial features that stand for the Matérn term (Nyström's approximation). Each weight decays
towards zero at its own rate, while its uncertainty returns to the prior's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softgauge.core.arrays import Floats
from softgauge.models.gaussian_process import JITTER, Kernel, matern

MOST_CENTRES = 128
LASTING = 1e5  # usual intervals: the memory of what should not drift, so that even that can be learnt anew
STEP_DEVIATIONS = 3.0  # an innovation beyond this is taken partly as a step, so that it bends no gain
STEP_SHARES = {0: 0.28, 2: 0.07}  # of the excess variance, for the bias and the constant: the next labels tell which
SCALE_RATE = 0.02


class Belief(NamedTuple):
    mean: Floats
    explained: Floats  # the prior's covariance less the present one
    scale: float = 1.0  # the innovations' recent variance, over that which the kernel expects


@dataclass(frozen=True)
class KalmanFilter:
    """Every `age` is the time since the last label that was learnt, in usual intervals."""

    kernel: Kernel
    centres: Floats

    @classmethod
    def of(cls, kernel: Kernel, inputs: Floats) -> KalmanFilter:
        """Centres are drawn where the earlier ones leave most unexplained (a randomly pivoted Cholesky factor)."""
        points, random = _points(kernel, inputs), np.random.default_rng(0)
        left, factor, chosen = np.ones(len(points)), np.zeros((MOST_CENTRES, len(points))), list[int]()
        while len(chosen) < MOST_CENTRES and left.mean() > 1e-4:
            chosen.append(pivot := random.choice(len(points), p=left / left.sum()))
            column = matern(np.linalg.norm(points - points[pivot], axis=1)) - factor[:, pivot] @ factor
            factor[len(chosen) - 1] = column / np.sqrt(column[pivot])
            left = np.maximum(left - factor[len(chosen) - 1] ** 2, 0)
        return cls(kernel=kernel, centres=points[chosen])

    @property
    def start(self) -> Belief:
        return Belief(np.zeros(len(self._prior)), np.zeros(self._prior.shape))

    def basis(self, inputs: Floats) -> Floats:
        """(rows, state): what each weight is multiplied by."""
        scaled = inputs * self.kernel.relevance
        radial = self._similarity(scaled * (_ROOT_3 / self.kernel.length)) @ self._whitening
        return np.concatenate([_FIXED.repeat(len(inputs), axis=0), scaled, scaled, radial], axis=1)

    def predict(self, mean: Floats, basis: Floats, age: Floats) -> Floats:
        return np.asarray((basis * self._decay(age[:, None])) @ mean)

    def learn_one(self, belief: Belief, basis: Floats, age: float, label: float) -> Belief:
        decay = self._decay(age)
        mean, explained = belief.mean * decay, belief.explained * decay
        explained *= decay[:, None]
        radial, sizes = basis[-len(self.centres) :], self.kernel.sizes
        noise = sizes["noise"] ** 2 + JITTER + sizes["curvature"] ** 2 * max(1 - radial @ radial, 0)
        gain = self._prior @ basis - explained @ basis
        variance, innovation = max(basis @ gain, 0) + noise, label - basis @ mean
        surprise = innovation**2 / (variance * belief.scale)
        if surprise > STEP_DEVIATIONS**2:
            excess = variance * (surprise / STEP_DEVIATIONS**2 - 1)
            for place, share in STEP_SHARES.items():
                explained[place, place] -= share * excess
                gain[place] += share * excess
                variance += share * excess
        explained += gain[:, None] * (gain / variance)
        scale = belief.scale * (1 + SCALE_RATE * (min(surprise, STEP_DEVIATIONS**2) - 1))
        return Belief(mean + gain * (innovation / variance), explained, max(scale, JITTER))

    def variance(self, belief: Belief, basis: Floats, age: float) -> float:
        """Of a label about its prediction, as a mean over these rows."""
        decayed = basis * self._decay(age)
        own = ((basis @ self._prior) * basis).sum(axis=1) - ((decayed @ belief.explained) * decayed).sum(axis=1)
        return max(float(own.mean()), 0) + self.kernel.sizes["noise"] ** 2 + JITTER

    def _decay(self, age: Floats | float) -> Floats:
        return np.asarray(np.exp(np.maximum(self._rates * age, -40)))  # numbers close to underflow are slow

    def _similarity(self, points: Floats) -> Floats:
        squared = (points * points).sum(axis=1, keepdims=True) + self._centre_norms - 2 * points @ self.centres.T
        return matern(np.sqrt(np.maximum(squared, 0)))

    @cached_property
    def _centre_norms(self) -> Floats:
        return np.asarray((self.centres**2).sum(axis=1))

    @cached_property
    def _whitening(self) -> Floats:
        return np.linalg.inv(np.linalg.cholesky(self._similarity(self.centres) + JITTER * np.eye(len(self.centres)))).T

    def _each_weight(self, fixed: list[float], gains: float, drift: float, curvature: float) -> Floats:
        inputs = len(self.kernel.relevance)
        return np.r_[fixed, np.repeat([gains, drift, curvature], [inputs, inputs, len(self.centres)])]

    @cached_property
    def _rates(self) -> Floats:
        tau = self.kernel.memories
        fixed = [tau["bias"], tau["level"], LASTING, tau["trend"], tau["trend"] / 2]
        return -1 / self._each_weight(fixed, LASTING, tau["drift"], tau["curvature"])

    @cached_property
    def _prior(self) -> Floats:
        size = self.kernel.sizes
        fixed = [size["bias"], size["level"], 1.0, 0.0, 0.0]
        prior = np.diag(self._each_weight(fixed, size["gains"], size["drift"], size["curvature"]) ** 2)
        prior[3:5, 3:5] = size["trend"] ** 2 * np.array([[6, 4], [4, 3]])  # one noise drives both lags
        return prior


_FIXED, _ROOT_3 = np.array([[1.0, 1.0, 1.0, 1.0, -1.0]]), 3**0.5


def _points(kernel: Kernel, inputs: Floats) -> Floats:
    return np.asarray(inputs * kernel.relevance * (_ROOT_3 / kernel.length))
