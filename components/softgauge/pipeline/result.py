"""What a retraining came to."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from softgauge.evaluation.scores import Scores

Outcome = Literal["challenger", "promoted", "kept", "undecided", "no_new_data", "data_refused", "failed"]
OUTCOME_OF: dict[str, Outcome] = {"pass": "challenger", "fail": "kept", "undecided": "undecided"}


class Result(BaseModel):
    sensor: str
    outcome: Outcome
    reasons: list[str]
    version: int | None = None
    data_version: str | None = None
    candidate: str | None = None
    scores: dict[str, Scores] = {}  # challenger, naive, and champion and waiting where they took part
    naive_rule: str | None = None  # the simple rule that did best, and has the scores of `naive`
    certainty: float | None = None  # that the version is better than the rival that it is least sure to beat
    trial: dict[str, Any] | None = None  # the version that is now on trial, and how far it has come
    report: str | None = None
    warnings: list[str] = []  # from validation
    is_fault: bool = Field(default=False, exclude=True)  # it failed for another cause than a wrong input

    @property
    def is_complete(self) -> bool:
        return self.outcome not in {"data_refused", "failed"}

    def __str__(self) -> str:
        scores = ", ".join(f"{role} {found.rmse:.4g}" for role, found in self.scores.items() if found.rmse is not None)
        headline = f"{self.sensor}: {self.outcome}" + f", version {self.version} ({self.candidate})" * bool(
            self.version
        )
        lines = [*[f"RMSE: {scores}"] * bool(scores), *self.reasons, *(f"Warning: {each}" for each in self.warnings)]
        return "\n  ".join([headline, *lines, *[f"Report: {self.report}"] * bool(self.report)])

    __repr__ = __str__
