"""What a kind adds to the comparison of models, to the report and to monitoring."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import pandas as pd

from softgauge.core.arrays import Mask
from softgauge.core.sensor.candidate import Training
from softgauge.core.sensor.model import Mean, Model
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.settings import Settings


@dataclass(frozen=True)
class Slice:
    """A part of the holdout on which a challenger must not be worse."""

    group: str
    name: str
    rows: Mask
    output: int | None = None  # None: all outputs
    measure: Literal["error", "unit total", "missed flags"] = "error"


class EvaluationRole[S: Settings](SchemaRole[S]):
    naive_rule: ClassVar[str] = "the mean"  # as the report names it
    naive_half_lives: ClassVar[tuple[float, ...]] = (64.0,)  # in labels, of the naive rule's correction
    unit_name: ClassVar[str] = "rows"  # plural
    default_holdout: ClassVar[tuple[int, int]] = (30, 4000)  # the smallest and largest holdout, in `unit_name`
    slice_groups: ClassVar[tuple[str, ...]] = ()

    @property
    def holdout_units(self) -> tuple[int, int]:
        gate = self.settings.gate
        return gate.min_holdout or self.default_holdout[0], gate.max_holdout or self.default_holdout[1]

    def naive(self, training: Training) -> Model:
        """The baseline that a first model must beat. A kind with several outputs needs one of its own."""
        return Mean(value=float(training.labels.values[training.train_rows].mean()))

    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]:
        return []

    def signals(self, table: pd.DataFrame) -> pd.DataFrame:
        """The series that monitoring watches, from a table of a model's inputs."""
        return table[self.schema.readings(table)]

    def substituted(self, table: pd.DataFrame, other: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """`table` with one input at a time taken from `other`, so that the report can measure its importance."""
        for name in (name for name in table.columns if name not in self.schema.row_name and not name.startswith("~")):
            yield name, table.assign(**{name: other[name]})
