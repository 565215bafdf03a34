"""Decides how long each iterative fit runs: by validation error in a trial, by the record in the final fit."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

CHECKS = 12  # validation checks in one fit
PATIENCE = 4  # checks without a gain
CHECKING_SHARE = 0.2  # of a trial's time, at most


class Length(NamedTuple):
    """Enough to repeat a fit: the steps that its learning rate was scheduled over, and the one that was kept."""

    planned: int
    kept: int


class Searching:
    """Stops at the deadline, or when validation error no longer falls. `report` may raise, to prune the trial."""

    def __init__(self, deadline: float, report: Callable[[float, float], None]) -> None:
        self._deadline, self._report = deadline, report
        self._best, self._stale, self._every = math.inf, 0, 1
        self._step, self._kept, self._began = 0, 1, 0.0
        self.total = 1

    @property
    def length(self) -> Length:
        return Length(self.total, self._kept)

    def steps(self, most: int) -> Iterator[int]:
        self.total, self._began = most, time.monotonic()
        while self._step < self.total and self._stale < PATIENCE:
            self._step += 1
            yield self._step

    def keeps(self, validation_rmse: Callable[[], float]) -> bool:
        now = time.monotonic()
        late = now >= self._deadline
        if not (late or self._step in (1, self.total) or self._step % self._every == 0):
            return False
        error = validation_rmse()
        if self._step == 1:
            self._plan(step_time=now - self._began, check_time=time.monotonic() - now)
        improved = error < self._best
        if improved:
            self._best, self._kept = error, self._step
        # While the learning rate is still high, the error jumps about, and a pause in its fall means little.
        self._stale = PATIENCE if late else 0 if improved or self._step < self.total / 2 else self._stale + 1
        if self._step < self.total and self._stale < PATIENCE:
            self._report(self._step / self.total, self._best)
        return improved

    def _plan(self, step_time: float, check_time: float) -> None:
        """Shorten the schedule to what the time allows: a fit cut off at a high learning rate is a poor one."""
        checks = CHECKS
        if math.isfinite(left := self._deadline - time.monotonic()):
            checks = max(min(CHECKS, int(CHECKING_SHARE * left / max(check_time, 1e-6))), 1)
            self.total = max(min(self.total, 1 + int((left - checks * check_time) / step_time)), 1)
        self._every = math.ceil(self.total / checks)


class Repeating:
    """Runs to a recorded length, and looks at no validation rows."""

    def __init__(self, length: Length) -> None:
        self.total, self._kept = length
        self._step = 0

    def steps(self, most: int) -> Iterator[int]:
        while self._step < self._kept:
            self._step += 1
            yield self._step

    def keeps(self, validation_rmse: Callable[[], float]) -> bool:
        return self._step == self._kept
