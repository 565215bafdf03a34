"""Cells into numbers. A word is a counted gap, never a number."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from softgauge.core.arrays import Floats
from softgauge.errors import Refused

Decimal = Literal[".", ","]

JUNK = 1e19  # historians write values like 1e30 for "bad", and no instrument reads them
SAMPLE_ROWS = 400
_EXPONENT = r"([eE][-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{0,2}(%s\d{3})+"
_SPELLINGS = {
    mark: rf"^({_GROUPED % group}|[-+]?\d*)(\{mark}\d*)?{_EXPONENT}$"
    for mark, group in ((".", "[, ']"), (",", "[. ']"))
}
_UNIT = re.compile(r"[-+]?[\d.,]*\d ?([^\d\s.,+\-)eE][^\d]{0,7}\d?)")


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def as_text(column: Any) -> Any:
    """Trimmed, and null where blank."""
    text = pc.utf8_trim_whitespace(column if is_text(column) else column.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def find_decimal(columns: Iterable[Any]) -> Decimal | None:
    """The decimal mark that the cells bear out, or None if they show none."""
    votes: Counter[Decimal] = Counter()
    doubtful = None
    for column in filter(is_text, columns):
        sample = column[:: max(len(column) // SAMPLE_ROWS, 1)].drop_null()
        sample = _tidy(sample.filter(pc.match_substring_regex(sample, "[.,]")))
        if len(sample):
            point, comma = (pc.match_substring_regex(sample, _SPELLINGS[mark]) for mark in (".", ","))
            votes.update({".": pc.sum(pc.and_not(point, comma)).as_py(), ",": pc.sum(pc.and_not(comma, point)).as_py()})
            either = sample.filter(pc.and_(pc.and_(point, comma), pc.match_substring(sample, ",")))
            doubtful = either[0].as_py() if len(either) else doubtful
    if votes.total():
        return votes.most_common(1)[0][0]
    if doubtful:
        raise Refused(
            f"in {doubtful!r}, the comma could mark decimals or thousands.",
            'Set `decimal` under [source] to "," or ".".',
        )
    return None


def read_numbers(column: Any, decimal: Decimal | None) -> tuple[Floats, Counter[str]]:
    """Finite numbers or NaN, and what stood in the cells that held anything else."""
    words: Counter[str] = Counter()
    if pa.types.is_float32(column.type) and not _is_whole(column):
        # By its shortest spelling: widened directly, 0.85 would break a limit of 0.85.
        column, decimal = column.cast(pa.string()), "."
    if not (is_text(column) or pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column, decimal = column.cast(pa.string()), "."
    try:
        if is_text(column) and decimal == ",":
            raise pa.ArrowInvalid("1.234 would be misread")
        parsed = column.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        parsed, words = _read_spelt(as_text(column), decimal or ".")
    values = parsed.to_numpy(zero_copy_only=False)
    if (junk := np.abs(values) >= JUNK).any():
        words["a value beyond 1e19"] += int(junk.sum())
        values = np.where(junk, np.nan, values)
    return values, words


def _read_spelt(text: Any, decimal: Decimal) -> tuple[Any, Counter[str]]:
    cells = pc.dictionary_encode(text)  # readings repeat, and each spelling is worked on once
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    spelt = _without_unit(_tidy(cells.dictionary))
    for word, number in (("true", "1"), ("false", "0")):
        spelt = pc.if_else(pc.equal(pc.utf8_lower(spelt), word), number, spelt)
    valid = pc.and_(
        pc.match_substring_regex(spelt, _SPELLINGS[decimal]), pc.match_substring_regex(spelt, r"^[-+]?[.,]?\d")
    )
    plain = pc.replace_substring_regex(spelt, "[, ']|^\\+" if decimal == "." else "[. ']|^\\+", "")
    numbers = pc.if_else(valid, pc.replace_substring(plain, ",", "."), None).cast(pa.float64())
    counts = pc.value_counts(text.filter(pc.invert(valid.take(cells.indices)))).to_pylist()
    return numbers.take(cells.indices), Counter({entry["values"]: entry["counts"] for entry in counts})


def _tidy(text: Any) -> Any:
    """Full-width digits, no-break spaces, and the ways to write a minus."""
    text = pc.utf8_normalize(pc.utf8_trim_whitespace(text), "NFKC")
    return pc.replace_substring_regex(pc.replace_substring(text, "−", "-"), r"^\(([\d., ]+)\)$|^([\d., ]+)-$", r"-\1\2")


def unit_in_cells(column: Any) -> str | None:
    if (
        not is_text(column)
        or not pc.any(pc.match_substring_regex(head := column[:SAMPLE_ROWS], r"\d ?[^\d.,]")).as_py()
    ):
        return None
    return _usual_unit(_tidy(head.drop_null()))


def _without_unit(spelt: Any) -> Any:
    unit = _usual_unit(spelt)
    return pc.replace_substring_regex(spelt, rf" ?\Q{unit}\E$", "") if unit else spelt


def _usual_unit(spelt: Any) -> str | None:
    """Only a unit that nearly every number has: a lone "5 k" is not a 5."""
    sample = [cell for cell in spelt[:SAMPLE_ROWS].to_pylist() if re.match(r"[-+]?[.,]?\d", cell)]
    units = Counter(found[1] for cell in sample if (found := _UNIT.fullmatch(cell)))
    return next((unit for unit, count in units.most_common(1) if count >= 0.9 * len(sample)), None)


def _is_whole(column: Any) -> bool:
    return pc.all(pc.equal(pc.floor(column), column)).as_py() is not False
