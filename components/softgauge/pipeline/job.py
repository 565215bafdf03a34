"""One sensor's retraining, as a folder. Each step reads what earlier steps left there, so tasks pass only its path."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import AwareDatetime, BaseModel, TypeAdapter

from softgauge.core.label_delay import LabelDelay
from softgauge.core.rows import Rows, nanoseconds
from softgauge.core.sensor import Kind, Labels
from softgauge.core.settings import Settings
from softgauge.data import partitions, snapshots
from softgauge.evaluation.contest import ContestData
from softgauge.evaluation.evidence import Evidence
from softgauge.kinds import build_kind
from softgauge.pipeline.result import Outcome, Result
from softgauge.pipeline.spec import RunSpec
from softgauge.storage.workspace import WorkspaceStorage
from softgauge.tuning.fitting import TrainingData
from softgauge.tuning.split import Split

MOST_CELLS = 30_000_000
NAIVE = "naive"  # the folder of the naive rule's bundle


class Rivals(BaseModel):
    champion: int | None
    comparable: dict[str, int]  # champion and waiting, by role, unless their label was defined otherwise
    fitted_until: dict[str, AwareDatetime] = {}  # of those
    earlier_contests: int
    on_trial: int | None = None
    trial_evidence: Evidence | None = None

    @property
    def label_changed(self) -> bool:
        return self.champion is not None and "champion" not in self.comparable


class TrialNews(BaseModel):
    """What this retraining's look at a trial came to, if it did not pass."""

    notes: list[str] = []  # on what ended
    standing: dict[str, Any] | None = None  # of what goes on

    @property
    def reasons(self) -> list[str]:
        return [*self.notes, *([self.standing["summary"]] if self.standing else [])]


class Job:
    """`kept` holds what goes to MLflow; the rest of the folder is scratch."""

    def __init__(self, workspace: WorkspaceStorage, folder: Path) -> None:
        self.workspace, self.folder, self.kept = workspace, folder, folder / "kept"
        self.kept.mkdir(parents=True, exist_ok=True)

    @classmethod
    def at(cls, folder: Path) -> Job:
        return cls(WorkspaceStorage(folder.parents[2]), folder)  # ROOT/.softgauge/scratch/NAME

    def put(self, name: str, value: Any) -> None:
        (self.kept / f"{name}.json").write_bytes(TypeAdapter(Any).dump_json(value, indent=2))

    def get[T](self, name: str, shape: type[T]) -> T:
        return TypeAdapter(shape).validate_json((self.kept / f"{name}.json").read_bytes())

    @cached_property
    def spec(self) -> RunSpec:
        return self.get("brief", RunSpec)

    @cached_property
    def kind(self) -> Kind[Settings]:
        return build_kind(self.spec.settings)

    def table(self, since: pd.Timestamp | None = None, until: pd.Timestamp | None = None) -> pd.DataFrame:
        """The snapshot's rows as they were ingested."""
        if self.spec.known_until is None:
            return self._stored(since, until)
        now = pd.Timestamp(self.spec.known_until)
        table = self._stored(since, min(until or now, now))
        awaited = (
            LabelDelay.of(self.kind.label_delay_s).known_at(nanoseconds(self.kind.stamps(table["time"]))) > now.value
        )
        return table.assign(**{name: table[name].mask(awaited) for name in self.kind.schema.labels})

    def _stored(self, since: pd.Timestamp | None, until: pd.Timestamp | None) -> pd.DataFrame:
        files = snapshots.recall(self.workspace, self.spec.sensor, self.spec.data_version).partitions
        if since is not None:
            return partitions.load(files, self.kind.schema, since, until)
        wanted = self.kind.settings.search.history_rows
        table = partitions.load_latest(files, self.kind.schema, wanted, until)
        if len(table) >= wanted:  # fast readings and sparse labels give fewer examples than rows, so read further back
            needed = min(wanted * len(table) // max(self.kind.examples_in(table), 1), MOST_CELLS // len(table.columns))
            return partitions.load_latest(files, self.kind.schema, needed, until) if needed > len(table) else table
        return table

    def put_rows(self, rows: Rows) -> None:
        """Raw signals, a thousand numbers a row, go where every worker can map the same pages."""
        signal = [name for name, dtype in rows.table.dtypes.items() if dtype == np.float32]
        (self.folder / "signal.npy").unlink(missing_ok=True)  # written over, it would crash whoever still maps it
        np.save(self.folder / "signal.npy", np.ascontiguousarray(rows.table[signal].to_numpy(dtype=np.float32)))
        (self.folder / "signal.json").write_text(json.dumps(signal))
        rows.table.drop(columns=signal).to_feather(self.folder / "rows.feather", compression="uncompressed")

    def rows(self) -> Rows:
        values, names = np.load(self.folder / "signal.npy", mmap_mode="r"), (self.folder / "signal.json").read_bytes()
        signal = pd.DataFrame(np.asarray(values), columns=pd.Index(json.loads(names), dtype="str"), copy=False)
        return Rows(pd.concat([pd.read_feather(self.folder / "rows.feather"), signal], axis=1))

    def put_labels(self, labels: Labels) -> None:
        np.savez(self.folder / "labels.npz", **labels.arrays())
        self.put("labels", {"definition": labels.definition, "origin": labels.origin})

    def labels(self) -> Labels:
        with np.load(self.folder / "labels.npz") as arrays:
            return Labels(**arrays, **self.get("labels", dict[str, Any]))

    def contest_data(self, split: Split | None = None) -> ContestData:
        """By default, of this retraining's own split."""
        split = split or self.get("split", Split)

        def table_from(time: int) -> pd.DataFrame:
            return self.table(since=self.history_from(time))

        return ContestData(self.kind, self.rows(), self.labels(), split, table_from(split.validation_from), table_from)

    def history_from(self, time: int) -> pd.Timestamp:
        """From when a model needs rows, to answer those from `time` on as it would in service."""
        times = self.rows().time
        return moment(int(times[np.clip(np.searchsorted(times, time) - 2 * self.kind.max_lag, 0, len(times) - 1)]))

    def trial_news(self) -> TrialNews:
        return self.get("trial", TrialNews) if (self.kept / "trial.json").exists() else TrialNews()

    def result(self, outcome: Outcome, reasons: list[str], **details: Any) -> Result:
        spec = self.spec
        if (self.kept / "validation.json").exists():
            details["warnings"] = self.get("validation", dict[str, Any])["warnings"]
        if "trial" not in details:  # the retraining ended before its own contest
            reasons, details["trial"] = [*reasons, *self.trial_news().reasons], self.trial_news().standing
        return Result(sensor=spec.sensor, outcome=outcome, reasons=reasons, data_version=spec.data_version, **details)


def training_data_in(folder: Path) -> TrainingData:
    job = Job.at(folder)
    return TrainingData.of(job.kind, job.rows(), job.labels(), job.get("split", Split))


def moment(nanoseconds: int) -> pd.Timestamp:
    return pd.Timestamp(nanoseconds, tz="UTC").as_unit("us")
