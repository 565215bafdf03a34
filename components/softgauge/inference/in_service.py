"""A registered model in its workspace: held to today's sensor file, and corrected by the labels that are stored."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from softgauge.core.sensor import Kind, SensorConfig
from softgauge.core.settings import Settings
from softgauge.errors import Refused
from softgauge.inference import storage, stored_rows
from softgauge.inference.bundle import Bundle
from softgauge.inference.late_labels import LateLabels
from softgauge.inference.predictor import Given, Predictor
from softgauge.inference.step_log import StepLog
from softgauge.inference.stream import History, Stream
from softgauge.kinds.sensor_files import read_sensor
from softgauge.storage.workspace import WorkspaceStorage

RESUMED_ROWS, RESUMED_CELLS = 5000, 1_000_000  # of the last steps, on which a stream catches up


class OtherQuantity(Refused):
    """The model does not predict what the sensor's name now stands for."""


def require_same_quantity(today: SensorConfig, trained: Kind[Settings], version: int | None) -> None:
    then, now = (f"{kind.quantity} ({kind.settings.kind})" for kind in (trained, today.kind))
    if then != now:
        raise OtherQuantity(
            f"Version {version} of {today.name} predicts {then}, but its sensor file now names {now}.",
            "Retrain and approve a model for the new target, or put the sensor file back.",
        )


class Recalled(NamedTuple):
    """What followed from the workspace, as it stood at `stamp`."""

    stamp: stored_rows.Stamp
    late_labels: LateLabels | None
    readings: pd.DataFrame


class InService(Predictor):
    def __init__(
        self,
        registered: Bundle,
        version: int | None,
        workspace: WorkspaceStorage,
        sensor: str,
        fitted_until: pd.Timestamp,
    ) -> None:
        if not workspace.sensor_file(sensor).exists():
            raise OtherQuantity(f"{workspace.sensor_file(sensor)} is gone.")
        today, trained = read_sensor(workspace, sensor), registered.kind
        require_same_quantity(today, trained, version)
        # A model that never saw a stop must not answer for one, even if the rule has since been deleted.
        rules = {"running": today.settings.running or trained.settings.running}
        kind = type(trained)(trained.settings.model_copy(update=rules))
        super().__init__(replace(registered, kind=kind), version)
        self.excluded = [
            (today.settings.instant(span.start), today.settings.instant(span.end)) for span in today.settings.exclude
        ]
        self._origin = registered, version, workspace, sensor, fitted_until
        if registered.learning:
            fitted_until = pd.Timestamp(registered.learning.start.time, tz="UTC").as_unit("us")
        self._workspace, self._sensor, self._fitted_until = workspace, sensor, fitted_until
        self._steps = StepLog(workspace, sensor)
        self._recalled: Recalled | None = None
        self._stepping_from: LateLabels | None = None

    @classmethod
    def load(cls, folder: Path, version: int | None, workspace: WorkspaceStorage, sensor: str = "") -> InService:
        # A bundle's reference rows are the last that it was fitted on.
        bundle, times = storage.load(folder).bundle, pd.read_parquet(folder / "reference.parquet", columns=["time"])
        return cls(bundle, version, workspace, sensor or bundle.sensor, times["time"].max())

    def as_of_now(self) -> InService:
        """With the sensor file read again."""
        return InService(*self._origin)

    def step(self, rows: Given) -> pd.DataFrame:
        stored, old = self._stored(), self._stepping_from
        if self._stream and self._stream.late_labels and stored and old and stored is not old:
            self._stream.late_labels = self._stream.late_labels.moved(old, stored)
        self._stepping_from = stored
        return super().step(rows)

    def late_labels(self) -> LateLabels | None:
        return (stored := self._stored()) and stored.branch()

    def resumed_stream(self) -> Stream:
        """As it stood after the last rows that were sent to `/step`."""
        self._recalled = None  # the stamp does not cover those rows
        stream, most = self.stream(), min(RESUMED_ROWS, RESUMED_CELLS // len(self.schema.known))
        if len(table := self._steps.rows(self.schema, most)):
            with suppress(Refused):  # it then starts with no history
                stream.step(self.inputs(table))
        return stream

    def history(self) -> History | None:
        """A model that reads far back would otherwise need hundreds of rows before its first sound answer."""
        return self._rows_before if self.bundle.lookbacks else None

    def _rows_before(self, time: int) -> pd.DataFrame:
        return stored_rows.before(self._now().readings, self.bundle, time)

    def _stored(self) -> LateLabels | None:
        return self._now().late_labels if self.bundle.correction else None

    def _now(self) -> Recalled:
        stamp = stored_rows.stamp(self._workspace, self._sensor, self._steps.labels_file)
        if self._recalled is None or stamp != self._recalled.stamp:
            self._recalled = self._recall(stamp)
        return self._recalled

    def _recall(self, stamp: stored_rows.Stamp) -> Recalled:
        """Errors on the training rows are too small to learn from, but their labels show what is plausible."""
        schema, kind = self.schema, self.bundle.kind
        table = self.inputs(stored_rows.latest(self._workspace, self._sensor, schema))
        readings = table[table[schema.readings(table)].notna().any(axis=1)]
        if (late_labels := super().late_labels()) is not None:
            stream = self.stream(late_labels, partial(stored_rows.before, readings, self.bundle))
            stream.note_labels(table)
            if len(readings):  # more readings may come for the last period
                whole = kind.stamps(readings["time"]).between(self._fitted_until, readings["time"].iloc[-1], "right")
                stream.step(readings[whole], final=True)
        return Recalled(stamp, late_labels, readings if self.bundle.lookbacks else readings[:0])
