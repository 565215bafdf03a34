"""Where a plant's files are, and the lock that orders their writers."""

from __future__ import annotations

import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from softgauge.errors import Refused, suggest

log = logging.getLogger(__name__)

# A name becomes a file, an MLflow model and a Prefect deployment, so it keeps to what all three accept.
SENSOR_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
WORK_POOL = "softgauge"
# Folders for neither git nor DVC.
GENERATED = (".softgauge", "inbox", "mlruns", "reports", "served", "set-aside", "snapshots")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, folder: str | Path | None = None) -> Workspace:
        root = Path(folder or os.environ.get("SOFTGAUGE_WORKSPACE") or ".").expanduser().resolve()
        if not (root / "sensors").is_dir():
            raise Refused(
                f"{root} is not a softgauge workspace: it has no sensors folder.",
                "Name one with --workspace, or make one with `softgauge init DIR`.",
            )
        return cls(root)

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
    def mlflow_uri(self) -> str:
        return f"sqlite:///{self.mlruns / 'mlflow.db'}"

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

    def replay_plot(self, sensor: str) -> Path:
        return self.reports / f"{sensor}-replay.png"

    def sensors(self) -> list[str]:
        return sorted(file.stem for file in (self.root / "sensors").glob("*.toml") if SENSOR_NAME.fullmatch(file.stem))

    def require(self, sensor: str) -> None:
        if sensor not in self.sensors():
            raise Refused(f"{self.root} has no sensor {sensor!r}.", suggest(sensor, self.sensors()))

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Queue for sole use of `name`. The system frees the lock when its holder dies."""
        lock = FileLock(self.state("locks") / f"{name}.lock", is_singleton=True)
        try:
            lock.acquire(timeout=2)
        except Timeout:
            log.info("Waiting for another softgauge process that holds the %s lock", name)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


@contextmanager
def written_whole(path: Path, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a draft's path, and move it to `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = (drafts or path.parent) / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
