"""What a learner needs from whoever decides how long it runs."""

from collections.abc import Callable, Iterator
from typing import Protocol


class Watch(Protocol):
    total: int  # steps planned; may shrink once, after the first step, to fit a time budget

    def steps(self, most: int) -> Iterator[int]:
        """Count from 1 until the fit should stop."""

    def keeps(self, validation_rmse: Callable[[], float]) -> bool:
        """Whether the state after the current step is the one to keep so far."""
