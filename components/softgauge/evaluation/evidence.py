"""How far a comparison has come, and which of two undecided versions has the better claim to be on trial."""

from pydantic import BaseModel


class Evidence(BaseModel):
    """Against the rival that the version is furthest from beating."""

    rival: str  # as the reasons name it
    ratio: float | None = None  # of the two RMSEs. None, like `certainty`, while there are too few units to say
    certainty: float | None = None  # of being the better one, one-sided
    needed: float  # the certainty that passes, after paying for earlier contests and for repeated looks
    units: int
    unit_name: str
    units_needed: int | None = None  # in all, if the gain holds. None: as it stands, more would change nothing

    @property
    def progress(self) -> float:
        """The share of the units that it needs."""
        return min(self.units / self.units_needed, 1.0) if self.units_needed else 0.0

    @property
    def outlook(self) -> str:
        if self.units_needed is None:
            return "As it stands, it will not pass."
        about = f"{self.units_needed:,} labelled {self.unit_name} in all: it is {self.progress:.0%} of the way."
        return f"A verdict needs {about}" if self.ratio is None else f"A gain of this size needs about {about}"

    def displaces(self, on_trial: Evidence | None) -> bool:
        """Of many nights' challengers one will look good by luck, so a trial that is getting on yields to few."""
        if on_trial is None or on_trial.units_needed is None:
            return True
        if self.ratio is None or on_trial.ratio is None:
            return self.ratio is not None
        return self.progress > on_trial.progress and self.ratio < on_trial.ratio

    def __str__(self) -> str:
        """For a version that is on trial."""
        seen = f"{self.units:,} labelled {self.unit_name}"
        if self.ratio is None or self.certainty is None:
            return f"It has met {seen}. {self.outlook}"
        stated = f"Over {seen} its RMSE is {gap(self.ratio)} that of {self.rival}"
        return f"{stated}, and it is the better one with {percent(self.certainty)} certainty. {self.outlook}"


def gap(ratio: float) -> str:
    return f"{abs(1 - ratio):.1%} {'below' if ratio < 1 else 'above'}"


def percent(certainty: float) -> str:
    """With enough places to tell it from 100 %."""
    for places in range(1, 7):
        if certainty < 1 - 10.0 ** -(places + 1):
            return f"{certainty:.{places}%}".replace(".0%", "%")
    return "over 99.99999%"
