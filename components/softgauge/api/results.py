"""What the API returns, where no part below has a result of its own."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


class Records(list[dict[str, Any]]):
    """A list of dicts that prints as a table. `frame()` returns it as a DataFrame."""

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self)

    def __repr__(self) -> str:
        return repr(self.frame()) if self else "No entries."


@dataclass(frozen=True)
class Status:
    """`candidate`, `rmse`, `labels` and `simulated` describe the champion."""

    champion: int | None
    challenger: int | None  # a version that passed the gate, and waits for approval
    candidate: str | None
    rmse: float | None
    labels: str | None
    simulated: bool | None
    last_contest: dict[str, Any] | None
    trial: dict[str, Any] | None  # the version on trial, and how far it has come
    problems: list[str]
    data: str  # plant, simulated, none, or in a cluster "none here"


@dataclass(frozen=True)
class Added:
    """`suite` is the file of the sensor's data checks."""

    suite: Path
    warnings: list[str]  # what is stored under the sensor's name, and is of another quantity


@dataclass(frozen=True)
class ScoredFile:
    """`status` and `set_aside` count rows, and `gaps` counts the cells that held no usable number."""

    file: Path
    version: int | None
    status: dict[str, int]  # rows, by status
    set_aside: dict[str, int]  # rows, by reason
    gaps: dict[str, int] = field(repr=False)  # cells that held no usable number, by column
    gap_causes: dict[str, int] = field(repr=False)


@dataclass(frozen=True)
class Freed:
    """What `gc` deleted, or in a dry run would. `items` and `bytes` are by kind."""

    dry_run: bool
    before: datetime
    items: dict[str, int]
    bytes: dict[str, int]
    notes: list[str]

    def __repr__(self) -> str:
        what = ", ".join(f"{kind} ({count:,})" for kind, count in self.items.items())
        amount = f"{sum(self.bytes.values()) / 1e6:,.1f} MB: {what}" if what else "nothing"
        return "\n".join([f"{'Would free' if self.dry_run else 'Freed'} {amount}.", *self.notes])


@dataclass(frozen=True)
class Checkup:
    """What `doctor` found. Each of the `problems` has the keys `check`, `problem` and `remedy`."""

    ok: bool
    checks: list[str]
    problems: list[dict[str, str]]

    def __repr__(self) -> str:
        said = [f"{each['check']}: {each['problem']}\n  {each['remedy']}".rstrip() for each in self.problems]
        return "\n\n".join(said) or f"All {len(self.checks)} checks passed."


@dataclass(frozen=True)
class Delivery:
    """Whether the webhook took a notice, and if not, why."""

    delivered: bool
    problem: str | None
