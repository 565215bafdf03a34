"""Finds the wind boxes' thermocouples among an export's columns."""

import re
from collections import defaultdict

from softgauge.core.sensor import Line
from softgauge.errors import Refused, name_some
from softgauge.io.readers.names import fold, short

_BOX = re.compile(r"(?:wind_?box|box|wb|bellows?)\D{0,12}(\d{1,2})(?!\d)|(\d{1,2})[#号]?风箱|^te?_?(\d{1,2})(?!\d)")
_NO_TEMPERATURE = re.compile(r"press|suction|vacuum|flow|damper|压|流量")


def windboxes(names: list[str]) -> list[Line]:
    boxes: defaultdict[int, list[str]] = defaultdict(list)
    for name in names:
        if (found := _BOX.search(short(name)) or _BOX.search(fold(name))) and not _NO_TEMPERATURE.search(fold(name)):
            boxes[int(found[1] or found[2] or found[3])].append(name)
    if len(boxes) < 4:
        raise Refused(
            f"The fit needs at least four wind boxes, and {len(boxes)} were found among {name_some(names)}.",
            "If they have other names, list them as `columns` under [windboxes] in a sensor file of your own.",
        )
    numbers = sorted(boxes)
    return [
        ("columns", [boxes[number] if len(boxes[number]) > 1 else boxes[number][0] for number in numbers], ""),
        ("positions", numbers, "box numbers: put each one's distance along the strand, for an answer in metres"),
    ]
