"""One sensor in service: its champion, any challenger in shadow, and their streams."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from softgauge.errors import Refused
from softgauge.exports.names import Names
from softgauge.service.metrics import Metrics
from softgauge.serving import answer_log
from softgauge.serving.predictor import Predictor
from softgauge.serving.stream import LATE, Stream
from softgauge.workspace import Workspace

log = logging.getLogger(__name__)

Row = Mapping[str, Any]
REMEMBERED_ROWS, REMEMBERED_CELLS = 5000, 1_000_000  # of the last steps, which a new version is given to catch up
MOST_SHADOW_BACKLOG = 100  # requests; beyond it the shadow skips, rather than slow the champion


class NoChampion(Exception):
    pass


@dataclass
class Seat:
    predictor: Predictor
    stream: Stream

    def answer(self, rows: Sequence[Row], stepping: bool) -> list[dict[str, Any]]:
        parts = self.predictor.answers(rows, self.stream if stepping else None)
        return [row for part in parts for row in part.records()]


class Desk:
    def __init__(self, workspace: Workspace, sensor: str, metrics: Metrics) -> None:
        self._workspace, self.sensor, self._metrics = workspace, sensor, metrics
        self.seats: dict[str, Seat] = {}  # champion and shadow
        self.problem = ""  # why the registry's choice is not what serves
        self._last_complaint = ""
        self._last_request: Sequence[Row] = []
        self._stepping = threading.Lock()
        self._stepped: deque[Row] = deque()
        self._shadow, self._backlog = ThreadPoolExecutor(1), threading.Semaphore(MOST_SHADOW_BACKLOG)

    def version(self, role: str) -> int | None:
        return seat.predictor.version if (seat := self.seats.get(role)) else None

    def seat(self, role: str, predictor: Predictor | None, if_empty: bool = False) -> None:
        """Steps wait while it catches up, so that none is lost between the two versions."""
        if predictor and role == "champion":
            self._require_that_clients_suit(predictor)
        with self._stepping:
            if predictor is None:
                self.seats.pop(role, None)
            elif not (if_empty and role in self.seats):
                seat = Seat(predictor, predictor.stream())
                with suppress(Refused):  # it then starts with no history
                    seat.answer(list(self._stepped), stepping=True)
                self.seats[role] = seat
        self._metrics.version.labels(self.sensor, role).set(self.version(role) or 0)

    def _require_that_clients_suit(self, predictor: Predictor) -> None:
        if (
            (serving := self.seats.get("champion"))
            and (refusal := _refusal(predictor, self._last_request))
            and not _refusal(serving.predictor, self._last_request)
        ):
            raise Refused(f"Version {predictor.version} cannot score what clients send, and waits. {refusal}")

    def predict(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        answers = self._champion().answer(rows, stepping=False)
        return self._follow_up(rows, answers, stepping=False)

    def step(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        with self._stepping:
            answers = self._champion().answer(rows, stepping=True)
            late = all(row["reason"] == LATE for row in answers)
            self._stepped.extend(_labels_of(rows, self._champion().predictor) if late else rows)
            most = min(REMEMBERED_ROWS, REMEMBERED_CELLS // max(map(len, rows)))
            while len(self._stepped) > most:
                self._stepped.popleft()
            return self._follow_up(rows, answers, stepping=True)

    def reset(self) -> None:
        with self._stepping:
            self._stepped.clear()
            self.seats = {role: Seat(seat.predictor, seat.predictor.stream()) for role, seat in self.seats.items()}

    def _champion(self) -> Seat:
        if (seat := self.seats.get("champion")) is None:
            raise NoChampion(f"{self.sensor} has no champion. {self.problem}".strip())
        return seat

    def _follow_up(self, rows: Sequence[Row], answers: list[dict[str, Any]], stepping: bool) -> list[dict[str, Any]]:
        self._record("champion", answers, stepping)
        if any(row["reason"] != LATE for row in answers):
            self._last_request = rows
        if (shadow := self.seats.get("shadow")) and self._backlog.acquire(blocking=False):
            self._shadow.submit(self._in_shadow, shadow, rows, stepping)
        return answers

    def _in_shadow(self, seat: Seat, rows: Sequence[Row], stepping: bool) -> None:
        try:
            self._record("shadow", seat.answer(rows, stepping), stepping)
        except Exception as error:  # never the client's trouble
            self._complain("shadow", error)
        finally:
            self._backlog.release()

    def _record(self, role: str, answers: list[dict[str, Any]], stepping: bool) -> None:
        for status, count in Counter(row["status"] for row in answers).items():
            self._metrics.rows.labels(self.sensor, role, status).inc(count)
        try:
            answer_log.append(self._workspace, self.sensor, role, "step" if stepping else "predict", answers)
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


def _labels_of(rows: Sequence[Row], predictor: Predictor) -> list[Row]:
    """Late rows without their inputs, which the stream has ignored."""
    layout = predictor.layout
    header = list(dict.fromkeys(name for row in rows for name in row))
    ours = Names(layout.known, predictor.bundle.kind.settings.source.columns).translate(header, remember=False)
    inputs = {theirs for theirs, name in zip(header, ours, strict=True) if name in {*layout.inputs, *layout.optional}}
    return [{name: cell for name, cell in row.items() if name not in inputs} for row in rows] if layout.labels else []
