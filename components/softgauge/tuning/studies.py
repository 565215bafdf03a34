"""One Optuna study for each candidate, so that its sampler compares like with like. The only home of Optuna."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState
from pydantic import BaseModel

from softgauge.core.host import quietly, restoring
from softgauge.core.sensor import Candidate, Choice, Range, Space
from softgauge.errors import Fault
from softgauge.storage.blob_store import Blob, BlobStore, FolderBlobStore
from softgauge.storage.workspace import WorkspaceStorage
from softgauge.tuning.blending import Finished
from softgauge.tuning.early_stopping import Length
from softgauge.tuning.fitting import Attempt, Member, typical

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "fail": TrialState.FAIL}
RANDOM_TRIALS = 5  # before the sampler starts to learn
BLENDED_TRIALS = 12  # of each candidate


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


class _HeldBySensorLock:
    """One run at a time holds a sensor. Optuna's own lock file would outlive a killed run, and stall the next."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


@dataclass(frozen=True)
class StudyStorage:
    """One search's record: its studies in Optuna's storage, and what Optuna has no place for as blobs."""

    storage: BaseStorage
    blobs: BlobStore
    name: str  # its folder in the blob store, and the start of its studies' names

    @classmethod
    def in_folder(cls, root: Path, name: str = "search") -> StudyStorage:
        (journal := root / name / "journal.log").parent.mkdir(parents=True, exist_ok=True)
        if journal.exists():  # a killed run may have left half a line
            with journal.open("rb+") as file:
                file.truncate(file.read().rfind(b"\n") + 1)
        backend = JournalFileBackend(str(journal), lock_obj=_HeldBySensorLock())  # type: ignore[arg-type]
        return cls(JournalStorage(backend), FolderBlobStore(root), name)

    @classmethod
    def of(cls, workspace: WorkspaceStorage, name: str) -> StudyStorage:
        if workspace.database is None:
            return cls.in_folder(workspace.state(), name)
        with workspace.lock("optuna"):  # two machines must not both create the tables
            return cls(_database_storage(workspace.database.sqlalchemy_url("optuna")), workspace.blobs, name)

    @classmethod
    def forget_in(cls, workspace: WorkspaceStorage, name: str) -> None:
        """Without reading its journal, which may be long."""
        (cls.of(workspace, name) if workspace.database else cls(InMemoryStorage(), workspace.blobs, name)).forget()

    def get(self, file: str) -> bytes | None:
        return self.blobs.get(f"{self.name}/{file}")

    def put(self, file: str, content: bytes) -> None:
        self.blobs.put(f"{self.name}/{file}", content)

    def forget(self) -> None:
        """The studies first: a study's finished trials must have their files."""
        if isinstance(self.storage, RDBStorage):
            for study in optuna.get_all_study_names(self.storage):
                if study.startswith(f"{self.name}/"):
                    optuna.delete_study(study_name=study, storage=self.storage)
        self.blobs.remove(f"{self.name}/journal.log")
        self.blobs.remove(self.name)


def searches(workspace: WorkspaceStorage, sensor: str = "") -> dict[str, list[Blob]]:
    """What each kept search has in the blob store, by its name: trials/SENSOR/DIGEST."""
    found = defaultdict(list)
    for stocked in workspace.blobs.below(f"trials/{sensor}".rstrip("/")):
        found[stocked.name.rpartition("/")[0]].append(stocked)
    return found


def check_database(workspace: WorkspaceStorage) -> None:
    if workspace.database:
        with workspace.lock("optuna"):
            _open_database(workspace.database.sqlalchemy_url("optuna")).engine.dispose()


def _open_database(url: str) -> RDBStorage:
    # Optuna adds missing tables before it looks at the schema, and those would then stop the upgrade.
    exists = sqlalchemy.inspect(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)).has_table("version_info")
    try:
        with restoring("alembic"):
            return RDBStorage(url, engine_kwargs={"pool_size": 1, "pool_pre_ping": True}, skip_table_creation=exists)
    except RuntimeError as error:
        raise Fault(
            f"Optuna's tables in the cluster's database have another schema than Optuna {optuna.__version__} needs.",
            f"If they are older, back the database up and run `optuna storage upgrade --storage '{url}'`. "
            "If newer, upgrade Optuna.",
        ) from error


_database_storage = cache(_open_database)


class Study:
    """`inherited` are the parameters that it does not search. The best trials' residuals are kept, for the blend."""

    @quietly("optuna")
    def __init__(self, candidate: Candidate, inherited: Space, study_storage: StudyStorage) -> None:
        self.candidate, self._study_storage = candidate, study_storage
        self.space = {name: dimension for name, dimension in candidate.space.items() if name not in inherited}
        name = f"{study_storage.name}/{candidate.name}"
        self._study = optuna.create_study(study_name=name, storage=study_storage.storage, load_if_exists=True)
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
        return next(iter(self._ranked()), None)

    @property
    def error(self) -> float:
        return math.inf if self.best is None or self.best.rmse is None else self.best.rmse

    @property
    def usual_seconds(self) -> float:
        return sum(record.seconds for record in self.records) / max(len(self.records), 1)

    @quietly("optuna")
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

    @quietly("optuna")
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
            np.savez(arrays := BytesIO(), np.concatenate(attempt.degraded), *attempt.residuals, *attempt.corrected)
            self._study_storage.put(self._file(number), arrays.getvalue())
        elif record.errors and math.isfinite(so_far := typical(attempt.errors)):
            trial.report(so_far, len(record.errors))  # the sampler ranks pruned trials by how far they got
        trial.set_user_attr("record", record.model_dump(mode="json"))
        self._study.tell(trial, record.rmse, _STATES[attempt.state])
        self.records.append(record)
        for overtaken in self._ranked()[BLENDED_TRIALS:][:1] if complete else ():
            self._study_storage.blobs.remove(f"{self._study_storage.name}/{self._file(overtaken.number)}")
        return record

    def finished(self) -> list[Finished]:
        """The best trials."""
        found = []
        for record in self._ranked()[:BLENDED_TRIALS]:
            with np.load(BytesIO(self._study_storage.get(self._file(record.number)) or b"")) as arrays:
                degraded, *residuals = arrays.values()
            member = Member(candidate=record.candidate, params=record.params, lengths=record.lengths)
            found.append(Finished(member, residuals[: len(record.errors)], residuals[len(record.errors) :], degraded))
        return found

    def _ranked(self) -> list[TrialRecord]:
        return sorted((r for r in self.records if r.rmse is not None), key=lambda r: (r.rmse, r.number))

    def _file(self, number: int) -> str:
        return f"{self.candidate.name}-{number}.npz"


def _distribution(dimension: Range | Choice) -> optuna.distributions.BaseDistribution:
    if isinstance(dimension, Choice):
        return optuna.distributions.CategoricalDistribution(dimension.options)
    if isinstance(dimension.default, int):
        return optuna.distributions.IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return optuna.distributions.FloatDistribution(dimension.low, dimension.high, log=dimension.log)
