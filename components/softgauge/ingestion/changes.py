"""What incoming rows would do to the stored table, and which of their values must not come back."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd

from softgauge.core.sensor import Schema
from softgauge.data import partitions
from softgauge.data.partitions import Draft, Partition
from softgauge.ingestion.journal import Change, Export, Journal

SHOWN_VALUES = 20


class TableDiff:
    """Some rows beside what a table holds for them. The frames of cells leave out the columns that name a row."""

    def __init__(self, rows: pd.DataFrame, table: pd.DataFrame, schema: Schema) -> None:
        self.rows, self.table, self.schema = rows, table, schema
        self.values = rows.drop(columns=schema.row_name)
        self.is_new = pd.Series(partitions.places(table, rows, schema) < 0, index=rows.index)

    @classmethod
    def with_stored(cls, rows: pd.DataFrame, stored: Sequence[Partition], schema: Schema) -> TableDiff:
        return cls(rows, partitions.load(stored, schema, rows["time"].iloc[0], rows["time"].iloc[-1]), schema)

    @cached_property
    def old(self) -> pd.DataFrame:
        return partitions.cells_at(self.table, self.rows, self.schema)

    @cached_property
    def differs(self) -> pd.DataFrame:
        return self.values.notna() if self.table.empty else self.values.notna() & self.values.ne(self.old)

    @cached_property
    def replaces(self) -> pd.DataFrame:
        return self.differs & (False if self.table.empty else self.old.notna())

    @cached_property
    def is_news(self) -> pd.Series:
        return self.is_new if self.is_new.all() else self.is_new | self.differs.any(axis=1)

    def only(self, cells: pd.DataFrame) -> pd.DataFrame:
        """The rows that have any of these cells, blank in all others."""
        return self.rows[self.schema.row_name].join(self.values.where(cells))[cells.any(axis=1)]

    def without(self, cells: pd.DataFrame) -> TableDiff:
        left = self.values.mask(cells)
        rows = self.rows[self.schema.row_name].join(left)[left.notna().any(axis=1) | ~cells.any(axis=1)]
        return TableDiff(rows, self.table, self.schema)

    def examples(self, cells: pd.DataFrame, most: int) -> list[Change]:
        def plain(value: object) -> float | str | None:
            return value if isinstance(value, str) else None if pd.isna([value])[0] else float(str(value))

        flags = cells.to_numpy(dtype=bool)
        return [
            Change(
                time=self.rows["time"].iloc[row],
                column=cells.columns[column],
                old=plain(self.old.iloc[row, column]),
                new=plain(self.values.iloc[row, column]),
            )
            for row in np.flatnonzero(flags.any(axis=1))[:most].tolist()
            for column in np.flatnonzero(flags[row])[:most].tolist()
        ][:most]


def _by_column(cells: pd.DataFrame) -> Counter[str]:
    return Counter({str(column): int(count) for column, count in cells.sum().items() if count})


@dataclass
class Tally:
    rows_new: int = 0
    rows_changed: int = 0
    replaced: Counter[str] = field(default_factory=Counter)  # values, by column
    outdated: Counter[str] = field(default_factory=Counter)  # those that only the file's age kept from replacing any
    within_span: Counter[str] = field(default_factory=Counter)  # stored values in the span of the incoming rows
    changes: list[Change] = field(default_factory=list)
    values_held: int = 0
    held: list[Change] = field(default_factory=list)

    def store(self, incoming: TableDiff, held: pd.DataFrame | None, draft: Draft) -> pd.DataFrame:
        """Puts each value in the draft as new, repeated or held back. Returns the rows that change the table."""
        if held is not None and held.any(axis=None):
            self.values_held += int(held.sum().sum())
            self.held += incoming.examples(held, SHOWN_VALUES - len(self.held))
            draft.add(incoming.only(held), partitions.HELD)
            incoming = incoming.without(held)
        rows, is_news = incoming.rows, incoming.is_news
        self.rows_new += int(incoming.is_new.sum())
        self.rows_changed += int((is_news & ~incoming.is_new).sum())
        if not incoming.table.empty:
            self.within_span += _by_column(incoming.table.notna())
            self.replaced += _by_column(incoming.replaces)
            self.changes += incoming.examples(incoming.replaces, SHOWN_VALUES - len(self.changes))
        if not is_news.all():
            repeated = rows[incoming.schema.row_name].join(incoming.values.notna())[~is_news]
            draft.add(repeated, partitions.REPEATED)
            rows = rows[is_news]
        if len(rows):
            draft.add(rows)
        return rows


class Precedence:
    """Finds the values of one export that have been overruled: corrected, withdrawn or undone since it first gave them.

    `newer` names exports that were last changed after this one was `written`, though they were read before it. What
    they already gave by then is not newer: a lab's file goes on growing after a correction to it has been written.
    """

    def __init__(
        self,
        journal: Journal,
        name: str,
        digest: str,
        timezone: str,
        unattended: bool,
        *,
        newer: Collection[str],
        written: datetime,
    ) -> None:
        def is_same(export: Export) -> bool:
            is_named = export.name == name or (unattended and export.digest == digest)
            return is_named and export.timezone in {None, timezone}

        def is_older(export: Export) -> bool:
            return export.name in newer and export.written is not None and export.written < written

        self._journal, self._unattended = journal, unattended
        self._older = [part for entry in journal.standing for part in entry.parts_from(is_older)]
        self._own, self._undone, self._newer = list[Partition](), list[Partition](), list[Partition]()
        self.outdated = Counter[str]()  # values that gave way to newer exports, by column
        by_hand = set()
        for entry in journal.entries:
            if entry.stands:
                self._own += entry.parts_from(is_same)
                self._newer += entry.parts_from(lambda export: export.name in newer and not is_older(export))
                by_hand |= {entry.folder} if entry.record is None or entry.record.by else set()
            elif unattended:  # by hand, ingesting an undone file again is meant
                parts = entry.parts_from(is_same) if entry.record else entry.parts
                self._own += parts
                self._undone += parts
        self._by_hand = [part for part in journal.stored if part.owner in by_hand]
        self._withdrawn = [part for part in journal.stored if part.role == partitions.WITHDRAWN]

    def overruled(self, incoming: TableDiff) -> pd.DataFrame | None:
        """None where nothing can be, which spares a large first ingest the work."""
        if incoming.table.empty and not self._undone and not self._withdrawn:
            return None
        replaces, fills = incoming.replaces, incoming.differs & ~incoming.replaces
        overrules = replaces | self._last_given(self._withdrawn, incoming, fills)[0]
        was_given, held = self._last_given(self._own, incoming, overrules)
        held |= self._ever_given(self._withdrawn, incoming, incoming.differs)
        if self._unattended and (unknown := overrules & ~was_given).any(axis=None):
            # A lab may send its whole sheet under a new name each day, with the value that a person has corrected.
            corrected = TableDiff.with_stored(incoming.rows, self._by_hand, incoming.schema).old.eq(incoming.old)
            held |= self._ever_given(self._journal.stored, incoming, unknown & (corrected | fills))

        outdated = self._last_given(self._newer, incoming, overrules & ~held)[0]
        if outdated.any(axis=None):
            stored = TableDiff(
                incoming.rows[incoming.schema.row_name].join(incoming.old), incoming.table, incoming.schema
            )
            outdated &= ~self._last_given(self._older, stored, outdated)[1]
        self.outdated += _by_column(outdated)
        held |= outdated

        was_undone, same = self._last_given(self._undone, incoming, fills)
        # A row that went with an undo stays out as a whole, and comes back as a whole once the export has mended it.
        is_mended = (was_undone & ~same).any(axis=1)
        stays_out = incoming.is_new & same.any(axis=1) & ~is_mended
        return (
            held | (same & ~(incoming.is_new & is_mended).to_numpy()[:, None]) | (fills & stays_out.to_numpy()[:, None])
        )

    def _last_given(
        self, parts: Sequence[Partition], incoming: TableDiff, cells: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Which of these cells the parts gave, and which they last gave the incoming value."""
        given, same = cells & False, cells & False
        for part in reversed(self._reaching(parts, incoming, cells)):
            if not (open_cells := cells & ~given).any(axis=None):
                break
            values = self._values(part, incoming, open_cells)
            given |= open_cells & values.notna()
            same |= open_cells & values.eq(incoming.values)
        return given, same

    def _ever_given(self, parts: Sequence[Partition], incoming: TableDiff, cells: pd.DataFrame) -> pd.DataFrame:
        same = cells & False
        for part in self._reaching(parts, incoming, cells):
            same |= cells & self._values(part, incoming, cells).eq(incoming.values)
        return same

    def _reaching(self, parts: Sequence[Partition], incoming: TableDiff, cells: pd.DataFrame) -> list[Partition]:
        times = incoming.rows["time"][cells.any(axis=1)]
        return partitions.overlapping(parts, times.iloc[0], times.iloc[-1]) if len(times) else []

    def _values(self, part: Partition, incoming: TableDiff, cells: pd.DataFrame) -> pd.DataFrame:
        times = incoming.rows["time"][cells.any(axis=1)]
        given = self._journal.given(part, incoming.schema, times.iloc[0], times.iloc[-1])
        return partitions.cells_at(given, incoming.rows, incoming.schema)
