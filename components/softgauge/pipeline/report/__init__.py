"""The page from which an approver decides, and its summaries for MLflow and Prefect."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from softgauge.evaluation.evidence import percent
from softgauge.pipeline.job import Job, Rivals, moment
from softgauge.pipeline.judging import Evaluation
from softgauge.pipeline.validating import ValidationSummary
from softgauge.tuning.fitting import Winner
from softgauge.tuning.split import Split
from softgauge.tuning.studies import TrialRecord

_HEADLINES = {
    "pass": "Passed: ready for approval",
    "fail": "Did not pass",
    "undecided": "Undecided: too little evidence",
}


@dataclass(frozen=True)
class Report:
    facts: dict[str, Any]

    @classmethod
    def of(cls, job: Job) -> Report:
        from softgauge.pipeline.report import plots  # matplotlib, which a run that ends early never needs

        kind, evaluation, rivals = job.kind, job.get("evaluation", Evaluation), job.get("rivals", Rivals)
        trials, winner = job.get("trials", list[TrialRecord]), job.get("winner", Winner)
        names = {"challenger": f"Challenger ({winner.candidate})", "naive": f"Naive rule ({evaluation.naive_rule})"}
        titles = {"champion": "Champion", "waiting": "Waiting challenger"}
        names |= {role: f"{titles[role]} (version {version})" for role, version in rivals.comparable.items()}
        pictures = {"tuning": plots.tuning(trials, winner.validation_rmse)}
        if evaluation.scores:
            holdout = pd.read_parquet(job.kept / "holdout.parquet")
            suffix, ahead = kind.output_suffixes[-1], len(kind.output_suffixes)
            quantity = f"{ahead} steps ahead" if suffix else ""
            pictures |= {
                "predictions": plots.predictions(holdout, suffix, quantity, kind.schema.keys[:1]),
                "residuals": plots.residuals(holdout, suffix, quantity),
            }
        headline = _HEADLINES[evaluation.verdict.decision]
        if evaluation.verdict.decision == "undecided" and (
            evaluation.goes_on_trial or evaluation.first_look is not None
        ):
            headline = "Undecided: on trial"
        return cls(
            {
                "spec": job.spec,
                "kind": kind,
                "headline": headline,
                "evaluation": evaluation,
                "verdict": evaluation.verdict,
                "names": names,
                "winner": winner,
                "trials": trials,
                "validation": job.get("validation", ValidationSummary),
                "origin": job.get("labels", dict[str, Any])["origin"],
                "holdout_from": moment(job.get("split", Split).holdout_from),
                "holdout_until": moment(evaluation.holdout_until),
                "pictures": pictures,
            }
        )

    def html(self) -> str:
        return render("report.html.j2", **self.facts)

    def markdown(self, plots: bool) -> str:
        return render("summary.md.j2", **self.facts, plots=plots)


def render(template: str, **facts: Any) -> str:
    is_html = ".html" in template
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=is_html,
        finalize=None if is_html else as_markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = lambda value: "–" if value is None else f"{value:.4g}"
    environment.filters["percent"] = lambda value: "–" if value is None else f"{value:.1%}"
    environment.filters["certainty"] = percent
    environment.filters["change"] = lambda ratio: f"{ratio - 1:+.1%}" if ratio < 100 else "over +9,900%"
    return environment.get_template(template).render(**facts)


def as_markdown_text(value: Any) -> str:
    """Column names and reasons come from users, and must not become links, images or table cells."""
    return re.sub(r"([\\`*\[\]<>|#&]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(str(value).split()))
