"""Examines a workspace. A check raises its fault, or yields several, each with its remedy."""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from softgauge.core.failures import explained
from softgauge.data import dvc_store, snapshots
from softgauge.data.suite import read_suite
from softgauge.errors import Fault, SoftgaugeError, name_some
from softgauge.inference.in_service import OtherQuantity
from softgauge.kinds.sensor_files import read_sensor
from softgauge.maintenance import orphans
from softgauge.registry import schemas
from softgauge.registry.connection import connect
from softgauge.registry.ledger import Ledger, open_ledger
from softgauge.storage.workspace import WorkspaceStorage

LEAST_FREE_BYTES = 1 << 30

Faults = Iterator[SoftgaugeError]


class Diagnosis(BaseModel):
    problem: str
    remedy: str


class Examination:
    def __init__(self, workspace: WorkspaceStorage) -> None:
        self.workspace = workspace
        self.checks: dict[str, list[Diagnosis]] = {}
        self._sound: set[Path] = set()

    def check(self, name: str, find: Callable[[], Faults | None]) -> bool:
        """Returns whether all is well. A check that cannot finish has found a fault too."""
        faults: list[SoftgaugeError] = []
        try:
            faults.extend(find() or ())
        except Exception as error:
            faults.append(explained(error, self.workspace.root) or Fault(f"The check failed: {error!r}."))
        self.checks[name] = [Diagnosis(problem=fault.headline, remedy=fault.remedy) for fault in faults]
        return not faults

    def run(self) -> bool:
        """Returns whether the stores could be opened at all."""
        self.check("disk", self._disk)
        if self.workspace.cluster_file.exists() and not (
            self.check("cluster database", self.workspace.confirm_locks)
            and self.check("cluster storage", self._storage)
        ):
            return False
        self.check("data", self._data)
        if self.workspace.cluster:
            self.check("Optuna database", self._trials)
        has_registry = self.check("MLflow database", self._registry)
        if schemas.has_logins(self.workspace):
            self.check("MLflow login database", partial(schemas.check_logins, self.workspace))
        self.check("orphaned data", partial(orphans.orphaned_data, self.workspace))
        if has_registry:
            self.check("orphaned models", partial(orphans.orphaned_models, self.workspace))
        for sensor in self.workspace.sensors():
            self.check(f"{sensor}: settings", partial(self._settings, sensor))
            if has_registry:
                self.check(f"{sensor}: versions", partial(self._versions, sensor))
        return True

    def _disk(self) -> Faults:
        disk = shutil.disk_usage(self.workspace.root)
        if disk.free < min(LEAST_FREE_BYTES, disk.total / 10):
            yield Fault(f"Only {disk.free >> 20:,} MB are free.", "Run `softgauge gc`, or make room.")

    def _storage(self) -> None:
        """This also pulls any rows that this machine lacks, or has damaged."""
        snapshots.commit(self.workspace)

    def _data(self) -> Faults:
        workspace = self.workspace
        with workspace.lock("data"), dvc_store.opened(workspace) as store:
            if (version := dvc_store.pointer(workspace).version) is None:
                yield Fault(
                    "data.dvc is missing.", "Restore it from git. The next ingest or retraining writes it anew."
                )
                return
            if not store.path(version).exists():
                if dvc_store.pointer(workspace).files:
                    yield Fault(f"DVC's cache lacks data version {version}.", "Run `dvc pull`, or `dvc add data`.")
                return
            files = dvc_store.listing(store.path(version))
            damaged = [name for name, digest in files.items() if not self._matches(workspace.data / name, digest)]
            uncached = [name for name, digest in files.items() if not self._matches(store.path(digest), digest)]
            if damaged:
                cached = "Delete any that are there, and run `dvc checkout`, before the next ingest or retraining."
                yield Fault(
                    f"Files in data/ are missing or changed: {name_some(damaged)}.",
                    "Restore data/ and .dvc/cache/ from a backup." if set(damaged) & set(uncached) else cached,
                )
            if lost := [str(store.path(files[name])) for name in uncached if name not in damaged]:
                yield Fault(
                    f"Copies in DVC's cache are missing or changed: {name_some(lost)}.",
                    "Delete any that are there, and run `dvc add data`.",
                )

    def _registry(self) -> None:
        if self.workspace.mlflow_database.exists():
            check_sqlite(self.workspace.mlflow_database, "Restore mlruns/ from a backup.")
        connect(self.workspace)

    def _trials(self) -> None:
        from softgauge.tuning.studies import check_database

        check_database(self.workspace)

    def _settings(self, sensor: str) -> None:
        read_sensor(self.workspace, sensor)
        read_suite(self.workspace.suite_file(sensor))

    def _versions(self, sensor: str) -> Faults:
        """Opening the ledger completes any decision that was interrupted."""
        with open_ledger(self.workspace, sensor) as ledger:
            pass
        for version in ledger.valued():
            yield from self._bundle(ledger, version)
            if contest := ledger.contest(version):
                yield from self._snapshot(sensor, version, contest.data_version)
        ledger.champion  # noqa: B018  Raises if it has vanished.

    def _bundle(self, ledger: Ledger, version: int) -> Faults:
        try:
            ledger.registry.stored_predictor(version)
        except Fault as fault:
            way_out = {
                ledger.history.champion: f", or run `softgauge rollback {ledger.sensor}`",
                ledger.challenger: f", or run `softgauge reject {ledger.sensor} {version}`",
            }.get(version, ", or delete that version in MLflow if you will never return to it")
            home = ledger.registry.version(version).source.removeprefix("file://")
            yield Fault(fault.headline, fault.remedy or f"Restore {home} from a backup{way_out}.")
        else:
            if version == ledger.history.champion and not self.checks[f"{ledger.sensor}: settings"]:
                try:
                    ledger.registry.require_same_quantity(version)
                except OtherQuantity as refusal:
                    yield refusal

    def _snapshot(self, sensor: str, version: int, data_version: str) -> Faults:
        """Recalling it restores any file that DVC's cache still has."""
        try:
            kept = snapshots.recall(self.workspace, sensor, data_version).partitions
        except Fault as fault:
            yield Fault(f"Version {version}: {fault.headline}", fault.remedy)
            return
        if damaged := [each.file for each in kept if not self._matches(each.file, each.file.name)]:
            yield Fault(
                f"Files that version {version} was built from have changed: {name_some(damaged)}.",
                "Delete them and mend DVC's cache, from which they return. Or restore snapshots/ from a backup.",
            )

    def _matches(self, file: Path, digest: str) -> bool:
        if file not in self._sound and file.exists():
            with file.open("rb") as content:
                if hashlib.file_digest(content, partial(hashlib.md5, usedforsecurity=False)).hexdigest() == digest:
                    self._sound.add(file)
        return file in self._sound


def check_sqlite(file: Path, remedy: str) -> None:
    try:
        with closing(sqlite3.connect(file, timeout=60)) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise Fault(f"{file} is damaged: {' '.join(verdict.split())}.", remedy)
