"""The true values that models learn from and are scored on."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from softgauge.core.arrays import Floats, Ints, Mask

# Measured by the plant; estimated by softgauge in place of a measurement; or defined by a formula.
Origin = Literal["reference", "derived", "computed"]


@dataclass(frozen=True)
class Labels:
    """One label for each row of a `Rows`."""

    values: Floats  # (rows, outputs), NaN where unknown
    scored: Mask  # complete and measured: a filled-in label is trained on, but never scored
    known_at: Ints  # time of the last row that the label, or a repair of its row, depends on
    unit: Ints  # rows that stay together in splits and scores share a number, which rises with time
    definition: dict[str, Any]  # two models can be compared only while this is the same
    origin: Origin
    flags: Floats | None = None  # 0, 1 or NaN, where the kind also classifies

    def head(self, count: int) -> Labels:
        return replace(self, **{name: values[:count] for name, values in self.arrays().items()})

    def arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
