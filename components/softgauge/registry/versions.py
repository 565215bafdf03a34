"""A sensor's registered model: its versions, their files and their aliases."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from softgauge.core.host import quietly
from softgauge.core.sensor import SensorConfig
from softgauge.errors import Fault, Refused
from softgauge.inference import storage
from softgauge.inference.bundle import MANIFEST
from softgauge.inference.in_service import InService, require_same_quantity
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.kinds.sensor_files import read_sensor
from softgauge.registry.connection import all_pages, connect, files_of, unless_missing
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

MODEL = "model"  # in a run's artifacts: the pyfunc
BUNDLE = f"{MODEL}/data/bundle"
REPORT = "report.html"


class Registry:
    def __init__(self, workspace: WorkspaceStorage, sensor: str, *, needs_file: bool = True) -> None:
        if needs_file:  # models outlive their sensor's file
            workspace.require(sensor)
        self.workspace, self.sensor = workspace, sensor
        self.client = connect(workspace)

    def aliases(self) -> dict[str, int]:
        model = unless_missing(lambda: self.client.get_registered_model(self.sensor))
        return {alias: int(version) for alias, version in model.aliases.items()} if model else {}

    def versions(self) -> dict[int, Any]:
        found = all_pages(self.client.search_model_versions, filter_string=f"name = '{self.sensor}'")
        return dict(sorted((int(version.version), version) for version in found))

    def version(self, number: int) -> Any:
        found = unless_missing(lambda: self.client.get_model_version(self.sensor, str(number))) if number > 0 else None
        if found is None:
            raise Refused(f"{self.sensor} has no version {number}.", f"`softgauge audit {self.sensor}` lists them.")
        return found

    @quietly("mlflow")
    def create_version(self, run_id: str, tags: dict[str, str], description: str) -> int:
        if unless_missing(lambda: self.client.get_registered_model(self.sensor)) is None:
            self.client.create_registered_model(self.sensor)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{MODEL}"
        return int(self.client.create_model_version(self.sensor, source, run_id, tags, description=description).version)

    def point(self, alias: str, version: int | None) -> None:
        if self.aliases().get(alias) == version:
            return
        if version is None:
            self.client.delete_registered_model_alias(self.sensor, alias)
        else:
            self.client.set_registered_model_alias(self.sensor, alias, str(version))

    def tag(self, version: int, tags: dict[str, str]) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(self.sensor, str(version), key, value)

    def untag(self, version: int, keys: list[str]) -> None:
        for key in self.version(version).tags.keys() & set(keys):
            self.client.delete_model_version_tag(self.sensor, str(version), key)

    @contextmanager
    def artifact(self, version: int, path: str) -> Iterator[Path]:
        """One of a version's files or folders, to be read only."""
        self.require(version, path)
        files = files_of(self.client, self.version(version).run_id)
        with ExitStack() as held:
            # Local files are read where they are, so that the champion loads on a full disk too.
            folder = None if files.is_local else held.enter_context(tempfile.TemporaryDirectory())
            yield files.download_artifacts(path, folder)

    def write_text(self, run_id: str, path: str, text: str) -> None:
        parent, _, name = path.rpartition("/")
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_text(text, encoding="utf-8")
            files_of(self.client, run_id).log_artifact(file, parent or None)

    def require(self, version: int, path: str) -> None:
        run_id, parent = self.version(version).run_id, path.rpartition("/")[0] or None
        listed = unless_missing(lambda: files_of(self.client, run_id).list_artifacts(parent)) if run_id else None
        if path not in (listed or ()):
            home = (self.workspace.cluster or self.workspace).artifact_uri.removeprefix("file://")
            where = "" if self.client.tracking_uri.startswith("http") else f" from {home}"
            raise Fault(f"The files of {self.sensor} version {version} are missing{where} ({path}).")

    def undelete_run(self, version: int) -> None:
        """`mlflow gc` destroys a deleted run's files, even while a version stands on them."""
        run_id = self.version(version).run_id
        run = unless_missing(lambda: self.client.get_run(run_id)) if run_id else None
        if run and run.info.lifecycle_stage != "active":
            self.client.restore_run(run.info.run_id)

    def report(self, version: int, written: datetime | None = None) -> Path:
        """The page in reports/, fetched if it is not there or older than `written`: another machine may have judged."""
        page = self.workspace.report(self.sensor, version)
        if not page.exists() or (written and page.stat().st_mtime < written.timestamp()):
            with self.artifact(version, REPORT) as copy, written_whole(page) as draft:
                shutil.copyfile(copy, draft)
        return page

    def predictor(self, version: int | None = None) -> InService:
        """A version as it serves: held to today's sensor file, and corrected by the labels that the workspace holds."""
        if version is None and (version := self.aliases().get("champion")) is None:
            raise Refused(f"{self.sensor} has no champion.", "`softgauge status` says why, and what awaits approval.")
        with self._bundle(version) as folder:
            return InService.load(folder, version, self.workspace, self.sensor)

    def require_same_quantity(self, version: int, config: SensorConfig | None = None) -> None:
        """As `config` names, or else today's sensor file. Only the manifest is read."""
        with self.artifact(version, f"{BUNDLE}/{MANIFEST}") as manifest:
            trained = build_kind(json.loads(manifest.read_bytes())["settings"])
        require_same_quantity(config or read_sensor(self.workspace, self.sensor), trained, version)

    def stored_predictor(self, version: int) -> Predictor:
        """A version as it was registered."""
        with self._bundle(version) as folder:
            return storage.load(folder, version)

    @contextmanager
    def _bundle(self, version: int) -> Iterator[Path]:
        with self.artifact(version, BUNDLE) as folder:
            try:
                yield folder
            except Fault as fault:
                raise Fault(f"{self.sensor} version {version}: {fault.headline}", fault.remedy) from fault
