"""A stored network that turns one row's vector into features, and the trees that turn those into an estimate."""

from abc import abstractmethod

import numpy as np

from softgauge.candidates.attachments import Network, Trees
from softgauge.core.arrays import Floats, Ints, Mask, in_parts
from softgauge.core.rows import Rows
from softgauge.core.sensor import Choice, Estimate, Model, Range, Space
from softgauge.core.stored import Stored

SCTCN_SPACE: Space = {
    "width": Choice((64, 32, 16)),  # filters: 64/64/128/128 in the paper
    "kernel": Choice((3, 2)),
    "ratio": Choice((0.5, 0.25, 1.0)),
    "batch": Choice((256, 128)),
    "updates": Range(200, 3000, 500, log=True),
    "learning_rate": Range(5e-4, 1e-2, 3e-3, log=True),
    "tree_rate": Range(0.005, 0.1, 0.01, log=True),
}
ROWS_AT_ONCE = 1024


class Vector(Stored):
    """Any one-hot classes, then readings scaled to 0…1, then signed adjustments scaled to −1…1."""

    @abstractmethod
    def __call__(self, rows: Rows, asked: Ints) -> Floats: ...

    @abstractmethod
    def quality_flags(self, rows: Rows, asked: Ints) -> tuple[Mask, dict[str, Mask]]:
        """Where there is no estimate, and why any is degraded."""

    @property
    @abstractmethod
    def widths(self) -> tuple[int, int, int]:
        """The lengths of the vector's three parts. The last class is the unknown one."""


class NetworkThenTrees(Model):
    vector: Vector  # each kind narrows this
    network: Network
    trees: Trees

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        unanswered, quality_flags = self.vector.quality_flags(rows, asked)
        features, _ = extract(self.network, self.vector, rows, asked)
        return Estimate(np.where(unanswered, np.nan, self.trees(features))[:, None], quality_flags)


def extract(network: Network, vector: Vector, rows: Rows, asked: Ints) -> tuple[Floats, Floats]:
    """The network's features, and its own scaled estimate."""
    features, estimates = zip(*(network(vector(rows, part)) for part in in_parts(asked, ROWS_AT_ONCE)), strict=True)
    return np.concatenate(features), np.concatenate(estimates)
