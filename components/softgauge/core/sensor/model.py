"""The interface of a fitted model."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.core.rows import Rows
from softgauge.core.stored import Stored

# A plant's own inputs have no limits in the suite until someone writes them. Training ranges are used instead.
DOUBTFUL_RANGES, UNUSABLE_RANGES = 1, 20
FAR_OUTSIDE = "{} is far outside the values that the model was trained on"
STUCK_ROWS = 16  # how many rows back to look for the jump of a failed transmitter


@dataclass(frozen=True)
class Estimate:
    """A model's predictions for the rows in `asked`."""

    values: Floats  # (asked, outputs), NaN where no reliable estimate is possible
    quality_flags: Mapping[str, Mask] = field(default_factory=dict)  # each reason for `degraded`: its rows
    flags: Floats | None = None  # a class probability, if the kind also classifies

    @classmethod
    def joined(cls, parts: Sequence[Estimate]) -> Estimate:
        if len(parts) == 1:
            return parts[0]
        quality_flags = {
            reason: np.concatenate([part.quality_flags[reason] for part in parts]) for reason in parts[0].quality_flags
        }
        flags = [part.flags for part in parts if part.flags is not None]
        return cls(
            np.concatenate([part.values for part in parts]), quality_flags, np.concatenate(flags) if flags else None
        )


def either(*quality_flags: Mapping[str, Mask]) -> dict[str, Mask]:
    """Each reason, wherever any of them has it."""
    merged: dict[str, Mask] = {}
    for own in quality_flags:
        for reason, holds in own.items():
            merged[reason] = merged[reason] | holds if reason in merged else holds
    return merged


class Lookback(Protocol):
    """Single rows far back, as at a dead time."""

    @property
    def memory(self) -> int:
        """How many rows a stream must keep for it."""

    def rows_read(self, rows: Rows, asked: Ints) -> Ints: ...


class Model(Stored):
    """Fitted values, and the code that predicts from them. A row's prediction never depends on a later row."""

    format: ClassVar[str]  # identifies the stored fields and their meaning; rename it if either changes

    @abstractmethod
    def predict(self, rows: Rows, asked: Ints) -> Estimate: ...

    @property
    def columns(self) -> list[str]:
        """The inputs that the model needs, if the schema does not list them."""
        return []

    @property
    def reach(self) -> int:
        """How many rows' estimates one wrong reading can affect."""
        return 1

    @property
    def lookbacks(self) -> Sequence[Lookback]:
        """What it reads beyond its `reach`."""
        return ()

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Each input's lowest and highest value in training, if it keeps them."""
        return {}


class Mean(Model):
    """The default naive rule: the mean of the training labels."""

    format = "usual/1"
    value: float

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        return Estimate(np.full((len(asked), 1), self.value))
