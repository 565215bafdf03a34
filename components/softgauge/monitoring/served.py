"""The recent predictions of `serve`, and their errors against the labels that have arrived since."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.core.arrays import rmse_of
from softgauge.core.sensor import Kind
from softgauge.core.settings import Settings
from softgauge.evaluation.scores import Holdout
from softgauge.inference import answer_log
from softgauge.inference.stream import LATE
from softgauge.inference.stream_buffer import start_of_future
from softgauge.io.readers.times import UTC_TIME
from softgauge.storage.workspace import WorkspaceStorage

MOST_ANSWERS = 50_000
_SOURCE = ["role", "model_version", "request"]


class Served(BaseModel):
    role: str  # champion or shadow
    version: int
    request: str  # step or predict, kept apart so that a later query or a what-if does not replace a live prediction
    rows: int
    degraded: float  # shares
    no_estimate: float
    labelled_rows: int = 0
    rmse: float | None = None
    within_interval: float | None = None


def logged_answers(workspace: WorkspaceStorage, sensor: str, kind: Kind[Settings]) -> pd.DataFrame:
    """The logged predictions: one for each row, version, role and type of request."""
    schema = kind.schema
    numbers = [name + suffix for name in ("prediction", "lower", "upper") for suffix in kind.output_suffixes]
    columns = [*_SOURCE, *schema.row_name, *numbers, "status", "reason"]
    rows = pd.DataFrame(answer_log.latest(workspace, sensor, MOST_ANSWERS), columns=columns)
    rows = rows[rows["reason"] != LATE].dropna(subset=schema.row_name)
    rows = rows.astype(
        dict.fromkeys(numbers, float) | {key: "str" if key in schema.text else "int64" for key in schema.keys}
    )
    rows["time"] = pd.to_datetime(rows["time"], format="ISO8601", utc=True).astype(UTC_TIME)
    rows = rows[rows["time"] <= pd.Timestamp(start_of_future(), tz="UTC").floor("s")]
    # A row may be sent many times, as history for later ones. The prediction with the best status counts.
    rank = rows["status"].map({"ok": 0, "degraded": 1, "no_estimate": 2}).to_numpy(dtype=int)
    return rows.iloc[np.argsort(-rank, kind="stable")].drop_duplicates([*_SOURCE, *schema.row_name], keep="last")


def summarise(logged: pd.DataFrame, labelled: Holdout) -> list[Served]:
    found = []
    for (role, version, request), rows in logged.groupby(_SOURCE):
        shares = {status: float((rows["status"] == status).mean()) for status in ("degraded", "no_estimate")}
        details: dict[str, Any] = {}
        answers = labelled.match(rows)
        errors = labelled.errors(answers)
        if (known := np.isfinite(errors).all(axis=1)).any():
            within = float(labelled.within(answers)[known].mean())
            details = {"labelled_rows": int(known.sum()), "rmse": rmse_of(errors), "within_interval": within}
        found.append(Served(role=role, version=version, request=request, rows=len(rows), **shares, **details))
    return found
