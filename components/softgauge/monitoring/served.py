"""What `serve` has lately answered, and how that compares with the labels that have since been ingested."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.arrays import rmse_of
from softgauge.contest.scores import Holdout
from softgauge.exports.times import UTC_TIME

MOST_ANSWERS = 50_000


class Served(BaseModel):
    role: str  # champion or shadow
    version: int
    request: str  # step or predict, kept apart: a look back or a what-if must not replace what the stream said
    rows: int
    degraded: float  # shares
    no_estimate: float
    labelled_rows: int = 0
    rmse: float | None = None
    within_interval: float | None = None


def summarise(logged: list[dict[str, Any]], labelled: Holdout) -> list[Served]:
    found, names = [], labelled.kind.layout.row_name
    groups = pd.DataFrame(logged).groupby(["role", "model_version", "request"]) if logged else ()
    for (role, version, request), rows in groups:
        rows = rows.assign(time=pd.to_datetime(rows["time"], format="ISO8601").astype(UTC_TIME))
        # A row may be answered many times, as history for later ones or to hand in its label. Its best answer counts.
        rank = rows["status"].map({"ok": 0, "degraded": 1, "no_estimate": 2}).to_numpy()
        rows = rows.iloc[np.argsort(-rank, kind="stable")].drop_duplicates(names, keep="last")
        shares = {status: float((rows["status"] == status).mean()) for status in ("degraded", "no_estimate")}
        details: dict[str, Any] = {}
        if {"prediction" + suffix for suffix in labelled.kind.output_suffixes} <= set(rows):
            answers = labelled.match(rows)
            errors, lower, upper = labelled.errors(answers), *(labelled.values(answers, b) for b in ("lower", "upper"))
            if (known := np.isfinite(errors).all(axis=1)).any():
                within = float(((lower <= labelled.truth) & (labelled.truth <= upper))[known].mean())
                details = {"labelled_rows": int(known.sum()), "rmse": rmse_of(errors), "within_interval": within}
        found.append(Served(role=role, version=version, request=request, rows=len(rows), **shares, **details))
    return found
