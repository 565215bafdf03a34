"""Columns that an answer has besides its prediction, interval and status. By default there are none."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np

from softgauge.core.arrays import Floats, Ints, Texts

# Takes the times, keys, predictions and reasons of one step after another. Returns columns, and may add reasons.
Tally = Callable[[Ints, Mapping[str, np.ndarray], Floats, Texts], dict[str, Floats]]


class OutputsRole:
    flag_column: ClassVar[str | None] = None  # takes `Estimate.flags`
    tally_columns: ClassVar[tuple[str, ...]] = ()

    @property
    def extra_columns(self) -> list[str]:
        return [*filter(None, [self.flag_column]), *self.tally_columns]

    def tally(self) -> Tally | None:
        """Adds `tally_columns` to one stream's predictions."""
        return None
