"""What a learner needs from whoever decides how long it runs."""

from collections.abc import Callable, Iterator
from typing import Protocol

# A step is a fixed amount of work, not an epoch, so that neither its time nor a deadline's slack grows with history.
UPDATES_PER_STEP = 10
Check = Callable[[], float]  # the validation RMSE of the fit as it stands


class EarlyStopping(Protocol):
    total: int  # steps planned; may shrink once, after the first step, to fit a time budget

    def steps(self, most: int) -> Iterator[int]:
        """Count from 1 until the fit should stop."""

    def keeps(self, check: Check | None) -> bool:
        """Whether the state after the current step is the one to keep so far. With no check, the last one is."""


class Whole:
    """Runs the full schedule, for a stage that trials share and that must therefore not depend on the clock."""

    total = _step = 0

    def steps(self, most: int) -> Iterator[int]:
        self.total = most
        while self._step < most:
            self._step += 1
            yield self._step

    def keeps(self, check: Check | None) -> bool:
        return self._step == self.total
