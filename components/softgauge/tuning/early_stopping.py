"""Decides how long each iterative fit runs: by the clock and validation error at first, by the record afterwards."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from softgauge.core.early_stopping import Check

CHECKS = 12  # validation checks in one fit
PATIENCE = 4  # checks without a gain
CHECKING_SHARE = 0.2  # of a trial's time, at most
PRUNING_RATIO = 2.0  # times a rival's error, half-way through a fit


class Pruned(Exception):
    """The trial is too far behind, or too late, to be worth finishing."""


class Length(NamedTuple):
    """Enough to repeat a fit: the steps that its learning rate was scheduled over, and the one that was kept."""

    planned: int
    kept: int


class Searching:
    """Stops when its time is up, or when validation error no longer falls. Writes that error into `curve`."""

    def __init__(self, seconds: float, deadline: float, bar: float, curve: dict[int, float]) -> None:
        self._seconds, self._deadline, self._bar, self._curve = seconds, deadline, bar, curve
        self._best, self._stale, self._every = math.inf, 0, 1
        self._step, self._kept, self._began = 0, 1, 0.0
        self.total = 1

    @property
    def length(self) -> Length:
        return Length(self.total, self._kept)

    def steps(self, most: int) -> Iterator[int]:
        self.total, self._began = most, time.time()
        self._deadline = min(self._deadline, self._began + self._seconds)  # from now, or imports would use it up
        while self._step < self.total and self._stale < PATIENCE:
            self._step += 1
            yield self._step

    def keeps(self, check: Check | None) -> bool:
        now = time.time()
        late = now >= self._deadline
        if not (late or self._step in (1, self.total) or self._step % self._every == 0):
            return False
        error = check() if check else math.nan
        if self._step == 1:
            self._plan(step_time=now - self._began, check_time=time.time() - now)
        improved = error < self._best or math.isnan(error)
        if improved:
            self._best, self._kept = min(self._best, error), self._step
        # While the learning rate is still high, the error jumps about, and a pause in its fall means little.
        self._stale = PATIENCE if late else 0 if improved or self._step < self.total / 2 else self._stale + 1
        if math.isfinite(self._best):
            self._curve[self._step * CHECKS // self.total] = self._best
            if self.total / 2 <= self._step < self.total and self._best > PRUNING_RATIO * self._bar:
                raise Pruned
        return improved

    def _plan(self, step_time: float, check_time: float) -> None:
        """Shorten the schedule to what the time allows: a fit cut off at a high learning rate is a poor one."""
        checks = CHECKS
        if math.isfinite(left := self._deadline - time.time()):
            checks = max(min(CHECKS, int(CHECKING_SHARE * left / max(check_time, 1e-6))), 1)
            self.total = max(min(self.total, 1 + int((left - checks * check_time) / max(step_time, 1e-6))), 1)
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

    def keeps(self, check: Check | None) -> bool:
        return self._step == self._kept
