"""Fits a candidate with given parameters: in a trial, fold by fold, or finally, on all rows before the holdout."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from softgauge.core.arrays import Floats, Mask, rmse_of
from softgauge.core.early_stopping import EarlyStopping, Whole
from softgauge.core.rows import Rows
from softgauge.core.sensor import Candidate, Kind, Labels, Training
from softgauge.core.settings import Settings
from softgauge.data.suite import Limit
from softgauge.errors import Refused
from softgauge.inference.blend import Blend
from softgauge.inference.bundle import Bundle
from softgauge.inference.correction import Correction
from softgauge.inference.input_guard import InputGuard
from softgauge.inference.intervals import quality_reasons
from softgauge.tuning import folds
from softgauge.tuning.early_stopping import Length, Pruned, Repeating, Searching
from softgauge.tuning.folds import Fold, Recency
from softgauge.tuning.learning_rule import fit_learning
from softgauge.tuning.split import Split

SCORING_SHARE = 0.15  # of a trial's time, kept for what follows the fit
LEEWAY = 0.4  # a trial that is this much behind after one fold is dropped; half as much after two


class Member(BaseModel):
    candidate: str
    params: dict[str, Any]
    lengths: dict[str, Length]
    weight: float = 1.0


class Winner(BaseModel):
    """All that it takes to fit the same model again."""

    members: list[Member]  # the heaviest first
    recency: Recency
    seed: int
    correction: Correction | None
    validation_rmse: float
    half_widths: dict[str, list[float]]  # of the 90 % interval, by status

    @property
    def candidate(self) -> str:
        return "+".join(dict.fromkeys(member.candidate for member in self.members))


@dataclass(frozen=True)
class Plan:
    """What all trials of one search share."""

    recency: Recency
    seed: int
    folds: int
    rolling: bool = False


@dataclass(frozen=True)
class Bounds:
    """When a trial gives up."""

    seconds: float = math.inf  # iterative fits are shortened to these, over all folds
    deadline: float = math.inf  # as `time.time()`, which other processes can read too
    must_finish: bool = False  # past the deadline too, since the search has no model yet
    bars: Sequence[float] = ()  # a rival's error in each fold


@dataclass
class Attempt:
    state: str = "complete"  # or pruned, or fail
    failure: str = ""
    errors: list[float] = field(default_factory=list)  # RMSE in each fold that it got through
    residuals: list[Floats] = field(default_factory=list)  # truth less prediction, before any correction
    corrected: list[Floats] = field(default_factory=list)
    degraded: list[Mask] = field(default_factory=list)
    lengths: dict[str, Length] = field(default_factory=dict)
    curve: dict[int, float] = field(default_factory=dict)
    seconds: float = 0.0


def typical(errors: Sequence[float] | Floats) -> float:
    """The geometric mean: a fold with one wild excursion counts no more than a calm one."""
    known = np.asarray(errors)[np.isfinite(errors)]
    return float(np.exp(np.log(np.maximum(known, 1e-300)).mean())) if len(known) else math.nan


@dataclass(frozen=True)
class TrainingData:
    """The rows before the holdout."""

    kind: Kind[Settings]
    rows: Rows
    labels: Labels
    split: Split

    @classmethod
    def of(cls, kind: Kind[Settings], rows: Rows, labels: Labels, split: Split) -> TrainingData:
        return cls(kind, *split.before_holdout(rows, labels), split)

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        return {candidate.name: candidate for candidate in self.kind.candidates()}

    def folds(self, plan: Plan) -> list[Fold]:
        cut = folds.rolling if plan.rolling else folds.blocked
        return self.rows.derived(plan, lambda: cut(self.rows, self.labels, self.split, plan.recency, plan.folds))

    def training(
        self, fold: Fold, seed: int, stopping: Callable[[str], EarlyStopping] = lambda stage: Whole()
    ) -> Training:
        return Training(self.rows, self.labels, fold.allowed, fold.weights, fold.validation, seed, stopping)

    def try_out(self, name: str, params: dict[str, Any], plan: Plan, bounds: Bounds) -> Attempt:
        began, attempt = time.monotonic(), Attempt()
        try:
            self._fit_each_fold(attempt, self.candidates[name], params, plan, bounds)
        except Pruned:
            attempt.state = "pruned"
        except Refused as refusal:  # these rows do not suit it; any other error is a fault, and ends the run
            attempt.state, attempt.failure = "fail", str(refusal)
        attempt.seconds = time.monotonic() - began
        return attempt

    def _fit_each_fold(
        self, attempt: Attempt, candidate: Candidate, params: dict[str, Any], plan: Plan, bounds: Bounds
    ) -> None:
        """The first fold settles how long each stage runs, and the others repeat that."""
        every, stoppings = self.folds(plan), dict[str, Searching]()
        share = (1 - SCORING_SHARE) / len(every)
        first_fold = bounds.seconds * share, time.time() + (bounds.deadline - time.time()) * share

        def searching(stage: str) -> EarlyStopping:
            # Trees on a network's features take a moment, and are worthless if cut short.
            seconds, deadline = (math.inf, math.inf) if stoppings else first_fold
            stoppings[stage] = Searching(seconds, deadline, [*bounds.bars, math.inf][0], attempt.curve)
            return stoppings[stage]

        for done, fold in enumerate(every):
            behind = typical(np.divide(attempt.errors, np.maximum(bounds.bars[:done], 1e-300))) if bounds.bars else 0
            if (time.time() > bounds.deadline and not bounds.must_finish) or (done and behind > 1 + LEEWAY / done):
                raise Pruned
            if done:
                model = candidate.fit(self._repeating(fold, plan.seed, attempt.lengths), params)
            else:
                model = candidate.fit(self.training(fold, plan.seed, searching), params)
                attempt.lengths = {stage: stopping.length for stage, stopping in stoppings.items()}
            estimate = model.predict(self.rows, fold.validation)
            attempt.residuals.append(self.labels.values[fold.validation] - estimate.values)
            attempt.degraded.append(quality_reasons(estimate, self.rows, fold.validation) != "")
            attempt.corrected += self.corrected([fold], attempt.residuals[-1:])[1]
            attempt.errors.append(rmse_of(attempt.corrected[-1]))
        answered = np.isfinite(np.concatenate(attempt.residuals)).all(axis=1)
        if answered.mean() < 0.5:
            raise Refused(f"{candidate.name} answered only {answered.sum()} of {answered.size} validation rows.")

    def corrected(self, scored: Sequence[Fold], residuals: Sequence[Floats]) -> tuple[Correction | None, list[Floats]]:
        """The correction from late labels that suits these residuals, and what it leaves of them."""
        if (delay := self.kind.label_delay_s) is None:
            return None, [*residuals]
        stretches = [
            (self.rows.time[fold.validation], left[:, 0]) for fold, left in zip(scored, residuals, strict=True)
        ]
        correction, left = Correction.fit(delay, self._label_interval_s, stretches)
        return correction, [*residuals] if self.kind.learning.mode == "off" else [errors[:, None] for errors in left]

    @cached_property
    def _label_interval_s(self) -> float:
        return float(np.median(np.diff(self.rows.time[self.labels.scored]))) / 1e9

    def refit(self, winner: Winner) -> Blend:
        fold = folds.whole(self.labels, self.split, winner.recency)
        models = [
            self.candidates[member.candidate].fit(self._repeating(fold, winner.seed, member.lengths), member.params)
            for member in winner.members
        ]
        return Blend(models, [member.weight for member in winner.members])

    def naive(self) -> Blend:
        return Blend([self.kind.naive(self.training(folds.whole(self.labels, self.split, Recency()), seed=0))])

    def bundles(self, sensor: str, limits: list[Limit], winner: Winner) -> tuple[Bundle, Bundle]:
        """The winner refitted, and the naive rule. Where labels come late, that is corrected too."""
        following = None
        if (delay := self.kind.label_delay_s) is not None:
            spread = float(np.nanstd(self.labels.values))
            following = Correction.of(delay, self._label_interval_s, spread, self.kind.naive_half_lives)
        return self.challenger(sensor, limits, winner), Bundle(sensor, self.kind, limits, self.naive(), None, following)

    def challenger(self, sensor: str, limits: list[Limit], winner: Winner) -> Bundle:
        bundle = Bundle(sensor, self.kind, limits, self.refit(winner), winner.half_widths, winner.correction)
        everything = self.training(folds.whole(self.labels, self.split, Recency()), winner.seed)
        if winner.correction:
            learning, half_widths = fit_learning(self.kind, everything, winner.correction, winner.half_widths)
            bundle = replace(bundle, learning=learning, half_widths=half_widths)
        guard = InputGuard.fit(self.kind, bundle.columns, bundle.model.columns, self.rows, everything.allowed)
        return replace(bundle, model=replace(bundle.model, guard=guard))

    def _repeating(self, fold: Fold, seed: int, lengths: dict[str, Length]) -> Training:
        return self.training(
            Fold(fold.allowed, fold.weights, np.arange(0)), seed, lambda stage: Repeating(lengths[stage])
        )
