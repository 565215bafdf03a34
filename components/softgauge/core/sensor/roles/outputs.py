"""Output columns besides the prediction, interval and status. By default there are none."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np

from softgauge.core.arrays import Floats, Ints, Texts

# Is called with each step's times, keys, predictions and reasons. Returns columns, and may add reasons.
Tally = Callable[[Ints, Mapping[str, np.ndarray], Floats, Texts], dict[str, Floats]]


class OutputsRole:
    flag_column: ClassVar[str | None] = None  # the name of the column that holds `Estimate.flags`
    tally_columns: ClassVar[tuple[str, ...]] = ()

    @property
    def extra_columns(self) -> list[str]:
        return [*filter(None, [self.flag_column]), *self.tally_columns]

    def tally(self) -> Tally | None:
        """Returns a function that computes `tally_columns`, such as running totals, for one stream."""
        return None
