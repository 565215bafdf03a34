"""The step that holds the contest: evaluate."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.contest.gate import Measure, Verdict, judge
from softgauge.contest.importance import importance
from softgauge.contest.scores import Holdout, Scores
from softgauge.contest.split import Split
from softgauge.registry.versions import Registry
from softgauge.retraining.job import Job, Rivals, moment
from softgauge.serving import storage
from softgauge.serving.predictor import Predictor

log = logging.getLogger(__name__)


class Evaluation(BaseModel):
    verdict: Verdict
    scores: dict[str, Scores]
    slice_scores: dict[str, dict[str, float | None]] = {}  # by slice, then role: RMSE, or a rate
    importance: dict[str, float] = {}
    holdout_rows: int
    holdout_until: int


@dataclass(frozen=True)
class Contested:
    verdict: Verdict
    answers: dict[str, pd.DataFrame]
    slices: list[Measure]
    table: pd.DataFrame


def hold_contest(
    job: Job, opened: tuple[Holdout, pd.DataFrame], predictors: Mapping[str, Predictor], earlier_contests: int
) -> Contested:
    """`predictors` are by role. A retraining must beat the cheap fix, so its rivals are corrected as it is."""
    kind, split, (holdout, earlier) = job.kind, job.get("split", Split), opened
    table, answers = job.table(since=moment(split.validation_from)), {}
    for role, predictor in predictors.items():
        if role != "naive" and _delay(predictor) != _delay(predictors["challenger"]):
            predictor = Predictor(replace(predictor.bundle, correction=predictors["challenger"].bundle.correction))
        answers[role] = answer(predictor, table, holdout, split)

    groups = kind.slice_groups if kind.settings.gate.slices is None else kind.settings.gate.slices
    slices = [holdout.measure(part, answers) for part in kind.slices(holdout.table, earlier) if part.group in groups]
    slices = [measure for measure in slices if len(measure.unit)]
    verdict = judge(
        holdout.overall(answers),
        slices,
        kind.settings.gate,
        sizes=kind.holdout_units,
        unit_name=kind.unit_name,
        earlier_contests=earlier_contests,
    )
    return Contested(verdict, answers, slices, table)


def _delay(predictor: Predictor) -> float | None:
    return predictor.bundle.correction.delay_s if predictor.bundle.correction else None


def evaluate(folder: Path) -> None:
    job = Job.at(folder)
    rivals, opened = job.get("rivals", Rivals), open_holdout(job)
    holdout = opened[0]
    extent = {"holdout_rows": len(holdout.truth), "holdout_until": holdout.table["time"].iloc[-1].value}
    if fault := storage.fault_in_fresh_process(folder / "bundle"):
        verdict = Verdict(decision="fail", reasons=[f"Its bundle does not load in a fresh process. {fault}"])
        job.put("evaluation", Evaluation(verdict=verdict, scores={}, **extent))
        return

    registry = Registry(job.workspace, job.brief.sensor)
    predictors = {"challenger": storage.load(folder / "bundle")}
    predictors |= {role: registry.predictor(version) for role, version in rivals.comparable.items()}
    predictors["naive"] = storage.load(folder / "naive")
    contested = hold_contest(job, opened, predictors, rivals.earlier_contests)
    verdict, answers = contested.verdict, contested.answers
    if "champion" in predictors and _delay(predictors["champion"]) != _delay(predictors["challenger"]):
        verdict.reasons.append(
            "The champion was scored with today's `label_delay`, but serves with the one that it was trained with. "
            "To put today's in service, approve this version, with --force if need be."
        )
    if rivals.label_changed:
        verdict.reasons.append(
            f"The label is not defined as it was for the champion, version {rivals.champion}, so the two cannot be "
            "compared, and approval is never automatic."
        )
    scores = {role: holdout.scores(given) for role, given in answers.items()}
    if "champion" in scores and (scores["champion"].rmse or 0) > (scores["naive"].rmse or np.inf):
        verdict.reasons.append("On these rows the champion itself is worse than the naive rule.")
    evaluation = Evaluation(
        verdict=verdict,
        scores=scores,
        slice_scores={measure.name: _summarise(measure) for measure in contested.slices},
        importance=importance(predictors["challenger"], contested.table, holdout),
        **extent,
    )
    job.put("evaluation", evaluation)
    _side_by_side(holdout, answers).to_parquet(job.kept / "holdout.parquet", index=False)
    shown = ", ".join(f"{role} {found.rmse:.4g}" for role, found in scores.items() if found.rmse is not None)
    log.info("%s: holdout RMSE: %s", job.brief.sensor, shown)


def open_holdout(job: Job) -> tuple[Holdout, pd.DataFrame]:
    """The holdout, and the rows before it."""
    rows, labels, split = job.rows(), job.labels(), job.get("split", Split)
    earlier = rows.table.iloc[: int(np.searchsorted(rows.time, split.holdout_from))]
    return Holdout.of(job.kind, rows, labels, split.holdout(rows, labels)), earlier


def answer(predictor: Predictor, table: pd.DataFrame, holdout: Holdout, split: Split) -> pd.DataFrame:
    return holdout.match(predictor.score(table, since=moment(split.holdout_from)))


def _summarise(measure: Measure) -> dict[str, float | None]:
    known = {role: losses[np.isfinite(losses)] for role, losses in measure.losses.items()}
    power = 1 if measure.is_rate else 0.5
    return {role: float(losses.mean() ** power) if len(losses) else None for role, losses in known.items()}


def _side_by_side(holdout: Holdout, answers: dict[str, pd.DataFrame]) -> pd.DataFrame:
    values = {"truth": holdout.truth} | {role: holdout.values(given) for role, given in answers.items()}
    suffixes = list(enumerate(holdout.kind.output_suffixes))
    columns = {name + suffix: numbers[:, step] for name, numbers in values.items() for step, suffix in suffixes}
    return pd.concat([holdout.table[holdout.kind.layout.row_name], pd.DataFrame(columns)], axis=1)
