"""How a kind is served: what a stream remembers, and which readings are checked before an answer."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor.model import UNUSABLE_RANGES
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.settings import Settings

DEFAULT_STREAMS, DEFAULT_ROWS = 64, 64


class IntervalFeedback(Protocol):
    def widened(self, times: Ints, values: Floats, halves: Floats, labels: Floats, open_period: int | None) -> Floats:
        """The half-widths to give in place of `halves`. `labels` holds each row's `measured_column`."""


class StreamingRole[S: Settings](SchemaRole[S]):
    unusable_ranges: ClassVar[float] = UNUSABLE_RANGES  # an input so far outside its training range gives no estimate

    @property
    def memory(self) -> tuple[int, int]:
        """How many streams are open at once, such as radars, and how many of each one's rows a prediction draws on."""
        return DEFAULT_STREAMS if self.schema.keys else 1, DEFAULT_ROWS

    def bearing_on_later_rows(self, table: pd.DataFrame, count: int) -> Ints:
        """For a kind with no keys: the stored rows that it takes to screen the last `count` and later ones."""
        return np.arange(len(table))[-count:]

    def guarded(self, columns: Sequence[str]) -> list[str]:
        """What is compared with training before an estimate is trusted, for a model that needs these `columns`."""
        return list(dict.fromkeys([*self.schema.inputs, *columns]))

    def guarded_readings(self, rows: Rows, names: Sequence[str]) -> Floats:
        return rows.matrix(names)

    def interval_feedback(self) -> IntervalFeedback | None:
        """Adapts one stream's intervals to the measured values that its rows bring."""
        return None
