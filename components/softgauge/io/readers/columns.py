"""Converts one export's columns, and keeps account of every row and cell that is not kept."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.core.sensor import Schema
from softgauge.core.settings import Source
from softgauge.errors import Refused
from softgauge.io.readers import units
from softgauge.io.readers.numbers import as_text, is_text, read_numbers

CUT_SHORT = "resize to show all values"  # PI DataLink's words for a range that was too small
MISSPELT_SHARE = 0.5  # beyond it we are misreading a format, not meeting a sensor's bad spell


@dataclass
class Account:
    rows_kept: int = 0
    set_aside: list[pd.DataFrame] = field(default_factory=list)  # line and reason
    gaps: Counter[str] = field(default_factory=Counter)  # cells, by column
    words: Counter[str] = field(default_factory=Counter)  # what stood in them
    ignored: dict[str, None] = field(default_factory=dict)  # columns, in order
    units: dict[str, str] = field(default_factory=dict)  # by column, where the export names one
    simulated: bool = False

    def note_unit(self, column: str, unit: str | None) -> None:
        if unit and not units.same(first := self.units.setdefault(column, unit), unit):
            raise Refused(f"it gives {column} both in {first} and in {unit}.", "Export it in one unit.")

    def lines_set_aside(self) -> pd.DataFrame:
        nothing = pd.DataFrame({"line": pd.Series(dtype="int64"), "reason": pd.Series(dtype="str")})
        return pd.concat([nothing, *self.set_aside]).sort_values("line", kind="stable", ignore_index=True)


class Converter:
    def __init__(self, schema: Schema, source: Source, account: Account) -> None:
        self._schema, self._source, self.account = schema, source, account
        self.decimal = source.decimal

    def text(self, name: str, column: Any, line: Ints) -> pd.Series:
        text: pd.Series = as_text(column).to_pandas().astype("str")
        if (digits := self._schema.digits.get(name)) is None:
            return text
        if (rounded := text.str.fullmatch(r"\d[.,]?\d*[eE]\+?\d+")).any():
            raise Refused(
                f"{name} {text[rounded].iloc[0]!r} (line {line[rounded.argmax()]}) is in scientific notation.",
                "It has lost digits. Format that column as text, and export it again.",
            )
        text = text.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
        return text.mask(
            text.str.fullmatch(rf"\d{{{digits - 1}}}"), "0" + text
        )  # a spreadsheet dropped the leading zero

    def numbers(self, name: str, column: Any, timed: Mask, bad: Mask | None) -> Floats | None:
        """None for a column of text, which is no input."""
        if is_text(column) and not timed.all():  # so that a row of units is not counted among the words
            column = pc.if_else(pa.array(timed), column, None)
        values, words = read_numbers(column, self.decimal)
        if words:
            refuse_if_cut_short(words)
            read = int(np.isfinite(values).sum())
            misspelt = Counter({word: count for word, count in words.items() if re.match(r"[-+(]?[.,]?\d", word)})
            numeric = Counter(
                {word: count for word, count in misspelt.items() if re.fullmatch(r"[-+]?\d*[.,][\d.,]+", word)}
            )
            if (misspelt if name in self._schema.known else numeric).total() > MISSPELT_SHARE * (
                misspelt.total() + read
            ):
                raise Refused(
                    f"column {name!r} holds text such as {next(iter(misspelt))!r}, not numbers.",
                    "Check `decimal` under [source] in the sensor file.",
                )
            if not read and name not in self._schema.known:
                self.account.ignored[name] = None
                return None
        for word, dropped in (
            ("bad quality", bad),
            ("a value listed as missing", np.isin(values, self._source.missing) if self._source.missing else None),
        ):
            if dropped is not None and (count := int((dropped & timed & np.isfinite(values)).sum())):
                values, words[word] = np.where(dropped, np.nan, values), count
        if words:
            self.account.gaps[name] += words.total()
            self.account.words.update({word[:60]: count for word, count in words.most_common(50)})
        return values


def refuse_if_cut_short(words: Iterable[str]) -> None:
    if any(CUT_SHORT in word.lower() for word in words):
        raise Refused(
            "it says 'Resize to show all values': the export was cut short.", "Resize the range, and save it again."
        )
