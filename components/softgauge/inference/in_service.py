"""A registered model in its workspace: held to today's sensor file, and corrected by the labels that are stored."""

import inspect
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import softgauge
from softgauge.core.rows import nanoseconds
from softgauge.core.sensor import Kind, SensorConfig
from softgauge.core.settings import Settings
from softgauge.errors import Refused
from softgauge.inference import storage
from softgauge.inference.bundle import MANIFEST, Bundle
from softgauge.inference.checkpoints import Checkpoints
from softgauge.inference.label_store import LabelStore, rows_before
from softgauge.inference.late_labels import LateLabels
from softgauge.inference.learning_events import DAWN
from softgauge.inference.predictor import Given, Predictor
from softgauge.inference.step_log import StepLog, with_readings
from softgauge.inference.stored_rows import StoredRows, watch_of
from softgauge.inference.stream import History, Stream
from softgauge.inference.stream_buffer import SPARE_ROWS
from softgauge.kinds.sensor_files import read_sensor
from softgauge.storage.workspace import WorkspaceStorage

RESUMED_ROWS, RESUMED_CELLS = 5000, 1_000_000  # of the last steps, on which a stream catches up
SPARE_LABELS = 512  # that a resumed stream holds, since clients send recent rows again as history


class OtherQuantity(Refused):
    """The model does not predict what the sensor's name now stands for."""


def require_same_quantity(today: SensorConfig, trained: Kind[Settings], version: int | None) -> None:
    then, now = (f"{kind.quantity} ({kind.settings.kind})" for kind in (trained, today.kind))
    if then != now:
        raise OtherQuantity(
            f"Version {version} of {today.name} predicts {then}, but its sensor file now names {now}.",
            "Retrain and approve a model for the new target, or put the sensor file back.",
        )


class Registered(NamedTuple):
    bundle: Bundle
    version: int | None
    manifest: bytes  # it names the bundle's other files by their digests
    fitted_until: pd.Timestamp


