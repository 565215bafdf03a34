"""What is written down about a version, and about everything that happens to it."""

from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel

from softgauge.evaluation.evidence import Evidence
from softgauge.inference.learning_events import LearningAction, Newest

TrialAction = Literal["trial_continued", "trial_passed", "trial_dropped"]
Action = Literal["contested", "approved", "rejected", "rolled_back", "moved_by_hand", "refused", TrialAction]
# How far the name of who acted can be trusted.
Identity = Literal["system user", "self-declared", "automatic", "unknown"]


class Trial(BaseModel):
    """What later looks at a version's comparison need to stay valid."""

    earlier_contests: int  # against the same champion, before its own
    first_look: int  # the units of its holdout
    passed_on: str | None = None  # the fingerprint of the retraining that ended it so


class Contest(BaseModel):
    """The facts about a version that later decisions rest on. Each look of a trial brings them up to date."""

    run_id: str
    decision: Literal["pass", "fail", "undecided"]
    tested: bool
    champion: int | None  # at the time of the contest
    label_changed: bool  # so that champion could not be compared
    candidate: str
    data_version: str
    code_version: str
    fingerprint: str  # of the sensor's rows, suite, settings and code
    label_definition: str  # a digest
    labels: str  # reference, derived or computed
    simulated: bool
    fitted_until: AwareDatetime
    holdout_until: AwareDatetime
    rmse: float | None
    reasons: list[str]
    evidence: Evidence | None = None
    confident: bool = True  # unless it is a first model that passed with less than `confidence`
    trial: Trial | None = None  # if later labels were to add to its comparison


class Event(BaseModel):
    """One entry of a sensor's history. `champion` and `challenger` are the aliases after it."""

    number: int
    time: AwareDatetime
    action: Action | LearningAction
    version: int | None
    champion: int | None
    challenger: int | None
    on_trial: int | None = None  # after it
    by: str = "softgauge"
    identity: Identity = "automatic"
    reason: str = ""
    warning: str = ""  # what an override overrode, or what is wrong with a hand-moved alias
    contest: Contest | None = None
    newest: Newest | None = None  # for a change to learning, which is the sensor's and names no version

    def summary(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"contest"})
