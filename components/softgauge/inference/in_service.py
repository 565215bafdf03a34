"""A registered model in its workspace: held to today's sensor file, and corrected by the labels that are stored."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from softgauge.core.sensor import Kind, SensorConfig
from softgauge.core.settings import Settings
from softgauge.errors import Refused
from softgauge.inference import storage, stored_rows
from softgauge.inference.bundle import Bundle
from softgauge.inference.late_labels import LateLabels
from softgauge.inference.predictor import Given, Predictor
from softgauge.inference.step_log import StepLog
from softgauge.inference.stream import Stream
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
        self._workspace, self._sensor, self._fitted_until = workspace, sensor, fitted_until
        self._steps = StepLog(workspace, sensor)
        self._recalled: tuple[stored_rows.Stamp, LateLabels | None] = (), None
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
        self._recalled = (), None  # the stamp does not cover those rows
        stream, most = self.stream(), min(RESUMED_ROWS, RESUMED_CELLS // len(self.schema.known))
        if len(table := self._steps.rows(self.schema, most)):
            with suppress(Refused):  # it then starts with no history
                stream.step(self.inputs(table))
        return stream

    def _stored(self) -> LateLabels | None:
        if self.bundle.correction is None:
            return None
        stamp = stored_rows.stamp(self._workspace, self._sensor, self._steps.labels_file)
        if stamp != self._recalled[0]:
            self._recalled = stamp, self._recall()
        return self._recalled[1]

    def _recall(self) -> LateLabels | None:
        """Errors on the training rows are too small to learn from, but their labels show what is plausible."""
        if (late_labels := super().late_labels()) is None:
            return None
        schema, kind = self.schema, self.bundle.kind
        table, stream = self.inputs(stored_rows.latest(self._workspace, self._sensor, schema)), self.stream(late_labels)
        stream.note_labels(table)
        table = table[table[schema.readings(table)].notna().any(axis=1)]
        if len(table) and (last := table["time"].iloc[-1]) > self._fitted_until:
            table = table[kind.stamps(table["time"]) <= last]  # more readings may come for the last period
            first = int(table["time"].searchsorted(self._fitted_until, side="right"))
            history = kind.bearing_on_later_rows(table[:first])[0] if first and not schema.keys else first
            stream.step(table[history:], self._fitted_until + pd.Timedelta(microseconds=1), final=True)
        late_labels.learn_all()
        return late_labels