class InService(Predictor):
    def __init__(self, registered: Registered, workspace: WorkspaceStorage, sensor: str) -> None:
        if not workspace.sensor_file(sensor).exists():
            raise OtherQuantity(f"{workspace.sensor_file(sensor)} is gone.")
        bundle, version = registered.bundle, registered.version
        today, trained = read_sensor(workspace, sensor), bundle.kind
        require_same_quantity(today, trained, version)
        # A model that never saw a stop must not answer for one, even if the rule has since been deleted.
        rules = {"running": today.settings.running or trained.settings.running}
        kind = type(trained)(trained.settings.model_copy(update=rules))
        super().__init__(replace(bundle, kind=kind), version)
        self.excluded = [
            (today.settings.instant(span.start), today.settings.instant(span.end)) for span in today.settings.exclude
        ]
        self.workspace, self.sensor, self._registered = workspace, sensor, registered
        self.trained_until = bundle.learning.start.time if bundle.learning else registered.fitted_until.value
        self._watch, self._reading = watch_of(workspace, sensor), threading.Lock()
        self._rows: StoredRows | None = None
        self._screened: tuple[StoredRows, Stream] | None = None  # the newest of those
        self._stepping_from: LateLabels | None = None

    @classmethod
    def load(cls, folder: Path, version: int | None, workspace: WorkspaceStorage, sensor: str = "") -> InService:
        # A bundle's reference rows are the last that it was fitted on.
        bundle, times = storage.load(folder).bundle, pd.read_parquet(folder / "reference.parquet", columns=["time"])
        registered = Registered(bundle, version, (folder / MANIFEST).read_bytes(), times["time"].max())
        return cls(registered, workspace, sensor or bundle.sensor)

    def as_of_now(self) -> InService:
        """With the sensor file read again. It is this very object if nothing there bears on its answers."""
        new = InService(self._registered, self.workspace, self.sensor)
        return self if (new.bundle.kind.settings, new.excluded) == (self.bundle.kind.settings, self.excluded) else new

    @property
    def reads_the_workspace(self) -> bool:
        return bool(self.bundle.lookbacks or self.label_store)

    def stored_rows(self) -> StoredRows:
        """The same object until they change."""
        if self._rows is None or self._rows.stamp != self._watch.stamp():
            with self._reading:
                self._rows = StoredRows(self.workspace, self.sensor, self.schema, self._rows)
        return self._rows

    @cached_property
    def label_store(self) -> LabelStore | None:
        if not (self.bundle.learner and self.schema.labels):
            return None
        model, kind = Predictor(self.bundle, self.version), self.bundle.kind
        model.excluded = self.excluded
        causes = (self.trained_until, kind.settings.running, self.excluded, _code_of(type(kind)))
        name = blake2b(self._registered.manifest + repr(causes).encode(), digest_size=12).hexdigest()
        checkpoints = Checkpoints(self.workspace, self.sensor, name)
        return LabelStore(model, self.bundle.learner, self.trained_until, self.stored_rows, checkpoints)

    def step(self, rows: Given) -> pd.DataFrame:
        if self.label_store and (stored := self.label_store.now()) is not self._stepping_from:
            if self._stream and self._stream.late_labels:
                self._stream.late_labels, self._stream.history = self._stream.late_labels.moved(stored), self.history()
            self._stepping_from = self.label_store.now()
        return super().step(rows)

    def late_labels(self) -> LateLabels | None:
        return self.label_store.now().branch() if self.label_store else None

    def catch_up(self) -> None:
        """With the stored labels, so that the next stream has less to do."""
        if self.label_store:
            self.label_store.now(SPARE_LABELS)

    def resumed_stream(self) -> Stream:
        """As it stood after the last rows that were sent to `/step`."""
        self.catch_up()
        stream, most = self.stream(), min(RESUMED_ROWS, RESUMED_CELLS // len(self.schema.known))
        if len(table := self.inputs(StepLog(self.workspace, self.sensor).rows(self.schema, most))):
            last = table["time"].iloc[-1]
            if self.bundle.lookbacks:  # an ingest may have filled a gap among them, or corrected one
                table = self.inputs(self.stored_rows().readings(last.value, most))
                table = table.assign(**dict.fromkeys(self.schema.labels, np.nan))
            is_spared = self._needs_no_answers(stream) or (
                stream.late_labels and last.value <= stream.late_labels.after
            )
            with suppress(Refused):  # it then starts with no history
                stream.step(table, only=np.zeros(0, np.int64) if is_spared else None)
            stream.history = self.history()
        return stream

    def rebuilt(self, first: int, last: int, stream: Stream | None = None) -> list[dict[str, Any]]:
        """For the stored rows of the periods from the one time to the other, which are in nanoseconds."""
        rows, (after, until) = self.stored_rows(), (self.before_period(first), self.period_end(last))
        if (own := with_readings(rows.between(after, until), self.schema)).empty:
            return []
        table, stream = pd.concat([rows_before(rows, self, after), own], ignore_index=True), stream or self.stream()
        only = self.bundle.kind.period_ends(nanoseconds(own["time"])) if self._needs_no_answers(stream) else None
        stream.history = None
        (answers,) = stream.step(table.assign(**dict.fromkeys(self.schema.labels, np.nan)), final=True, only=only)
        return answers.records()[int((answers.time <= after).sum()) :]

    def history(self) -> History | None:
        """A model that reads far back would otherwise need hundreds of rows before its first sound answer."""
        return self._recall if self.bundle.lookbacks and not self.schema.keys else None

    @property
    def _memory(self) -> int:
        return self.bundle.memory + SPARE_ROWS * bool(self.history())

    def _recall(self, stream: Stream, time: int) -> None:
        """Most requests are for rows near the newest stored ones, so those are screened once for all of them."""
        rows, until = self.stored_rows(), self.before_period(time)
        if stream.newest == DAWN:
            with self._reading:
                if self._screened is None or self._screened[0] is not rows:
                    self._screened = rows, self.stream(super().late_labels())
                    self._screened[1].recall(rows_before(rows, self, rows.newest_reading))
                if stream.recall_from(self._screened[1], until):
                    return
        stream.recall(rows_before(rows, self, until))

    def _needs_no_answers(self, stream: Stream) -> bool:
        """To earlier rows. The store has those that labels need, but running totals and a forecast's intervals do."""
        return bool(stream.late_labels) and not self.bundle.kind.tally_columns

    def period_end(self, time: int) -> int:
        return int(self.bundle.kind.period_ends(np.array([time]))[0])

    def before_period(self, time: int) -> int:
        return self.period_end(time) - max(self.bundle.kind.period_ns, 1)


@cache
def _code_of(kind: type) -> list[tuple[int, int]]:
    """Changes with our code, and with that of a plug-in's kind."""
    ours, its = Path(softgauge.__file__).parent, Path(inspect.getfile(kind))
    files = sorted({*ours.rglob("*.py"), *(its.parent.glob("*.py") if "." in kind.__module__ else [its])})
    return [(found.st_size, found.st_mtime_ns) for found in map(Path.stat, files)]
