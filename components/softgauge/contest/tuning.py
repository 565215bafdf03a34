"""Searches a kind's candidates on validation rows. The only home of Optuna.

Each candidate has a study of its own, so that its sampler and pruner compare like with like.
The next trial goes to whichever has had the least for how well it does.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.storages.journal._file import BaseJournalFileLock
from optuna.trial import FrozenTrial, TrialState
from pydantic import BaseModel

from softgauge.contest.fitting import RECENCY, Material, Winner
from softgauge.contest.watch import CHECKS
from softgauge.errors import Refused
from softgauge.sensor import Candidate, Choice, Range

MOST_TRIALS = 40  # for one candidate under a time budget: more would fit the validation rows' noise
PREFERENCE = 6  # a candidate with 10 % more error gets 1.1 ** -6, about half, of the leader's effort
HOPELESS = 2.0  # times the leader's error, half-way through a fit


@dataclass(frozen=True)
class Effort:
    """Either bound may be infinite, not both."""

    seconds: float
    trials: float


class TrialRecord(BaseModel):
    candidate: str
    number: int
    state: str  # complete, pruned or fail
    rmse: float | None
    seconds: float
    params: dict[str, Any]
    curve: dict[int, float]  # best validation RMSE so far, by twelfths of the fit

    @classmethod
    def of(cls, candidate: str, trial: FrozenTrial) -> TrialRecord:
        return cls(
            candidate=candidate,
            number=trial.number,
            state=trial.state.name.lower(),
            rmse=trial.user_attrs.get("winner", {}).get("validation_rmse"),
            seconds=trial.user_attrs.get("seconds", 0.0),
            params=trial.params,
            curve=trial.intermediate_values,
        )


class _HeldBySensorLock(BaseJournalFileLock):
    """One run at a time holds a sensor. Optuna's own lock file would outlive a killed run, and stall the next."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class _Entrant:
    """A candidate and its study."""

    def __init__(self, candidate: Candidate, storage: JournalStorage) -> None:
        self.candidate = candidate
        self.space = {**candidate.space, **RECENCY}
        pruner = optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=CHECKS // 3)
        self.study = optuna.create_study(study_name=candidate.name, storage=storage, pruner=pruner, load_if_exists=True)
        for orphan in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):  # left by a killed run
            self.study.tell(orphan.number, state=TrialState.FAIL)

    @property
    def trials(self) -> list[FrozenTrial]:
        """Those that ran to an end. One that was killed is run again."""
        return [trial for trial in self.study.get_trials(deepcopy=False) if "seconds" in trial.user_attrs]

    @property
    def seconds(self) -> float:
        return sum(float(trial.user_attrs["seconds"]) for trial in self.trials)

    @property
    def error(self) -> float:
        return min((trial.value for trial in self.trials if trial.value is not None), default=math.inf)

    def ask(self, seed: int) -> optuna.Trial:
        done = len(self.trials)
        if not done:
            self.study.enqueue_trial({name: dimension.default for name, dimension in self.space.items()})
        # Seeded for each trial: a resumed search would otherwise begin its first trials again.
        self.study.sampler = optuna.samplers.TPESampler(seed=seed + done, n_startup_trials=6)
        return self.study.ask({name: _distribution(dimension) for name, dimension in self.space.items()})


