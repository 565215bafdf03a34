"""Weighs several predictors by their recent errors (exponential weights), over a long and a short memory at once."""

import math
from typing import NamedTuple

import numpy as np

from softgauge.core.arrays import Floats

KEPT = 0.5 ** (1 / np.array([[100.0], [3.0]]))  # of the regrets at each label, from their half-lives
SHARPNESS = np.array([0.2, 0.5])
MOST_REGRET = 3.0  # usual errors: no single label decides
USUAL_RATE = 1 - 0.5 ** (1 / 50)


class Mixture(NamedTuple):
    regrets: Floats  # (memories, members): by how many usual errors each has done worse than the best
    usual_error: float = 0.0
    labels: int = 0

    @classmethod
    def even(cls, members: int) -> Mixture:
        return cls(np.zeros((len(KEPT), members)))

    @property
    def weights(self) -> Floats:
        """In proportion. None is zero, so that one can take over when the others fade."""
        behind = SHARPNESS @ self.regrets
        return np.asarray(np.exp(np.maximum(behind.min() - behind, -20)))

    def learn_one(self, errors: Floats, pending: int) -> Mixture:
        """With many labels `pending`, neighbouring errors say the same, and each counts for less."""
        errors, labels = np.abs(errors), self.labels + 1
        middle = sorted(errors.tolist())[len(errors) // 2]
        usual = self.usual_error + max(USUAL_RATE, 1 / labels) * (middle - self.usual_error)
        regrets = np.minimum((errors - errors.min()) / (usual or 1.0), MOST_REGRET) / math.sqrt(pending)
        return Mixture(KEPT * self.regrets + regrets, usual, labels)
