"""Where a plant's files are, and the locks that order their writers."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from softgauge.errors import Refused, suggest
from softgauge.storage.blob_store import BlobStore, FolderBlobStore

if TYPE_CHECKING:
    from softgauge.storage.cluster import Cluster
    from softgauge.storage.database import Database

log = logging.getLogger(__name__)

# A name becomes a file, an MLflow model and a Prefect deployment, so it keeps to what all three accept.
SENSOR_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
WORK_POOL = "softgauge"
# Folders for neither git nor DVC.
GENERATED = (".softgauge", "inbox", "mlruns", "reports", "served", "set-aside", "snapshots")


@dataclass(frozen=True)
class WorkspaceStorage:
    root: Path

    def __post_init__(self) -> None:
        if found := re.search(r"\?|%[0-9A-Fa-f]{2}", str(self.root)):  # MLflow would open a database somewhere else
            raise Refused(f"A workspace's path cannot hold {found[0]!r}, as {self.root} does.", "Rename the folder.")

    @classmethod
    def find(cls, folder: str | Path | None = None) -> WorkspaceStorage:
        root = Path(folder or os.environ.get("SOFTGAUGE_WORKSPACE") or ".").expanduser().resolve()
        if not (root / "sensors").is_dir():
            raise Refused(
                f"{root} is not a softgauge workspace: it has no sensors folder.",
                "Name one with --workspace, or make one with `softgauge init DIR`.",
            )
        return cls(root)

    @property
    def cluster_file(self) -> Path:
        return self.root / "cluster.toml"

    @cached_property
    def cluster(self) -> Cluster | None:
        if not self.cluster_file.exists():
            return None
        from softgauge.storage.cluster import Cluster

        return Cluster.read(self.cluster_file)

    @cached_property
    def database(self) -> Database | None:
        if self.cluster is None:
            return None
        from softgauge.storage.database import Database

        return Database(self.cluster.database)

    @property
    def blobs(self) -> BlobStore:
        return self.database or FolderBlobStore(self.state())

    @property
    def data_pointer(self) -> Path:
        return self.root / "data.dvc"

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def snapshots(self) -> Path:
        return self.root / "snapshots"

    @property
    def mlruns(self) -> Path:
        return self.root / "mlruns"

    @property
    def mlflow_database(self) -> Path:
        return self.mlruns / "mlflow.db"

    @property
    def mlflow_uri(self) -> str:
        return f"sqlite:///{self.mlflow_database}"

    @property
    def artifact_uri(self) -> str:
        return (self.mlruns / "artifacts").as_uri()

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def deployments(self) -> Path:
        return self.root / "prefect.yaml"

    @property
    def demo_marker(self) -> Path:
        return self.root / ".softgauge" / "demo"

    def state(self, *parts: str) -> Path:
        """A folder for working state: locks, trials, Prefect's records, files between steps."""
        folder = self.root.joinpath(".softgauge", *parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def sensor_file(self, sensor: str) -> Path:
        return self.root / "sensors" / f"{sensor}.toml"

    def suite_file(self, sensor: str) -> Path:
        return self.root / "expectations" / f"{sensor}.json"

    def inbox(self, sensor: str) -> Path:
        return self.root / "inbox" / sensor

    def data_docs(self, sensor: str) -> Path:
        return self.reports / "data-docs" / f"{sensor}.html"

    def set_aside(self, sensor: str) -> Path:
        return self.root / "set-aside" / sensor

    def served(self, sensor: str) -> Path:
        return self.root / "served" / sensor

    def report(self, sensor: str, version: int) -> Path:
        return self.reports / f"{sensor}-{version}.html"

    def replay_plot(self, sensor: str) -> Path:
        return self.reports / f"{sensor}-replay.png"

    def sensors(self) -> list[str]:
        return sorted(file.stem for file in (self.root / "sensors").glob("*.toml") if SENSOR_NAME.fullmatch(file.stem))

    def require(self, sensor: str) -> None:
        if not (SENSOR_NAME.fullmatch(sensor) and self.sensor_file(sensor).exists()):
            raise Refused(f"{self.root} has no sensor {sensor!r}.", suggest(sensor, self.sensors()))

    @contextmanager
    def lock(self, name: str, this_machine_only: bool = False) -> Iterator[None]:
        """Queue for sole use of `name`, on every machine of a cluster. A lock is freed when its holder dies."""
        with ExitStack() as held:
            if not self._acquire(held, name, this_machine_only, patience=2):
                log.info("Waiting for another softgauge process that holds the %s lock", name)
                self._acquire(held, name, this_machine_only, patience=-1)
            yield

    @contextmanager
    def lock_if_free(self, name: str, this_machine_only: bool = False) -> Iterator[bool]:
        with ExitStack() as held:
            yield self._acquire(held, name, this_machine_only, patience=0.2)

    def confirm_locks(self) -> None:
        """Before a write that others must not race: a broken connection takes a cluster's locks with it."""
        if self.database:
            self.database.confirm()

    def _acquire(self, held: ExitStack, name: str, this_machine_only: bool, patience: float) -> bool:
        """`patience` is in seconds, or -1 for no end."""
        with ExitStack() as taken:
            if self.database and not this_machine_only:
                if not taken.enter_context(self.database.lock(name, patience)):
                    return False
            else:
                try:
                    file = FileLock(self.state("locks") / f"{name}.lock", is_singleton=True)
                    taken.enter_context(file.acquire(timeout=patience))
                except Timeout:
                    return False
            held.push(taken.pop_all())
        return True
