"""Finds our columns among a plant's headers and tags."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from softgauge.errors import Refused

# As `fold` leaves them, the likeliest first.
TIME = ["time", "timestamp", "time_stamp", "datetime", "date_time", "timestring", "t_stamp", "时间", "日期时间"]
TIME += ["zeitstempel", "zeit", "date", "datum", "日期"]
TAG = ("tagname", "tag_name", "varname", "tag", "tagpath", "tag_path", "path", "variable", "name")
VALUE = ("value", "varvalue", "vvalue", "valuey")
UNIT = ("unit", "units", "engunits", "eng_units", "engineering_units", "uom", "einheit", "单位")
QUALITY = ("validity", "opcquality", "quality")


def fold(name: str) -> str:
    """Letter case, full-width forms, and spaces for underscores make no difference."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_\ufeff")


def short(name: str) -> str:
    """Without the path, the InfluxDB tags or the unit: `Strand\\T21 [°C]` is `t21`."""
    bare = re.sub(r"\s*\[[^\]]*\]$|\s+\([^)]*\)$|,[^,=]+=.*", "", unicodedata.normalize("NFKC", name).strip())
    return fold(re.split(r"[\\/\]]|\.(?!\d)", bare)[-1])


def find(header: Sequence[str], wanted: Iterable[str]) -> int | None:
    """The position of the first of `wanted` that the header has."""
    for spelling in (fold, short):
        spelt = [spelling(name) for name in header]
        if found := [spelt.index(name) for name in map(fold, wanted) if name in spelt]:
            return found[0]
    return None


class Names:
    """Remembers its matches, so that two of the plant's series can never end up as one of ours."""

    def __init__(self, ours: Iterable[str], mapping: Mapping[str, str]) -> None:
        self._exact = {name: name for name in ours if name not in mapping} | {v: k for k, v in mapping.items()}
        self._folded = {fold(theirs): name for theirs, name in self._exact.items()}
        self._claimed: dict[str, str] = {}

    def knows(self, theirs: str) -> bool:
        return fold(theirs) in self._folded or short(theirs) in self._folded

    def translate(self, header: Sequence[str], remember: bool = True) -> list[str]:
        """Our name where one matches, and otherwise theirs."""
        header = [name.strip().strip("\ufeff") for name in header]
        found = [self._exact.get(name) or self._folded.get(fold(name)) for name in header]
        taken = set(found)
        for place, theirs in enumerate(header):
            if found[place] is None and (ours := self._folded.get(short(theirs))) and ours not in taken:
                found[place] = ours
        for theirs, ours in zip(header, found, strict=True):
            if ours and remember and self._claimed.setdefault(ours, theirs) != theirs:
                raise Refused(
                    f"more than one column could be {ours}: {self._claimed[ours]!r} and {theirs!r}.",
                    "Say which under [source.columns] in the sensor file.",
                )
        return [ours or unicodedata.normalize("NFKC", theirs) for ours, theirs in zip(found, header, strict=True)]
