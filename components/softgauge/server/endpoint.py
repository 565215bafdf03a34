"""One sensor in service: its champion, any challenger in shadow, and their streams."""

import logging
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from softgauge.errors import Refused
from softgauge.inference import answer_log
from softgauge.inference.in_service import InService, OtherQuantity
from softgauge.inference.learning_events import DAWN, events_file
from softgauge.inference.predictor import Predictor
from softgauge.inference.step_log import StepLog
from softgauge.inference.stored_rows import Stamp, Watch
from softgauge.inference.stream import LATE, Stream
from softgauge.server.metrics import Metrics
from softgauge.storage.workspace import WorkspaceStorage

log = logging.getLogger(__name__)

Row = Mapping[str, Any]
MOST_SHADOW_BACKLOG = 100  # requests; beyond it the shadow skips, rather than slow the champion
CATCH_UP_EVERY = 1000  # rows of /step, which is the most that a restart or an ingest has to go through again


class NoChampion(Exception):
    pass


@dataclass
class LoadedModel:
    predictor: InService
    stream: Stream
    stored_until: int  # the newest stored reading, when the stream was resumed

    @classmethod
    def resumed(cls, predictor: InService) -> LoadedModel:
        stream = predictor.resumed_stream()
        return cls(predictor, stream, predictor.stored_rows().newest_reading if stream.history else DAWN)

    def answer(self, rows: Sequence[Row], stream: Stream) -> list[dict[str, Any]]:
        parts = self.predictor.answers(rows, stream, alone=stream is not self.stream)
        return [row for part in parts for row in part.records()]

    def side_stream(self, stepping: AbstractContextManager[object]) -> Stream:
        """For rows that stand alone: it knows what the live stream has learnt and read, and leaves that as it is.

        `stepping` is held while the live stream takes a step.
        """
        live, stored = self.stream, self.predictor.history()

        def history(stream: Stream, time: int) -> None:
            with stepping:
                has_all = live.history is None and live.newest >= self.stored_until
                recalled = has_all and stream.recall_from(live, self.predictor.before_period(time))
            if stored and not recalled:
                stored(stream, time)

        with stepping:
            if live.late_labels:
                live.late_labels.learn_ahead()
            return self.predictor.stream(live.late_labels and live.late_labels.branch(), history if stored else None)