def tune(
    candidates: Sequence[Candidate],
    material: Material,
    effort: Effort,
    seed: int,
    journal: Path,
    on_trial: Callable[[TrialRecord], None] = lambda record: None,
) -> tuple[Winner, list[TrialRecord]]:
    """Run or resume the search kept in `journal`, which must be named for these rows, candidates and seed."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = _open(journal)
    entrants = [_Entrant(candidate, storage) for candidate in candidates]
    deadline = time.monotonic() + effort.seconds - sum(entrant.seconds for entrant in entrants)

    while entrant := _next(entrants, effort, deadline - time.monotonic()):
        untried = sum(not other.trials for other in entrants)
        # A first trial shares what is left with the untried; a lone candidate's gets all of it.
        allowance = (deadline - time.monotonic()) / max(untried, 1)
        if len(entrants) > 1:
            allowance = min(allowance, effort.seconds / 2)
        leader = min(other.error for other in entrants)
        on_trial(_run_trial(entrant, material, seed, allowance, leader))

    finished = [(entrant, trial) for entrant in entrants for trial in entrant.trials]
    complete = [trial for _, trial in finished if trial.state == TrialState.COMPLETE]
    if not complete:
        causes = {trial.user_attrs["failure"] for _, trial in finished if "failure" in trial.user_attrs}
        journal.unlink()  # so that the next run tries again
        raise Refused("No trial gave a model. " + " ".join(sorted(causes)))
    winner = min((Winner.model_validate(trial.user_attrs["winner"]) for trial in complete), key=lambda w: w.score)
    finished.sort(key=lambda pair: pair[1].datetime_complete or 0)
    return winner, [TrialRecord.of(entrant.candidate.name, trial) for entrant, trial in finished]


def _next(entrants: list[_Entrant], effort: Effort, left: float) -> _Entrant | None:
    done = sum(len(entrant.trials) for entrant in entrants)
    if done >= effort.trials or (left <= 0 and done):
        return None
    if untried := [entrant for entrant in entrants if not entrant.trials]:
        return untried[0]
    leader = max(min(entrant.error for entrant in entrants), 1e-300)
    by_count = math.isfinite(effort.trials)  # then the clock has no say, and a seed repeats

    def claim(entrant: _Entrant) -> float:
        had = len(entrant.trials) if by_count else entrant.seconds
        return math.log(had) + PREFERENCE * math.log(max(entrant.error, leader) / leader)

    def may_run(entrant: _Entrant) -> bool:
        affordable = entrant.seconds / len(entrant.trials) <= left
        return affordable and (by_count or (len(entrant.trials) < MOST_TRIALS and entrant.error <= HOPELESS * leader))

    return min(filter(may_run, (e for e in entrants if math.isfinite(e.error))), key=claim, default=None)


def _run_trial(entrant: _Entrant, material: Material, seed: int, allowance: float, leader: float) -> TrialRecord:
    began = time.monotonic()
    trial = entrant.ask(seed)
    error, state = None, TrialState.COMPLETE
    try:
        winner = material.try_out(entrant.candidate, trial.params, seed, allowance, _pruner(trial, leader))
        trial.set_user_attr("winner", winner.model_dump(mode="json"))
        error = winner.score
    except optuna.TrialPruned:
        state = TrialState.PRUNED
    except Refused as refusal:  # these rows do not suit these parameters; any other error is a fault, and ends the run
        trial.set_user_attr("failure", str(refusal))
        state = TrialState.FAIL
    trial.set_user_attr("seconds", time.monotonic() - began)
    return TrialRecord.of(entrant.candidate.name, entrant.study.tell(trial, error, state))


def _pruner(trial: optuna.Trial, leader: float) -> Callable[[float, float], None]:
    reported: set[int] = set()

    def report(progress: float, error: float) -> None:
        if (step := int(progress * CHECKS)) not in reported:
            reported.add(step)
            trial.report(error, step)
        if trial.should_prune() or (progress >= 0.5 and error > HOPELESS * leader):
            raise optuna.TrialPruned

    return report


def _distribution(dimension: Range | Choice) -> optuna.distributions.BaseDistribution:
    if isinstance(dimension, Choice):
        return optuna.distributions.CategoricalDistribution(dimension.options)
    if isinstance(dimension.default, int):
        return optuna.distributions.IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return optuna.distributions.FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def _open(journal: Path) -> JournalStorage:
    if journal.exists():  # a killed run may have left half a line, which Optuna cannot append to
        with journal.open("rb+") as file:
            file.truncate(file.read().rfind(b"\n") + 1)
    return JournalStorage(JournalFileBackend(str(journal), lock_obj=_HeldBySensorLock()))
