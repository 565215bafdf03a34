"""Reads the rows that a caller hands to a predictor, once for both scoring and the log of steps."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from softgauge.core.rows import STOPPED, Rows, nanoseconds
from softgauge.core.sensor import Schema
from softgauge.core.settings import Source
from softgauge.data.array_rows import Columns
from softgauge.data.partitions import merge
from softgauge.errors import Refused
from softgauge.inference.plain_rows import PlainRows, Records
from softgauge.io.readers.names import Names
from softgauge.io.readers.reading import Reader

MOST_OTHER_KEYS = 50  # that the model does not read. Some may be a long layout's, or a quality code


@dataclass
class Step:
    rows: Rows  # with the model's columns
    records: Callable[[], list[dict[str, Any]]]  # with all that were read, and times in nanoseconds
    only_labels: bool = False
    set_aside: pd.DataFrame | None = None  # the line and reason of each row that could not be read


class StepReader:
    def __init__(self, schema: Schema, source: Source, columns: Columns) -> None:
        self._schema, self._source, self._plain = schema, source, PlainRows(schema, source, columns)

    def read(self, given: pd.DataFrame | Records, partial: bool, others: bool = False) -> Step:
        """`partial` takes labels alone, or some of a long layout's tags. `others` keeps columns beyond the model's."""
        if len(given) and not (len(given.columns) if isinstance(given, pd.DataFrame) else all(given)):
            raise Refused("A row has no cells.")
        if (rows := self._plain.read(given)) is not None:
            return Step(rows, lambda: self._plain.renamed(given, rows.time))
        frame, schema = given if isinstance(given, pd.DataFrame) else self._tabulated(given), self._schema
        whole, reader, pieces = self._pieces(frame, partial, others)
        table, set_aside = merge(pieces, schema), reader.account.lines_set_aside()
        if table.empty and len(set_aside):
            raise Refused(f"No row can be scored: {set_aside['reason'].iloc[0]}.")
        logged = table if whole is pieces else merge(whole, schema)
        readings = {*schema.known, STOPPED} - {*schema.row_name, *schema.labels, *schema.text}
        return Step(
            Rows(inputs(table, schema)),
            lambda: logged.assign(time=nanoseconds(logged["time"])).to_dict("records"),  # type: ignore[arg-type,return-value]
            only_labels=all(readings.isdisjoint(piece.columns) for piece in pieces),
            set_aside=set_aside,
        )

    def _pieces(
        self, frame: pd.DataFrame, partial: bool, others: bool
    ) -> tuple[list[pd.DataFrame], Reader, list[pd.DataFrame]]:
        """The pieces with every column that is kept; and the reader and the pieces that decide what is scored."""

        def read(schema: Schema) -> tuple[Reader, list[pd.DataFrame]]:
            reader = Reader(schema, self._source, allow_partial=partial)
            return reader, list(reader.frame(frame)) if len(frame) else []

        whole = None
        if others and len(frame):
            with suppress(Refused):  # perhaps for a column that this model does not read
                reader, whole = read(replace(self._schema, open_ended=True))
                # Other columns must not decide which rows there are, or how the model's own are understood.
                is_simple = reader.shape.layout == "wide" and not reader.account.set_aside
                has_others = any(name not in self._schema.known for name in reader.columns)
                if not has_others or (is_simple and reader.converter.decimal != ","):
                    return whole, reader, whole
        reader, pieces = read(self._schema)
        return pieces if whole is None else whole, reader, pieces

    def _tabulated(self, rows: Records) -> pd.DataFrame:
        """If each row had a key of its own, a column for every key would take quadratic time."""
        counts = Counter(key for row in rows for key in row)
        if len(counts) * len(rows) <= 2 * counts.total():
            return pd.DataFrame(rows)
        names = Names(self._schema.known, self._source.columns)
        unwanted = set([key for key, _ in counts.most_common() if not names.knows(str(key))][MOST_OTHER_KEYS:])
        kept = [key for key in counts if key not in unwanted]
        if len(kept) > 2 * len(self._schema.known) + 2 * MOST_OTHER_KEYS:
            raise Refused("The rows spell the sensor's columns in too many ways.")
        return pd.DataFrame(rows, columns=kept)


def inputs(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    return table.reindex(columns=[*schema.known, *[STOPPED] * (STOPPED in table)])
