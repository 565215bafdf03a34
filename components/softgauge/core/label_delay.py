"""When a late label becomes known. Training, the contest, replay and service all ask here."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from softgauge.core.arrays import Ints


@dataclass(frozen=True)
class LabelDelay:
    """A label is known from its row's time plus the delay, that moment included. Times are nanoseconds."""

    ns: int

    @classmethod
    def of(cls, seconds: float | None) -> LabelDelay:
        return cls(round((seconds or 0) * 1e9))

    def known_at[T: (int, Ints)](self, label_time: T) -> T:
        return label_time + self.ns

    def newest_known(self, now: int) -> int:
        """The latest time that a label known by then may have."""
        return now - self.ns

    def count_known(self, label_times: Sequence[int], now: int) -> int:
        """How many of these labels, which are in time order, are known."""
        return bisect_right(label_times, self.newest_known(now))

    def counts_known(self, label_times: Ints, moments: Ints) -> Ints:
        return np.searchsorted(self.known_at(label_times), moments, side="right")
