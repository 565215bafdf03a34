"""The steps of a retraining, with no workspace and no search."""

from typing import Any

import pandas as pd

from softgauge.core.rows import Rows
from softgauge.core.sensor import Kind, Labels, Params, Simulation
from softgauge.core.settings import Settings
from softgauge.data.partitions import merge
from softgauge.data.screening import screen
from softgauge.data.suite import Limit, limits_of
from softgauge.inference.bundle import Bundle
from softgauge.io.readers.reading import Reader
from softgauge.kinds import build_kind
from softgauge.tuning.blending import Finished, blend
from softgauge.tuning.fitting import Bounds, Member, Plan, TrainingData
from softgauge.tuning.folds import Recency
from softgauge.tuning.split import plan_split

Prepared = tuple[Kind[Settings], Rows, Labels, TrainingData]


def stored_form(kind: Kind[Settings], frame: pd.DataFrame) -> pd.DataFrame:
    """The table that ingesting `frame` would store."""
    return merge(Reader(kind.schema, kind.settings.source).frame(frame), kind.schema)


def starter_limits(kind: Kind[Settings]) -> list[Limit]:
    return limits_of({"expectations": kind.rules()})


def prepared(settings: dict[str, Any], frame: pd.DataFrame | None = None, **simulation: Any) -> Prepared:
    """The steps up to the split: the kind, its rows and labels, and what a candidate may see."""
    kind = build_kind(settings)
    table = stored_form(kind, kind.simulate(Simulation(**simulation)) if frame is None else frame)
    rows = screen(kind, table, starter_limits(kind), two_sided=True).rows()
    labels = kind.label(rows)
    return (
        kind,
        rows,
        labels,
        TrainingData.of(kind, rows, labels, plan_split(rows, labels, kind.holdout_units, None, learns=kind.learns)),
    )


def fit(training_data: TrainingData, name: str, changed: Params) -> tuple[Bundle, Bundle]:
    """The candidate, with its default parameters except those `changed`, and the naive rule."""
    params = {key: changed.get(key, default) for key, default in training_data.candidates[name].defaults.items()}
    plan = Plan(Recency(), 0, 1, rolling=True)
    attempt = training_data.try_out(name, params, plan, Bounds())
    if attempt.state != "complete":
        raise AssertionError(f"{name} gave no model. {attempt.failure}")
    member = Member(candidate=name, params=params, lengths=attempt.lengths)
    winner = blend(training_data, plan, [Finished(member, attempt.residuals, attempt.corrected, attempt.degraded[0])])
    return training_data.bundles("test", starter_limits(training_data.kind), winner)
