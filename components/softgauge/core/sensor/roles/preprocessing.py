"""How stored readings become usable rows. By default they are taken as they are, each at its own time."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from softgauge.core.arrays import Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.settings import Settings


class PreprocessingRole[S: Settings](SchemaRole[S]):
    derived_columns: ClassVar[tuple[str, ...]] = ()  # that `repair` adds

    @cached_property
    def period_ns(self) -> int:
        """0 for events."""
        return 0

    def wild(self, table: pd.DataFrame) -> pd.DataFrame:
        """The cells that `align` must not average with their neighbours, judged with no later period."""
        return pd.DataFrame(index=table.index)

    def align(self, table: pd.DataFrame) -> pd.DataFrame:
        """One row for each prediction. Events keep their own times."""
        return table

    def stamps(self, times: pd.Series) -> pd.Series:
        """The times of the aligned rows that these readings belong to."""
        return times

    def examples_in(self, table: pd.DataFrame) -> int:
        """About how many rows to learn from these stored rows will give."""
        return len(table)

    def transmitters(self, table: pd.DataFrame) -> list[str]:
        """The columns that each hold one instrument's readings, in which outages are looked for."""
        return self.schema.readings(table)

    def faults(self, table: pd.DataFrame, *, two_sided: bool) -> dict[str, pd.DataFrame]:
        """Cells that are within their limits and suspect all the same, by a word for the fault."""
        return {}

    def repair(self, table: pd.DataFrame, suspect: Mapping[str, pd.DataFrame], *, two_sided: bool) -> pd.DataFrame:
        """Fill blank inputs. Later rows may be used only if `two_sided`, and only up to a label's `known_at`."""
        return table

    def runs(self, table: pd.DataFrame) -> Ints:
        """Number the unbroken stretches of usable rows, from each row's past alone.

        By default, each value of the first key has one stretch.
        """
        keys = self.schema.keys
        return np.asarray(pd.factorize(table[keys[0]])[0]) if keys else np.zeros(len(table), dtype=np.int64)

    def warnings(self, rows: Rows) -> list[str]:
        """Advice on the usable rows, which validation shows to the user."""
        return []
