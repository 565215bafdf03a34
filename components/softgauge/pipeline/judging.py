"""The step that holds the contest: evaluate."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.evaluation.contest import hold_contest, label_delay_of
from softgauge.evaluation.gate import Measure, Verdict
from softgauge.evaluation.importance import importance
from softgauge.evaluation.scores import Holdout, Scores
from softgauge.inference import storage
from softgauge.pipeline.job import Job, Rivals
from softgauge.registry.versions import Registry

log = logging.getLogger(__name__)


class Evaluation(BaseModel):
    verdict: Verdict
    scores: dict[str, Scores]
    slice_scores: dict[str, dict[str, float | None]] = {}  # by slice, then role: RMSE, or a rate
    importance: dict[str, float] = {}
    naive_rule: str | None = None  # the one that did best on the holdout
    holdout_rows: int
    holdout_until: int


def evaluate(folder: Path) -> None:
    job = Job.at(folder)
    rivals, data = job.get("rivals", Rivals), job.contest_data()
    holdout = data.holdout
    extent = {"holdout_rows": len(holdout.truth), "holdout_until": holdout.table["time"].iloc[-1].value}
    if fault := storage.fault_in_fresh_process(folder / "bundle"):
        verdict = Verdict(decision="fail", reasons=[f"Its bundle does not load in a fresh process. {fault}"])
        job.put("evaluation", Evaluation(verdict=verdict, scores={}, **extent))
        return

    registry = Registry(job.workspace, job.spec.sensor)
    predictors = {"challenger": storage.load(folder / "bundle")}
    predictors |= {role: registry.stored_predictor(version) for role, version in rivals.comparable.items()}
    predictors["naive"] = storage.load(folder / "naive")
    contested = hold_contest(data, predictors, rivals.earlier_contests)
    verdict, answers = contested.verdict, contested.answers
    if "champion" in predictors and label_delay_of(predictors["champion"]) != label_delay_of(predictors["challenger"]):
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
        importance=importance(predictors["challenger"], data.table, holdout),
        naive_rule=contested.naive_rule,
        **extent,
    )
    job.put("evaluation", evaluation)
    _side_by_side(holdout, answers).to_parquet(job.kept / "holdout.parquet", index=False)
    shown = ", ".join(f"{role} {found.rmse:.4g}" for role, found in scores.items() if found.rmse is not None)
    log.info("%s: holdout RMSE: %s", job.spec.sensor, shown)


def _summarise(measure: Measure) -> dict[str, float | None]:
    known = {role: losses[np.isfinite(losses)] for role, losses in measure.losses.items()}
    power = 1 if measure.is_rate else 0.5
    return {role: float(losses.mean() ** power) if len(losses) else None for role, losses in known.items()}


def _side_by_side(holdout: Holdout, answers: dict[str, pd.DataFrame]) -> pd.DataFrame:
    values = {"truth": holdout.truth} | {role: holdout.values(given) for role, given in answers.items()}
    suffixes = list(enumerate(holdout.kind.output_suffixes))
    columns = {name + suffix: numbers[:, step] for name, numbers in values.items() for step, suffix in suffixes}
    return pd.concat([holdout.table[holdout.kind.schema.row_name], pd.DataFrame(columns)], axis=1)
