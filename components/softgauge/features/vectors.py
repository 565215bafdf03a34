"""What a kind supplies to get the tabular candidates."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.core.rows import Rows
from softgauge.core.sensor import Params
from softgauge.core.stored import Stored


@dataclass(frozen=True)
class Design:
    matrix: Floats  # (asked, features)
    baseline: Floats  # (asked, outputs): a simple estimate, which the model corrects. NaN: no estimate
    quality_flags: Mapping[str, Mask]
    flags: Floats | None = None
    compact: Floats | None = None  # fewer features, for the nonlinear learners. None: the same


class Features(Stored):
    @abstractmethod
    def design(self, rows: Rows, asked: Ints, compact: bool = False) -> Design: ...

    def lesson(self, rows: Rows, train_rows: Ints, compact: bool = False) -> Design:
        """The design matrix for training. A kind may inject faults here, so that a model learns to tolerate them."""
        return self.design(rows, train_rows, compact)

    @abstractmethod
    def groups(self, compact: bool = False) -> Ints:
        """For each feature, a number that it shares with those from the same input."""

    @abstractmethod
    def penalties(self, params: Params) -> Floats:
        """The ridge penalty on each feature."""

    def nearness(self) -> Floats | float:
        """Each compact feature's weight, within its group, in the kernel's distance between rows."""
        return 1.0
