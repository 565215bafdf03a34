"""The columns of a sensor's table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

Bounds = Mapping[str, tuple[float, float]]  # the lowest and highest value that the suite allows in each column
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Schema:
    """The columns of a kind's table, besides `time`."""

    inputs: tuple[str, ...]  # a row that still lacks one after repair is set aside
    keys: tuple[str, ...] = ()  # with `time`, they name a row
    optional: tuple[str, ...] = ()  # the column must exist, but a model copes with blanks
    labels: tuple[str, ...] = ()  # may be absent or blank. The first is the one that is predicted
    text: tuple[str, ...] = ()
    digits: Mapping[str, int] = field(default_factory=dict)  # text columns that are numbers of a fixed length
    open_ended: bool = False  # every other numeric column is an input too
    input_dtype: str = "float64"

    @property
    def row_name(self) -> list[str]:
        return ["time", *self.keys]

    @property
    def required(self) -> list[str]:
        return [*self.row_name, *self.inputs, *self.optional]

    @cached_property
    def known(self) -> dict[str, None]:
        """Every column with a name of ours, as an ordered set."""
        return dict.fromkeys([*self.required, *self.labels])

    def readings(self, table: pd.DataFrame) -> list[str]:
        """The numeric inputs that `table` has."""
        return self.readings_among(table.columns)

    def readings_among(self, columns: Iterable[str]) -> list[str]:
        others = {*self.row_name, *self.labels, *self.text}
        return [name for name in columns if name not in others and not name.startswith("~")]
