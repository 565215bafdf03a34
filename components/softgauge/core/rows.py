"""Rows in time order, and how each one finds its own past."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Mask, Texts, any_of

# Columns that softgauge adds to a table start with a tilde, apart from any plant's names.
REPAIRED = "~repaired"  # what was filled in on this row, or ""
SET_ASIDE = "~set_aside"  # why the row cannot be used, or ""
STOPPED = "~stopped"  # 1 where the historian says that it stopped logging
RUN = "~run"  # rows that follow one another with no gap share a number


def nanoseconds(times: pd.Series) -> Ints:
    return np.asarray(times.dt.as_unit("ns").astype("int64"))


def table_columns(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Text gets its type even where it is all blank."""
    return {name: pd.array(own, dtype="str") if own.dtype == object else own for name, own in arrays.items()}


class RunIndex:
    """Index arithmetic over interleaved runs, so that no window crosses a gap, a radar or a wagon."""

    def __init__(self, run: Ints) -> None:
        self.run = run
        if len(run) and not any_of(run != run[0]):
            self._by_run = self._rank = np.arange(len(run))
            self.position: Ints = self._rank.copy()  # earlier rows in the run
            return
        self._by_run = np.argsort(run, kind="stable")
        self._rank = np.empty_like(self._by_run)
        self._rank[self._by_run] = np.arange(len(run))
        self.position = self._rank - np.searchsorted(run[self._by_run], run)

    def back(self, rows: Ints, lags: Ints) -> Ints:
        """(rows, lags): the row that many steps earlier, or the run's first where it is too short."""
        earlier = np.maximum(self.position[rows, None], 0)
        steps = np.minimum(lags, earlier)
        return np.asarray(self._by_run[self._rank[rows, None] - steps])

    def running_sums(self, values: Floats) -> Floats:
        """Within each run, up to and with each row."""
        sums = np.concatenate([[0.0], np.cumsum(values[self._by_run])])
        return np.asarray(sums[self._rank + 1] - sums[self._rank - self.position])

    def runs(self) -> list[Ints]:
        return [*np.split(self._by_run, np.flatnonzero(self.position[self._by_run] == 0))[1:]]


class Rows:
    """A table of rows. Trials share one, so what they derive from it is worked out once.

    A model should predict through the methods here, not from `table`, which a stream would have to build for it.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table.reset_index(drop=True)
        self._derived: dict[Hashable, Any] = {}
        self._per_row: dict[Hashable, list[np.ndarray]] = {}  # the first array says which rows are done

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def time(self) -> Ints:
        return nanoseconds(self.table["time"])

    @cached_property
    def history(self) -> RunIndex:
        return RunIndex(self.values(RUN))

    @property
    def names(self) -> list[str]:
        """Of the columns."""
        return list(self.table.columns)

    def has(self, name: str) -> bool:
        return name in self.table

    def values(self, name: str) -> np.ndarray:
        """A column in its own type, and `time` in nanoseconds. It may not be changed."""
        return self.time if name == "time" else self.table[name].to_numpy()

    def column(self, name: str) -> Floats:
        return self.table[name].to_numpy(dtype=np.float64)

    def matrix(self, names: Sequence[str], dtype: Any = np.float64) -> Floats:
        return self.table[list(names)].to_numpy(dtype=dtype)

    def text(self, name: str) -> Texts:
        return np.array(self.table[name].to_numpy(dtype=object))

    def assign(self, **columns: np.ndarray) -> Rows:
        """New rows, with these columns replaced or added. They are given as `values` returns them."""
        given = table_columns(columns)
        if "time" in given:
            given["time"] = pd.to_datetime(given["time"], utc=True).as_unit("us")
        replaced = self.table.assign(**{name: given.pop(name) for name in columns if self.has(name)})
        return Rows(pd.concat([replaced, pd.DataFrame(given)], axis=1) if given else replaced)

    def take(self, kept: Ints | Mask) -> Rows:
        return Rows(self.table.iloc[kept])

    def per_row(self, key: Hashable, needed: Ints, compute: Callable[[Ints], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Arrays with a row for each of these rows, filled at least where `needed`. No row is computed twice."""
        known = self._per_row.get(key)
        missing = needed if known is None else needed[~known[0][needed]]
        if known is None or len(missing):
            found = [np.ones(len(missing), dtype=bool), *compute(missing)]
            known = known or [np.zeros((len(self), *array.shape[1:]), array.dtype) for array in found]
            for array, values in zip(known, found, strict=True):
                array[missing] = values
            self._per_row[key] = known
        return known[1:]

    def in_this_step[T](self, key: Hashable, asked: Ints, compute: Callable[[], T]) -> T:
        """For what a blend's members share. Only a stream's rows keep it: a search's would fill up with it."""
        return compute()

    def derived[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._derived:
            self._derived[key] = compute()
        return cast(T, self._derived[key])
