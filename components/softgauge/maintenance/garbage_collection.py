"""Frees what no version needs. Versions, their files and data, and the history always stay."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from softgauge.data import dvc_store, snapshots
from softgauge.data.partitions import PATTERN, partitions
from softgauge.errors import Refused
from softgauge.inference.checkpoints import folder_of_checkpoints
from softgauge.inference.step_log import StepLog
from softgauge.kinds.sensor_files import read_sensor
from softgauge.registry import trial_runs
from softgauge.registry.ledger import open_ledger
from softgauge.storage import scratch
from softgauge.storage.workspace import WorkspaceStorage
from softgauge.tuning.studies import StudyStorage, searches

DAY = 86_400
_DRAFT = "." + "[0-9a-f]" * 32 + "*"  # as `written_whole` names them


class Sweep:
    """Counts what it frees, by kind. In a dry run, that is all it does."""

    def __init__(self, workspace: WorkspaceStorage, days: float, dry_run: bool) -> None:
        self.workspace, self.dry_run, self.before = workspace, dry_run, time.time() - days * DAY
        self.items, self.bytes, self.notes = Counter[str](), Counter[str](), list[str]()

    def run(self, answers: bool) -> None:
        """Files first, which takes no space: the disk may be full."""
        self._leftovers()
        self._files("logs", self._old(self.workspace.state("logs").glob("*.log.1")))
        if answers:
            self._files("answers", self._old(self.workspace.served("*").parent.glob("*/*.jsonl")))
        self._files("checkpoints", self._old(folder_of_checkpoints(self.workspace).glob("*/*/*")))
        self._steps()
        self._trials()
        registered, expendable = set[str](), []
        for sensor in self.workspace.sensors():
            with open_ledger(self.workspace, sensor) as ledger:
                registered |= {contest.data_version for contest in ledger.history.contests.values()}
                expendable += [(ledger, run_id) for run_id in trial_runs.expendable(ledger, self.before)]
        self._snapshots(registered)
        self.items["trial runs in MLflow"] = len(expendable)
        for ledger, run_id in () if self.dry_run else expendable:
            trial_runs.delete(ledger, run_id)

    def _leftovers(self) -> None:
        for folder in scratch.folders(self.workspace):
            if not scratch.is_in_use(folder):
                self._count("leftovers", [file for file in folder.rglob("*") if file.is_file()])
                if not self.dry_run:
                    scratch.discard(folder)
        workspace = self.workspace
        homes = (workspace.mlruns, workspace.snapshots, workspace.reports)
        drafts = [file for home in homes for file in home.glob(_DRAFT)]
        self._files("leftovers", [file for file in drafts if file.stat().st_mtime < time.time() - DAY])

    def _steps(self) -> None:
        """The rows of `/step` are kept for a model that learns, until they have been ingested too."""
        workspace = self.workspace
        for sensor in workspace.sensors():
            with suppress(Refused):  # a wrong sensor file
                schema, stored = read_sensor(workspace, sensor).kind.schema, partitions(workspace, sensor)
                self._files("ingested steps", self._old(StepLog(workspace, sensor).ingested_files(stored, schema)))

    def _trials(self) -> None:
        for name, stocked in searches(self.workspace).items():
            sensor = name.split("/")[1]
            if max(each.written for each in stocked) >= self.before:
                continue
            with self.workspace.lock_if_free(f"retrain-{sensor}") as idle:
                if not idle:
                    self.notes.append(f"{sensor} is retraining, so its stored search stays.")
                    continue
                self.items["searches"] += 1
                self.bytes["searches"] += sum(each.size for each in stocked)
                if not self.dry_run:
                    StudyStorage.forget_in(self.workspace, name)

    def _snapshots(self, registered: set[str]) -> None:
        """Versions of data/ that no model was built from, and the files that only they hold."""
        workspace = self.workspace
        with workspace.lock("data"), dvc_store.opened(workspace) as store:
            if any(map(scratch.is_in_use, scratch.folders(workspace))):
                self.notes.append("A run is under way, and may yet register a model, so all snapshots stay.")
                return
            cached, current = store.cached(), dvc_store.pointer(workspace).version
            listings = {digest: file for digest, file in cached.items() if digest.endswith(".dir")}
            listings |= {file.name: file for file in workspace.snapshots.glob("[0-9a-f]*.dir")}
            freed, needed = set[str](), set[str]()
            for version, file in listings.items():
                files, mark = dvc_store.listing(file), snapshots.unclaimed_mark(workspace, version)
                is_claimed = version in registered or ((workspace.snapshots / version).exists() and not mark.exists())
                # The cache may also hold what users track with DVC themselves.
                is_ours = any(fnmatch(path, f"*/{PATTERN}") for path in files)
                if is_ours and version != current and not is_claimed and self._old([mark if mark.exists() else file]):
                    freed |= {version, *files.values()}
                    self.items["snapshots"] += 1
                else:
                    needed |= set(files.values())
            for digest in sorted(freed - needed, key=lambda digest: digest.endswith(".dir")):
                copies = [store.path(digest), workspace.snapshots / digest, snapshots.unclaimed_mark(workspace, digest)]
                self._files("snapshots", [file for file in copies if file.exists()], counted=False)

    def _old(self, files: Iterable[Path]) -> list[Path]:
        return [file for file in files if file.stat().st_mtime < self.before]

    def _count(self, kind: str, files: list[Path], counted: bool = True) -> None:
        self.items[kind] += len(files) * counted
        self.bytes[kind] += sum({(found := file.stat()).st_ino: found.st_size for file in files}.values())

    def _files(self, kind: str, files: list[Path], counted: bool = True) -> None:
        self._count(kind, files, counted)
        for file in () if self.dry_run else files:
            file.unlink()
