"""The step that holds the contest: evaluate."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.evaluation.contest import ContestData, Contested, hold_contest, label_delay_of
from softgauge.evaluation.gate import Measure, Verdict
from softgauge.evaluation.importance import importance
from softgauge.evaluation.scores import Holdout, Scores
from softgauge.inference import storage
from softgauge.pipeline.job import NAIVE, Job, Rivals, TrialNews, moment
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
    goes_on_trial: bool = False
    first_look: int | None = None  # of a version on trial: the units of its contest

    def findings(self) -> dict[str, Any]:
        """For the history's record of the contest."""
        return {
            **{name: getattr(self.verdict, name) for name in ("decision", "tested", "confident", "evidence")},
            "holdout_until": moment(self.holdout_until).to_pydatetime(),
            "rmse": self.scores["challenger"].rmse if self.scores else None,
            "reasons": self.verdict.reasons[:8],
        }

    def for_result(self) -> dict[str, Any]:
        certainty = self.verdict.evidence and self.verdict.evidence.certainty
        return {"scores": self.scores, "naive_rule": self.naive_rule, "certainty": certainty}


def evaluate(folder: Path) -> None:
    job = Job.at(folder)
    rivals, data = job.get("rivals", Rivals), job.contest_data()
    if fault := storage.fault_in_fresh_process(folder / "bundle"):
        reasons = [f"Its bundle does not load in a fresh process. {fault}", *job.trial_news().reasons]
        verdict = Verdict(decision="fail", reasons=reasons)
        job.put("evaluation", Evaluation(verdict=verdict, scores={}, **_extent(data.holdout)))
        return

    registry = Registry(job.workspace, job.spec.sensor)
    predictors = {"challenger": storage.load(folder / "bundle")}
    predictors |= {role: registry.stored_predictor(version) for role, version in rivals.comparable.items()}
    predictors["naive"] = storage.load(folder / NAIVE)
    contested = hold_contest(data, predictors, rivals.earlier_contests)
    verdict, goes_on_trial = contested.verdict, contested.verdict.goes_on_trial(rivals.trial_evidence)
    verdict.reasons += _on_trials(job.trial_news(), verdict, rivals, goes_on_trial)
    if "champion" in predictors and label_delay_of(predictors["champion"]) != label_delay_of(predictors["challenger"]):
        verdict.reasons.append(
            "The champion was scored with today's `label_delay`, but serves with the one that it was trained with. "
            "To put today's in service, approve this version, with --force if need be."
        )
    verdict.reasons += not_automatic(job, verdict, rivals)
    weights = importance(predictors["challenger"], data.table, data.holdout)
    scores = put_evaluation(job, data, contested, importance=weights, goes_on_trial=goes_on_trial).scores
    shown = ", ".join(f"{role} {found.rmse:.4g}" for role, found in scores.items() if found.rmse is not None)
    log.info("%s: holdout RMSE: %s", job.spec.sensor, shown)


def put_evaluation(job: Job, data: ContestData, contested: Contested, **details: Any) -> Evaluation:
    """Leaves in the job all that its report shows of a contest."""
    holdout, answers, verdict = data.holdout, contested.answers, contested.verdict
    scores = {
        role: holdout.scores(answers[role])
        for role in ("challenger", "champion", "waiting", "naive")
        if role in answers
    }
    if "champion" in scores and (scores["champion"].rmse or 0) > (scores["naive"].rmse or np.inf):
        verdict.reasons.append("On these rows the champion itself is worse than the naive rule.")
    evaluation = Evaluation(
        verdict=verdict,
        scores=scores,
        slice_scores={measure.name: _summarise(measure) for measure in contested.slices},
        naive_rule=contested.naive_rule,
        **_extent(holdout),
        **details,
    )
    job.put("evaluation", evaluation)
    _side_by_side(holdout, answers).to_parquet(job.kept / "holdout.parquet", index=False)
    return evaluation


def not_automatic(job: Job, verdict: Verdict, rivals: Rivals) -> list[str]:
    if rivals.label_changed:
        return [
            f"The label is not defined as it was for the champion, version {rivals.champion}, so the two cannot be "
            "compared, and approval is never automatic."
        ]
    if verdict.decision == "pass" and not verdict.confident and job.kind.settings.approval == "auto":
        return [
            "Automatic approval takes `confidence`, which it has not reached. A person may approve it now. "
            "Otherwise each retraining adds the later labels, and approves it once they are enough."
        ]
    return []


def _on_trials(news: TrialNews, verdict: Verdict, rivals: Rivals, goes_on_trial: bool) -> list[str]:
    ends = [f"That ends the trial of version {rivals.on_trial}."] * bool(rivals.on_trial)
    if goes_on_trial and verdict.evidence:
        own = f"It stays on trial: each later retraining adds the labels since. {verdict.evidence.outlook}"
        return [own, *ends, *news.notes]
    return [*ends, *news.notes] if verdict.decision == "pass" else news.reasons


def _extent(holdout: Holdout) -> dict[str, Any]:
    return {"holdout_rows": len(holdout.truth), "holdout_until": holdout.table["time"].iloc[-1].value}


def _summarise(measure: Measure) -> dict[str, float | None]:
    known = {role: losses[np.isfinite(losses)] for role, losses in measure.losses.items()}
    power = 1 if measure.is_rate else 0.5
    return {role: float(losses.mean() ** power) if len(losses) else None for role, losses in known.items()}


def _side_by_side(holdout: Holdout, answers: dict[str, pd.DataFrame]) -> pd.DataFrame:
    values = {"truth": holdout.truth} | {role: holdout.values(given) for role, given in answers.items()}
    suffixes = list(enumerate(holdout.kind.output_suffixes))
    columns = {name + suffix: numbers[:, step] for name, numbers in values.items() for step, suffix in suffixes}
    return pd.concat([holdout.table[holdout.kind.schema.row_name], pd.DataFrame(columns)], axis=1)
