"""One Optuna study for each candidate, so that its sampler compares like with like. The only home of Optuna."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.storages.journal._file import BaseJournalFileLock
from optuna.trial import TrialState
from pydantic import BaseModel

from softgauge.contest.blending import Finished
from softgauge.contest.fitting import Attempt, Member, typical
from softgauge.contest.watch import Length
from softgauge.sensor import Candidate, Choice, Range, Space

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "fail": TrialState.FAIL}
RANDOM_TRIALS = 5  # before the sampler starts to learn


class TrialRecord(BaseModel):
    candidate: str
    number: int
    state: str  # complete, pruned or fail
    rmse: float | None  # the geometric mean over the folds
    errors: list[float | None]  # in each fold that it got through
    seconds: float
    elapsed: float  # since the search began
    params: dict[str, Any]
    lengths: dict[str, Length]
    curve: dict[int, float]  # best validation RMSE so far, by twelfths of the first fold's fit
    failure: str


class _HeldBySensorLock(BaseJournalFileLock):
    """One run at a time holds a sensor. Optuna's own lock file would outlive a killed run, and stall the next."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def open_journal(folder: Path) -> JournalStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if (journal := folder / "journal.log").exists():  # a killed run may have left half a line
        with journal.open("rb+") as file:
            file.truncate(file.read().rfind(b"\n") + 1)
    return JournalStorage(JournalFileBackend(str(journal), lock_obj=_HeldBySensorLock()))


class Study:
    """`inherited` are the parameters that it does not search. Its residuals are kept in `folder`, for the blend."""

    def __init__(self, candidate: Candidate, inherited: Space, storage: JournalStorage, folder: Path) -> None:
        self.candidate, self._folder = candidate, folder
        self.space = {name: dimension for name, dimension in candidate.space.items() if name not in inherited}
        self._study = optuna.create_study(study_name=candidate.name, storage=storage, load_if_exists=True)
        for orphan in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):  # left by a killed run
            self._study.tell(orphan.number, state=TrialState.FAIL)
        ended = (trial for trial in self._study.get_trials(deepcopy=False) if trial.state.is_finished())
        self.records = [TrialRecord(**trial.user_attrs["record"]) for trial in ended if "record" in trial.user_attrs]
        self._running: dict[int, tuple[optuna.Trial, dict[str, Any]]] = {}

    @property
    def begun(self) -> int:
        return len(self.records) + len(self._running)

    @property
    def best(self) -> TrialRecord | None:
        return min((r for r in self.records if r.rmse is not None), key=lambda r: r.rmse or 0.0, default=None)

    @property
    def error(self) -> float:
        return math.inf if self.best is None or self.best.rmse is None else self.best.rmse

    @property
    def usual_seconds(self) -> float:
        return sum(record.seconds for record in self.records) / max(len(self.records), 1)

    def ask(self, seed: int, inherited: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
        if not any(params == {name: self.candidate.defaults[name] for name in self.space} for params in self._tried()):
            self._study.enqueue_trial({name: dimension.default for name, dimension in self.space.items()})
        # Seeded for each trial: a resumed search would otherwise begin its first trials again.
        number = len(self._study.get_trials(deepcopy=False))
        self._study.sampler = optuna.samplers.TPESampler(
            seed=seed * 1000 % 2**31 + number, n_startup_trials=RANDOM_TRIALS
        )
        trial = self._study.ask({name: _distribution(dimension) for name, dimension in self.space.items()})
        params = self.candidate.defaults | dict(inherited) | trial.params
        self._running[trial.number] = trial, params
        return trial.number, params

    def _tried(self) -> list[dict[str, Any]]:
        every = [*(record.params for record in self.records), *(params for _, params in self._running.values())]
        return [{name: params[name] for name in self.space} for params in every]

    def tell(self, number: int, attempt: Attempt, elapsed: float) -> TrialRecord:
        trial, params = self._running.pop(number)
        complete = attempt.state == "complete"
        record = TrialRecord(
            candidate=self.candidate.name,
            number=number,
            rmse=typical(attempt.errors) if complete else None,
            errors=[error if math.isfinite(error) else None for error in attempt.errors],
            elapsed=elapsed,
            params=params,
            **{name: getattr(attempt, name) for name in ("state", "seconds", "lengths", "curve", "failure")},
        )
        if complete:
            np.savez(self._file(number), np.concatenate(attempt.degraded), *attempt.residuals, *attempt.corrected)
        elif record.errors and math.isfinite(so_far := typical(attempt.errors)):
            trial.report(so_far, len(record.errors))  # the sampler ranks pruned trials by how far they got
        trial.set_user_attr("record", record.model_dump(mode="json"))
        self._study.tell(trial, record.rmse, _STATES[attempt.state])
        self.records.append(record)
        return record

    def finished(self, most: int) -> list[Finished]:
        """The best trials."""
        found = []
        for record in sorted((r for r in self.records if r.rmse is not None), key=lambda r: r.rmse or 0.0)[:most]:
            with np.load(self._file(record.number)) as arrays:
                degraded, *residuals = arrays.values()
            member = Member(candidate=record.candidate, params=record.params, lengths=record.lengths)
            found.append(Finished(member, residuals[: len(record.errors)], residuals[len(record.errors) :], degraded))
        return found

    def _file(self, number: int) -> Path:
        return self._folder / f"{self.candidate.name}-{number}.npz"


def _distribution(dimension: Range | Choice) -> optuna.distributions.BaseDistribution:
    if isinstance(dimension, Choice):
        return optuna.distributions.CategoricalDistribution(dimension.options)
    if isinstance(dimension.default, int):
        return optuna.distributions.IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return optuna.distributions.FloatDistribution(dimension.low, dimension.high, log=dimension.log)
