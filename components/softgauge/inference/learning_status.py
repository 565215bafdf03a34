"""What a version in service has learnt, and from which labels."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.core.rows import nanoseconds
from softgauge.inference.in_service import InService
from softgauge.inference.label_cursor import PAUSED, USED
from softgauge.inference.label_rows import RECENT_READINGS
from softgauge.inference.learning import CORRECTION
from softgauge.inference.learning_events import DAWN, DOOM, Newest
from softgauge.inference.predictor import Predictor
from softgauge.inference.stored_rows import StoredRows

RECENT_ROWS = 64  # in which one with an estimate is looked for


class IgnoredLabel(BaseModel):
    time: datetime
    reason: str


class LearningStatus(BaseModel):
    sensor: str
    version: int | None
    mode: str
    label_delay: str | None  # None: the version never sees a label
    limit: float | None = None
    paused: bool = False
    newest_row: datetime | None = None
    correction: float | None = None  # of the newest estimate
    at_limit: bool = False
    # Since the version's training, or the last reset.
    labels_used: int = 0
    labels_waiting: int = 0
    labels_ignored: int = 0
    ignored_by_reason: dict[str, int] = {}
    ignored: list[IgnoredLabel] = []  # the newest


def status_of(model: InService) -> LearningStatus:
    bundle, settings = model.bundle, model.bundle.kind.settings.model_dump()
    mode = settings["learning"]["mode"] if bundle.learning else "bias" if bundle.correction else "off"
    status = LearningStatus(
        sensor=model.sensor,
        version=model.version,
        mode=mode,
        label_delay=settings.get("label_delay"),
        limit=bundle.learning.limit if bundle.learning else None,
    )
    if (late := model.late_labels()) is None:
        return status
    rows = model.stored_rows()
    newest = _period_end(model, rows.newest_reading)
    account, undue = late.account(newest)
    ignored = [*account.left_out, *(paused := [(time, PAUSED) for time in undue if rows.events.in_a_pause(time)])]
    counts = Counter(account.counts) + Counter({PAUSED: len(paused)})
    status.paused, status.newest_row = rows.events.paused, _moment(newest)
    status.labels_used, status.labels_waiting = counts.pop(USED, 0), len(undue) - len(paused)
    status.labels_ignored, status.ignored_by_reason = counts.total(), dict(counts.most_common())
    status.ignored = [IgnoredLabel(time=pd.Timestamp(time, tz="UTC"), reason=why) for time, why in ignored]
    status.correction = _correction(model, rows)
    status.at_limit = bool(status.limit and abs(status.correction or 0) >= status.limit)
    return status


def newest_of(model: InService) -> Newest:
    """Where a pause or reset that is made now begins."""
    rows = StoredRows(model.workspace, model.sensor, replace(model.schema, labels=model.bundle.kind.schema.labels[:1]))
    if (label := rows.newest_label()) > DAWN:  # its delay counts from its row's time, if that is the later
        readings = nanoseconds(rows.readings(label, RECENT_READINGS)["time"])
        own, has_row = model.bundle.kind.rows_of_labels(np.array([label]), readings)
        label = max([label, *own[has_row].tolist()]) if model.bundle.learning else model.period_end(label)
    return Newest(row=_moment(_period_end(model, rows.newest_reading)), label=_moment(label))


def _correction(model: InService, rows: StoredRows) -> float | None:
    times = rows.readings(DOOM, RECENT_ROWS, RECENT_ROWS * model.bundle.kind.period_ns)["time"]
    if times.empty:
        return None
    if _period_end(model, times.iloc[-1].value) <= max(rows.events.reset_rows, default=DAWN):
        return 0.0
    span = times.iloc[0].value, times.iloc[-1].value
    answers = [answer for answer in model.rebuilt(*span) if answer["prediction"] is not None]
    if not answers or model.bundle.learning:
        return answers[-1][CORRECTION] if answers else None
    # Format 1 has no such column.
    unlearnt = {each["time"]: each["prediction"] for each in model.rebuilt(*span, Predictor(model.bundle).stream())}
    return None if (own := unlearnt[answers[-1]["time"]]) is None else float(answers[-1]["prediction"] - own)


def _period_end(model: InService, time: int) -> int:
    return model.period_end(time) if time > DAWN else DAWN


def _moment(time: int) -> datetime | None:
    return pd.Timestamp(time, tz="UTC").to_pydatetime() if time > DAWN else None
