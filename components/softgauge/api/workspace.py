"""A workspace, and the verbs that need no sensor."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softgauge.api.calls import Table, as_files, own_errors
from softgauge.api.results import Added, Status
from softgauge.api.sensor import Sensor
from softgauge.errors import Refused
from softgauge.storage.workspace import SENSOR_NAME, WorkspaceStorage

if TYPE_CHECKING:
    from softgauge.inference.predictor import Predictor


class Workspace:
    """A plant's folder: the one given, or the one in SOFTGAUGE_WORKSPACE, or the current directory."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.storage = WorkspaceStorage.find(folder)

    def __repr__(self) -> str:
        return f"<Workspace {self.root} with {', '.join(self) or 'no sensor'}>"

    def __getitem__(self, name: str) -> Sensor:
        return Sensor(self.storage, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.storage.sensors())

    @property
    def root(self) -> Path:
        return self.storage.root

    @own_errors
    def add(self, sensor: str | Path, /, **settings: Any) -> Sensor:
        """Add a sensor, by its name and the keys of a sensor file, or by the path of such a file.

        A table of the file is a dict: `plant.add("nox", kind="estimate", …, source={"timezone": "Europe/Berlin"})`.
        """
        import tomlkit

        if not settings:
            self.add_file(file := Path(sensor))
            return self[file.stem]
        if not SENSOR_NAME.fullmatch(name := str(sensor)):
            raise Refused(f"{name!r} cannot name a sensor.", "Use up to 64 letters, digits, - and _.")
        try:
            text = tomlkit.dumps({key: value for key, value in settings.items() if value is not None})
        except TypeError as error:
            raise Refused(f"A sensor file cannot hold one of these settings: {error}.") from None
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, f"{name}.toml")).write_text(text, encoding="utf-8")
            try:
                self.add_file(file)
            except Refused as refusal:
                raise Refused(refusal.headline.removeprefix(f"{file}: "), refusal.remedy) from None
        return self[name]

    @own_errors
    def add_file(self, file: Path) -> Added:
        """Check a sensor file and add it, with a starter suite and its deployments."""
        from softgauge.kinds.sensor_files import read_sensor_file
        from softgauge.maintenance import orphans, scaffold

        config = read_sensor_file(file)
        scaffold.check_cron_fields(file, config.settings.schedule.cron)
        target, warnings = self.storage.sensor_file(config.name), orphans.conflicts(self.storage, config)
        if warnings and not target.exists():
            raise Refused(
                f"The name {config.name!r} still has an earlier sensor's data or models. {' '.join(warnings)}",
                f"Choose another name. To take them over all the same, copy the file to {target} and add that.",
            )
        scaffold.add(self.storage, file)
        return Added(self.storage.suite_file(config.name), warnings)

    def status(self) -> dict[str, Status]:
        """For each sensor: what serves, what waits for approval, and what is wrong."""
        return {name: self[name].status() for name in self}


def init(folder: str | Path) -> Workspace:
    """Make a workspace, with the sensors stockline, btp and loading."""
    from softgauge.maintenance import scaffold

    return Workspace(scaffold.init(Path(folder)).root)


def draft(kind: str, table: Table, *, target: str | None = None, source: dict[str, Any] | None = None) -> str:
    """The text of a sensor file, worked out from a DataFrame or an export. `source` holds keys of [source]."""
    from softgauge.core.settings import Source
    from softgauge.ingestion import drafting

    habits = Source.checked(source or {})
    with as_files([table]) as ((file,), _):
        return drafting.draft(kind, file, habits, target)


def load(sensor: str, workspace: str | Path | None = None, version: int | None = None) -> Predictor:
    """Return a predictor for a registered version of `sensor`, by default its champion."""
    return Workspace(workspace)[sensor].predictor(version)
