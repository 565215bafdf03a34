"""The result of one health check of one sensor."""

from typing import Literal

from pydantic import BaseModel, computed_field

from softgauge.inference.learning_status import LearningStatus
from softgauge.monitoring.served import Served

Trouble = Literal[
    "error",
    "coverage",
    "drift",
    "dead-input",
    "no-estimate",
    "degraded",
    "silent-lab",
    "stale-data",
    "wrong-target",
    "learning-at-limit",
    "learning-paused",
    "ignored-labels",
]


class Finding(BaseModel):
    kind: Trouble
    subject: str
    message: str
    persistent: bool = False  # it was there a window earlier too
    retrain: bool = False  # a new model could fix it


class Health(BaseModel):
    sensor: str
    champion: int | None = None
    newest_row: str | None = None
    new_rows: int = 0  # since the champion's contest
    labelled_rows: int = 0
    served_rows: int = 0  # of those, the ones that are in the prediction log of `serve`
    rmse: float | None = None
    recent_rmse: float | None = None  # in the last window
    within_interval: float | None = None
    contest_rmse: float | None = None
    findings: list[Finding] = []
    served: list[Served] = []  # from the log of `serve`
    learning: LearningStatus | None = None  # where the champion has a `label_delay`
    notes: list[str] = []  # each names a check that was not possible
    retrain_requested: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        if self.findings:
            troubles = dict.fromkeys(finding.kind.replace("-", " ") for finding in self.findings)
            return ", ".join(troubles) + "; retraining requested" * self.retrain_requested
        if self.newest_row is None:
            return "no data"
        return "no champion" if self.champion is None else "unknown" if self.notes else "healthy"

    @property
    def needs_retraining(self) -> bool:
        return any(finding.retrain for finding in self.findings)
