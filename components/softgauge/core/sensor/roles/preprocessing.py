"""How stored readings become usable rows. By default they are taken as they are, each at its own time."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar, final

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Mask, any_of
from softgauge.core.rows import RUN, Rows, nanoseconds
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.settings import Settings


class PreprocessingRole[S: Settings](SchemaRole[S]):
    derived_columns: ClassVar[tuple[str, ...]] = ()  # that `derive` and `repair` add. Their names start with a tilde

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

    def period_ends(self, times: Ints) -> Ints:
        """The times of the aligned rows that these readings belong to. Events keep their own."""
        return times

    @final
    def stamps(self, times: pd.Series) -> pd.Series:
        """`period_ends` for a table's column."""
        own = nanoseconds(times)
        return times + (self.period_ends(own) - own).astype("timedelta64[ns]").astype("timedelta64[us]")

    @property
    def takes_labels_alone(self) -> bool:
        """Whether it must read labels to tell their rows from rows of readings."""
        return False

    def labels_alone(self, rows: Rows) -> Mask:
        """Rows that only bring a label for an earlier row, and so get no answer of their own."""
        return np.zeros(len(rows), dtype=bool)

    def rows_of_labels(self, labels: Ints, readings: Ints) -> tuple[Ints, Mask]:
        """The time of the aligned row that each label belongs to, and whether it has one. Both times are in order."""
        return self.period_ends(labels), np.ones(len(labels), dtype=bool)

    @property
    def most_bridged(self) -> float:
        """Missing periods in a row that `align` may fill in."""
        return np.inf

    def needs_aligning(self, times: Ints) -> bool:
        """Whether `wild` and `align` may do more to these rows than give them their `period_ends`."""
        if not self.period_ns:
            return type(self).align is not PreprocessingRole.align
        return len(times) > 1 and any_of(np.diff(self.period_ends(times)) != self.period_ns)

    def examples_in(self, table: pd.DataFrame) -> int:
        """About how many rows to learn from these stored rows will give."""
        return len(table)

    def transmitters(self, table: pd.DataFrame) -> list[str]:
        """The columns that each hold one instrument's readings, in which outages are looked for."""
        return self.schema.readings(table)

    def faults(self, rows: Rows, readings: Sequence[str], first: int, *, two_sided: bool) -> dict[str, pd.DataFrame]:
        """Cells of the `readings` that are within their limits and suspect all the same, by a word for the fault.

        The rows before `first` need not be judged. It is empty if no other row is suspect.
        """
        return {}

    def repair(self, table: pd.DataFrame, suspect: Mapping[str, pd.DataFrame], *, two_sided: bool) -> pd.DataFrame:
        """Fill blank inputs. Later rows may be used only if `two_sided`, and only up to a label's `known_at`.

        It is asked only when some reading is blank or suspect.
        """
        return table.assign(**self.derive(Rows(table)))

    def derive(self, rows: Rows) -> dict[str, Floats]:
        """The `derived_columns` of rows that need no repair, each from its own row."""
        return {}

    def run_numbers(self, rows: Rows, recent: Rows | None = None) -> Ints:
        """Number the unbroken stretches of usable rows from each row's past alone, carrying on from `recent`.

        By default, each value of the first key has one stretch.
        """
        if not (keys := self.schema.keys):
            return np.zeros(len(rows), dtype=np.int64)
        known = dict(zip(recent.values(keys[0]).tolist(), recent.values(RUN).tolist(), strict=True)) if recent else {}
        unused = max(known.values(), default=-1) + 1 - len(known)
        return np.array([known.setdefault(key, unused + len(known)) for key in rows.values(keys[0]).tolist()], np.int64)

    @final
    def runs(self, table: pd.DataFrame) -> Ints:
        return self.run_numbers(Rows(table))

    def warnings(self, rows: Rows) -> list[str]:
        """Advice on the usable rows, which validation shows to the user."""
        return []
