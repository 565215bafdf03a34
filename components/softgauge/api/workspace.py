"""A workspace, and the verbs that need no sensor."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softgauge.api.calls import Table, as_files, as_names, own_errors
from softgauge.api.results import Added, Checkup, Delivery, Freed, Status
from softgauge.api.sensor import Sensor
from softgauge.errors import Refused, suggest
from softgauge.storage.workspace import SENSOR_NAME, WorkspaceStorage

if TYPE_CHECKING:
    from softgauge.inference.predictor import Predictor


class Workspace:
    """A plant's sensors, data and models. `softgauge.Workspace(folder)` opens one.

    Without a folder, it opens the one in SOFTGAUGE_WORKSPACE, or else the current folder.
    Iterating gives the sensors' names, and `plant[name]` gives a sensor.

    >>> plant = softgauge.init("plant")
    >>> list(plant)
    ['btp', 'loading', 'stockline']
    >>> plant["btp"].name
    'btp'
    """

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
        """The workspace's folder."""
        return self.storage.root

    @own_errors
    def add(self, sensor: str | Path, /, **settings: Any) -> Sensor:
        """Add a sensor, from its name and the keys of a sensor file, or from the path of such a file.

        >>> nox = plant.add("nox", kind="estimate", period="1h", target="NOX", source={"timezone": "Europe/Berlin"})
        >>> nox.config.settings.source.timezone
        'Europe/Berlin'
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
        """Check a sensor file and add it, with starter data checks and a retraining schedule."""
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
        """Return each sensor's status, by its name."""
        return {name: self[name].status() for name in self}

    @own_errors
    def sensors_to_retrain(self, *sensors: str, candidates: Sequence[str] = ()) -> list[str]:
        """Check that these sensors can be retrained. With none, list all that have data and one of the `candidates`."""
        from softgauge.data.snapshots import catch_up
        from softgauge.ingestion.inbox import has_data

        catch_up(self.storage)
        named = list(dict.fromkeys(sensors))
        for name in named:
            self[name].require_data()
        found = named or [name for name in self if has_data(self.storage, name)]
        if not found:
            raise Refused("No sensor has data yet.", "Add some with `softgauge ingest SENSOR FILE`.")
        if not (wanted := as_names(candidates)):
            return found
        offered = {name: {each.name for each in self[name].config.kind.candidates()} for name in found}
        known = set().union(*offered.values())
        for name in wanted:
            if name not in known:
                raise Refused(f"There is no candidate {name!r} for {', '.join(found)}.", suggest(name, known))
        return named or [name for name in found if offered[name] & set(wanted)]

    @own_errors
    def serve(
        self,
        *sensors: str,
        host: str = "127.0.0.1",
        port: int = 8000,
        shadow: bool = False,
        on_ready: Callable[[str], object] = print,
    ) -> None:
        """Score over HTTP until interrupted, by default for every sensor. `on_ready` is given the server's address."""
        from softgauge.server.listening import serve

        serve(self.storage, [self[name].name for name in sensors], host, port, shadow, on_ready)

    @own_errors
    def gc(self, *, older_than: float = 30, answers: bool = False, dry_run: bool = False) -> Freed:
        """Delete trials, logs and snapshots older than `older_than` days. Every model version stays, with its data.

        With `answers`, old logs of what `serve` answered are deleted too. Only the command deletes Prefect's old runs.

        >>> plant.gc(older_than=90, dry_run=True)
        Would free nothing.
        """
        from softgauge.maintenance.garbage_collection import Sweep

        if not 0 <= older_than <= 100_000:
            raise Refused("`older_than` must be 0 to 100,000 days.")
        sweep = Sweep(self.storage, older_than, dry_run)
        sweep.run(answers)
        before = datetime.fromtimestamp(sweep.before, UTC)
        return Freed(dry_run, before, dict(+sweep.items), dict(+sweep.bytes), sweep.notes)

    @own_errors
    def doctor(self, *, also: Iterable[tuple[str, Callable[[], None]]] = ()) -> Checkup:
        """Check the databases, the data and the models' files, and say how to repair each fault.

        `also` adds checks, each a name and a function that raises on a fault. The command uses it to check Prefect.

        >>> plant.doctor().problems
        []
        """
        from softgauge.maintenance.doctor import Examination

        examination = Examination(self.storage)
        checks = examination.checks
        for name, check in also if examination.run() else ():
            if not checks.get(name):  # an earlier fault under this name would be lost
                examination.check(name, check)
        problems = [{"check": name, **each.model_dump()} for name, found in checks.items() for each in found]
        return Checkup(not problems, list(checks), problems)

    @staticmethod
    def notify(notice: str, sensor: str, message: str, **details: Any) -> Delivery:
        """Post a notice, such as "drift", to the webhook in SOFTGAUGE_WEBHOOK_URL. A failed post does not raise."""
        from softgauge.monitoring.notices import event_of

        if not (url := os.environ.get("SOFTGAUGE_WEBHOOK_URL")):
            return Delivery(False, "SOFTGAUGE_WEBHOOK_URL is not set")
        from softgauge.monitoring.webhook import post

        problem = post(url, *event_of(notice, sensor, message, **details))
        return Delivery(problem is None, problem)


def init(folder: str | Path) -> Workspace:
    """Make a workspace in a new or empty folder, with the starter sensors stockline, btp and loading."""
    from softgauge.maintenance import scaffold

    return Workspace(scaffold.init(Path(folder)).root)


def draft(
    kind: str, table: Table, *others: Table, target: str | None = None, source: dict[str, Any] | None = None
) -> str:
    """Return the text of a first sensor file, worked out from a table and any others, such as the lab's.

    `source` holds keys of its [source] table.
    """
    from softgauge.core.settings import Source
    from softgauge.ingestion import drafting

    habits = Source.checked(source or {})
    with as_files([table, *others]) as (files, _):
        return drafting.draft(kind, files, habits, target)


def load(sensor: str, workspace: str | Path | None = None, version: int | None = None) -> Predictor:
    """Load a version of `sensor` to score with, by default the champion, which is the version in service."""
    return Workspace(workspace)[sensor].predictor(version)
