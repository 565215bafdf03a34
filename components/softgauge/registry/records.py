"""What is written down about a version, and about everything that happens to it."""

from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel

from softgauge.inference.learning_events import LearningAction, Newest

Action = Literal["contested", "approved", "rejected", "rolled_back", "moved_by_hand", "refused"]
# How far the name of who acted can be trusted.
Identity = Literal["system user", "self-declared", "automatic", "unknown"]


class Contest(BaseModel):
    """The facts about a version that later decisions rest on."""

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


class Event(BaseModel):
    """One entry of a sensor's history. `champion` and `challenger` are the aliases after it."""

    number: int
    time: AwareDatetime
    action: Action | LearningAction
    version: int | None
    champion: int | None
    challenger: int | None
    by: str = "softgauge"
    identity: Identity = "automatic"
    reason: str = ""
    warning: str = ""  # what an override overrode, or what is wrong with a hand-moved alias
    contest: Contest | None = None
    newest: Newest | None = None  # for a change to learning, which is the sensor's and names no version

    def summary(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"contest"})