class Endpoint:
    def __init__(self, workspace: WorkspaceStorage, sensor: str, metrics: Metrics) -> None:
        self._workspace, self.sensor, self._metrics = workspace, sensor, metrics
        self.models: dict[str, LoadedModel] = {}  # champion and shadow
        self.registry_problem = ""  # why the registry's choice is not what serves
        self._last_complaint = ""
        self._last_request: Sequence[Row] = []
        self._stepping = threading.Lock()
        self._steps = StepLog(workspace, sensor)
        self._watch = Watch(workspace.sensor_file(sensor), workspace.data / sensor, events_file(workspace, sensor))
        self._seen: Stamp | None = self._watch.stamp()
        self._rows_stepped = 0  # since the models last caught up with the store
        self.refusal = ""  # why the champion may not answer
        self._behind = ""
        self._shadow, self._backlog = ThreadPoolExecutor(1), threading.Semaphore(MOST_SHADOW_BACKLOG)

    @property
    def problem(self) -> str:
        return self.refusal or self.registry_problem or self._behind

    def version(self, role: str) -> int | None:
        return model.predictor.version if (model := self.models.get(role)) else None

    def load(self, role: str, predictor: InService | None, if_empty: bool = False) -> None:
        """Steps wait while it catches up, so that none is lost between the two versions."""
        if predictor and role == "champion" and not self.refusal:
            self._require_that_clients_suit(predictor)
        if predictor:
            predictor.catch_up()
        with self._stepping:
            if predictor is None:
                self.models.pop(role, None)
            elif not (if_empty and role in self.models):
                self.models[role] = LoadedModel.resumed(predictor)
                self._seen = None if self.refusal else self._seen
        self._metrics.version.labels(self.sensor, role).set(self.version(role) or 0)

    def keep_up(self) -> None:
        """With the sensor file, the ingested rows and any pause or reset, so that no request has to wait for that."""
        if self._rows_stepped >= CATCH_UP_EVERY:
            self._rows_stepped = 0
            for model in list(self.models.values()):
                with suppress(Exception):  # it only saves time, and `_keep_up` reports what cannot be read
                    model.predictor.catch_up()
        with self._stepping:
            self._keep_up()

    def _keep_up(self) -> None:
        if (stamp := self._watch.stamp()) == self._seen:
            return
        self.refusal = self._behind = ""
        for role, model in list(self.models.items()):
            try:
                predictor = model.predictor.as_of_now()
                if (
                    predictor.reads_the_workspace
                    or predictor.bundle.kind.settings != model.predictor.bundle.kind.settings
                ):
                    self.models[role] = LoadedModel.resumed(predictor)
            except OtherQuantity as refusal:
                if role == "champion":
                    self.refusal = str(refusal)
                else:
                    del self.models[role]
            except Exception as error:  # a slip in the sensor file, or a damaged partition, must not stop the estimates
                self._behind = f"It goes on with the settings and labels that it had. {error}"
        self._seen = stamp

    def _require_that_clients_suit(self, predictor: Predictor) -> None:
        if (
            (serving := self.models.get("champion"))
            and (refusal := _refusal(predictor, self._last_request))
            and not _refusal(serving.predictor, self._last_request)
        ):
            raise Refused(f"Version {predictor.version} cannot score what clients send, and waits. {refusal}")

    def predict(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        with self._stepping:
            model = self._champion()
        return self._follow_up(rows, model.answer(rows, model.side_stream(self._stepping)), stepping=False)

    def step(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        with self._stepping:
            model = self._champion()
            step = model.predictor.reader.read(rows, partial=True, others=True)
            parts = model.predictor.answer(step, model.stream)
            self._rows_stepped += len(rows)
            try:
                self._steps.append(model.predictor, step, parts)
            except OSError as error:  # a full disk must not stop the plant's estimates
                self._complain("log of steps", error)
            return self._follow_up(rows, [row for part in parts for row in part.records()], stepping=True)

    def reset(self) -> None:
        with self._stepping:
            self._steps.forget_rows()
            self.models = {role: LoadedModel.resumed(model.predictor) for role, model in self.models.items()}

    def labels_left_out(self) -> list[tuple[int, str]]:
        with self._stepping:
            model = self.models.get("champion")
            return model.stream.late_labels.left_out() if model and model.stream.late_labels else []

    def _champion(self) -> LoadedModel:
        self._keep_up()
        if self.refusal:
            raise NoChampion(self.refusal)
        if (model := self.models.get("champion")) is None:
            raise NoChampion(f"{self.sensor} has no champion. {self.problem}".strip())
        return model

    def _follow_up(self, rows: Sequence[Row], answers: list[dict[str, Any]], stepping: bool) -> list[dict[str, Any]]:
        self._record("champion", answers, stepping)
        if any(row["reason"] != LATE for row in answers):
            self._last_request = rows
        if (shadow := self.models.get("shadow")) and self._backlog.acquire(blocking=False):
            self._shadow.submit(self._in_shadow, shadow, rows, stepping)
        return answers

    def _in_shadow(self, model: LoadedModel, rows: Sequence[Row], stepping: bool) -> None:
        try:
            stream = model.stream if stepping else model.side_stream(nullcontext())  # only this thread steps it
            self._record("shadow", model.answer(rows, stream), stepping)
        except Exception as error:  # never the client's trouble
            self._complain("shadow", error)
        finally:
            self._backlog.release()

    def _record(self, role: str, answers: list[dict[str, Any]], stepping: bool) -> None:
        for status, count in Counter(row["status"] for row in answers).items():
            self._metrics.rows.labels(self.sensor, role, status).inc(count)
        try:
            named = [row for row in answers if row["time"]]
            answer_log.append(self._workspace, self.sensor, role, "step" if stepping else "predict", named)
        except OSError as error:  # a full disk must not stop the plant's estimates
            self._complain("log", error)

    def _complain(self, part: str, error: Exception) -> None:
        self._metrics.faults.labels(self.sensor, part).inc()
        if (message := f"{self.sensor}: the {part} failed: {error}") != self._last_complaint:
            log.warning("%s", message)
        self._last_complaint = message


def _refusal(predictor: Predictor, rows: Sequence[Row]) -> str:
    try:
        predictor.answers(rows)
    except Refused as refusal:
        return refusal.headline
    return ""
