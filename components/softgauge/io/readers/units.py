"""The units that an export names, and the check that a column keeps its unit from one export to the next."""

import re
import unicodedata
from collections.abc import Collection, Mapping

from softgauge.errors import Refused
from softgauge.io.readers.names import fold

_SUFFIX = re.compile(r"(.+?)\s*(\[[^\]]*\]|\([^)]*\))")
# Round brackets also hold words like "south", so what is in them must look like a unit.
_UNIT = re.compile(
    r"(?i).*[°%‰].*|\w{1,4}(/\w{1,4})+|deg\w* ?[cfk]?|celsius|fahrenheit|kelvin|[cfk]|[mk]?(bar|pa|psi)[ag]?"
    r"|[mk]?(wh?|v|j|g|m|l|hz)|ma|cm|ft|in|t|lbs?|gal|m3|mmh2o|mmhg|pp[mb]|rpm|[tkg]p[hm]|ms|min|h"
)
_SPELLINGS = {"celsius": "c", "fahrenheit": "f", "kelvin": "k", "percent": "%", "pct": "%", "tph": "t/h"}


def in_name(name: str) -> str | None:
    """`temp [°C]` and `temp (°C)` are in °C. `T[1]` and `T (south)` name no unit."""
    found = _SUFFIX.fullmatch(_tidy(name))
    return in_cell(found[2]) if found else None


def in_cell(text: str) -> str | None:
    text = _tidy(text)
    unit = text.strip("[]() ")
    is_unit = _UNIT.fullmatch(unit) or (text.startswith("[") and re.search(r"[^\W\d_]", unit))
    return unit if is_unit else None


def same(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def check(
    given: Mapping[str, str], columns: Collection[str], remembered: Mapping[str, str], spellings: Mapping[str, str]
) -> None:
    """`given` and `columns` are an export's. `spellings` has the sensor's columns, with what exports call each."""
    for column, unit in given.items():
        if column in remembered and not same(remembered[column], unit):
            raise _refusal(column, unit, remembered[column])
    # Where the unit is part of a column's name, another unit looks like another column.
    absent = {_stem(theirs): theirs for ours, theirs in spellings.items() if ours not in columns and in_name(theirs)}
    for column in columns if absent else ():
        named, expected = in_name(column), absent.get(_stem(column), "")
        if column not in spellings and named and (usual := in_name(expected)) and not same(usual, named):
            raise _refusal(expected, named, usual)


def _refusal(column: str, unit: str, usual: str) -> Refused:
    return Refused(
        f"it gives {column} in {unit}, and the sensor has it in {usual}.",
        f"Export it in {usual}. If only the unit's name has changed, ingest the file with --force.",
    )


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text.replace("º", "°")).strip()


def _stem(name: str) -> str:
    return fold(_SUFFIX.sub(r"\1", _tidy(name)))


def _plain(unit: str) -> str:
    unit = re.sub(r"[\s^.]", "", _tidy(unit))
    unit = re.sub(r"^M(?=(?i:wh?|pa|v|j)$)", "mega", unit).casefold()  # the one place where letter case counts
    unit = re.sub(r"^(°|deg(rees?)?)(?=.)", "", unit).replace("/hr", "/h")
    return _SPELLINGS.get(unit, unit)
