"""Fits one candidate with given parameters: in a trial, or finally, on training and validation rows together."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from softgauge.arrays import Floats, Mask
from softgauge.contest.split import Split
from softgauge.contest.watch import Length, Repeating, Searching
from softgauge.errors import Refused
from softgauge.models.watch import Watch
from softgauge.rows import Rows
from softgauge.sensor import Candidate, Choice, Labels, Model, Params, Range, Training
from softgauge.serving.intervals import half_widths

# Searched for every candidate, since how fast a plant forgets is the plant's own.
RECENCY: dict[str, Range | Choice] = {
    "history_share": Choice((1.0, 0.5, 0.25)),
    "oldest_weight": Range(0.02, 1.0, 1.0, log=True),  # the newest row weighs 1
}
SCORING_SHARE = 0.1  # of a trial's time, kept for what follows the fit
FORGETTING_ROWS = 150  # halving 1,500 rows must gain 10 % on validation
FEWEST_TAUGHT = 500  # no window is shortened below this many rows


class Winner(BaseModel):
    """All that it takes to fit the same model again."""

    candidate: str
    params: dict[str, Any]
    lengths: dict[str, Length]
    seed: int
    validation_rmse: float
    score: float  # the same, with the price of forgetting: what the search minimises
    half_widths: dict[str, list[float]]  # of the 90 % interval, by status


@dataclass(frozen=True)
class Material:
    """The rows before the holdout."""

    rows: Rows
    labels: Labels
    split: Split

    @classmethod
    def of(cls, rows: Rows, labels: Labels, split: Split) -> Material:
        return cls(*split.before_holdout(rows, labels), split)

    def training(self, params: Params, seed: int, watch: Callable[[str], Watch], final: bool) -> Training:
        weights = _weights(self.split.training(self.labels, final), self.labels, params)
        validation = np.arange(0) if final else self.split.validation(self.rows, self.labels)
        return Training(self.rows, self.labels, weights, validation, seed, watch)

    def try_out(
        self, candidate: Candidate, params: Params, seed: int, seconds: float, report: Callable[[float, float], None]
    ) -> Winner:
        """Fit on the training rows and score on the validation rows. `report` hears how the fit goes."""
        deadline = time.monotonic() + seconds * (1 - SCORING_SHARE)
        watches: dict[str, Searching] = {}

        def watch(stage: str) -> Searching:
            # One stage speaks for the trial: the first whose error is in the target's unit.
            speaks = stage != "classifier" and watches.keys() <= {"classifier"}
            # Trees on a network's features take a moment, and are worthless if cut short.
            limit = math.inf if "network" in watches else deadline
            watches[stage] = Searching(limit, report if speaks else lambda progress, error: None)
            return watches[stage]

        training = self.training(params, seed, watch, final=False)
        estimate = candidate.fit(training, params).predict(self.rows, training.validation)
        truth = self.labels.values[training.validation]
        answered = np.isfinite(estimate.values).all(axis=1)
        if not answered.any() or answered.mean() < 0.5:
            raise Refused(f"{candidate.name} answered only {answered.sum()} of {len(truth)} validation rows.")
        rmse = float(np.sqrt(np.mean((estimate.values - truth)[answered] ** 2)))
        return Winner(
            candidate=candidate.name,
            params=dict(params),
            lengths={stage: watched.length for stage, watched in watches.items()},
            seed=seed,
            validation_rmse=rmse,
            score=rmse * (1 + self._price_of_forgetting(training)),
            half_widths=half_widths(estimate, truth, self.rows, training.validation),
        )

    def _price_of_forgetting(self, training: Training) -> float:
        """Validation rows follow the newest training rows, and so flatter a model that has dropped the older ones.

        What it lost shows only when the plant next leaves its present state. As an estimate's variance does,
        the price grows with the inverse of the rows that still count, so with a long history it is small.
        """
        weights = training.weights[training.taught]
        available = int(
            (self.split.training(self.labels, final=False) & np.isfinite(self.labels.values).all(axis=1)).sum()
        )
        return FORGETTING_ROWS * float((weights**2).sum() / weights.sum() ** 2 - 1 / available)

    def final(self, winner: Winner, recency: bool = True) -> Training:
        params = winner.params if recency else {}
        return self.training(params, winner.seed, lambda stage: Repeating(winner.lengths[stage]), final=True)

    def refit(self, candidate: Candidate, winner: Winner) -> Model:
        return candidate.fit(self.final(winner), winner.params)


def _weights(allowed: Mask, labels: Labels, params: Params) -> Floats:
    labelled = np.flatnonzero(allowed & np.isfinite(labels.values).all(axis=1))
    recent = labelled[-max(int(len(labelled) * params.get("history_share", 1.0)), FEWEST_TAUGHT) :]
    if not len(recent):
        return np.zeros(len(allowed))
    age = np.clip((recent[-1] - np.arange(len(allowed))) / max(recent[-1] - recent[0], 1), 0, None)
    return np.where(allowed & (age <= 1), params.get("oldest_weight", 1.0) ** np.minimum(age, 1), 0.0)
