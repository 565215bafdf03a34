"""Cuts the rows before the holdout into what a trial learns from, and what it is scored on."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pydantic import BaseModel, ConfigDict

from softgauge.core.arrays import Floats, Ints, Mask, sample
from softgauge.core.rows import Rows
from softgauge.core.sensor import Labels
from softgauge.tuning.split import Split, unit_starts

FEWEST_TRAIN_ROWS = 500  # no window is shortened below this many rows
MOST_SCORED_CELLS = 12_000  # rows × outputs in one fold
FEWEST_IN_A_FOLD = 20
FEWEST_SCORED_ROWS = 500


class Recency(BaseModel):
    """How much of its history a model learns from."""

    model_config = ConfigDict(frozen=True)

    history_share: float = 1.0
    oldest_weight: float = 1.0  # the newest row weighs 1

    def weights(self, allowed: Mask, labels: Labels) -> Floats:
        labelled = np.flatnonzero(allowed & np.isfinite(labels.values).all(axis=1))
        recent = labelled[-max(int(len(labelled) * self.history_share), FEWEST_TRAIN_ROWS) :]
        if not len(recent):
            return np.zeros(len(allowed))
        oldest, newest = int(recent[0]), int(recent[-1])
        age = np.clip((newest - np.arange(len(allowed))) / max(newest - oldest, 1), 0, None)
        return np.where(allowed & (age <= 1), self.oldest_weight ** np.minimum(age, 1), 0.0)


@dataclass(frozen=True)
class Fold:
    allowed: Mask
    weights: Floats
    validation: Ints


def whole(labels: Labels, split: Split, recency: Recency) -> Fold:
    allowed = labels.known_at < split.holdout_from
    return Fold(allowed, recency.weights(allowed, labels), np.arange(0))


def rolling(rows: Rows, labels: Labels, split: Split, recency: Recency, count: int) -> list[Fold]:
    """The newest rows in `count` stretches, each predicted from the rows before it. Newest first."""
    starts, folds = unit_starts(rows, labels), []
    for block in _blocks(np.flatnonzero(labels.scored & (starts >= split.validation_from)), starts, count):
        allowed = labels.known_at < starts[block].min()
        folds.append(Fold(allowed, recency.weights(allowed, labels), _affordable(block, labels)))
    return folds


def blocked(rows: Rows, labels: Labels, split: Split, recency: Recency, count: int) -> list[Fold]:
    """All the rows that count in `count` stretches, each predicted from the others. Newest first.

    Every state that the plant has been in then has a say, where the newest rows alone would show only one.
    """
    every, starts, folds = whole(labels, split, recency), unit_starts(rows, labels), []
    for block in _blocks(np.flatnonzero(labels.scored & (every.weights > 0)), starts, count):
        apart = (labels.known_at < starts[block].min()) | (starts > labels.known_at[block].max())
        folds.append(Fold(every.allowed & apart, every.weights * apart, _affordable(block, labels)))
    # With few rows and a long horizon, the gaps to both sides of an inner stretch can leave nothing to learn from.
    return [fold for fold in folds if (labels.scored & (fold.weights > 0)).sum() >= FEWEST_IN_A_FOLD] or folds


def _blocks(scored: Ints, starts: Ints, count: int) -> list[Ints]:
    units, unit = np.unique(starts[scored], return_inverse=True)
    edges = np.unique(np.linspace(0, len(units), count + 1).round())
    return [scored[(unit >= first) & (unit < beyond)] for first, beyond in pairwise(edges)][::-1]


def _affordable(block: Ints, labels: Labels) -> Ints:
    return sample(block, max(MOST_SCORED_CELLS // labels.values.shape[1], FEWEST_SCORED_ROWS))
