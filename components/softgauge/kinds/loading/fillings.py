"""Tells one filling of a wagon from the next, and adds up each one's predictions."""

import math
from collections.abc import Mapping

import numpy as np

from softgauge.core.arrays import Floats, Ints, Texts
from softgauge.core.rows import RUN, Rows

LONGEST_PAUSE_NS = 6 * 3600 * 10**9
OPEN_AT_ONCE = 8  # fillings that a stream follows


def _goes_on(last_time: int, last_point: float, time: int, point: float) -> bool:
    """Plants reuse their loading numbers, so one also ends where its points start again, or after a long pause."""
    return point > last_point and time - last_time <= LONGEST_PAUSE_NS


def _events(rows: Rows, places: Ints | slice = slice(None)) -> zip[tuple[str, int, float]]:
    columns = rows.text("loading"), rows.time, rows.column("point")
    return zip(*(column[places].tolist() for column in columns), strict=True)


def _latest(rows: Rows) -> dict[str, tuple[int, float, int]]:
    """Each loading's last time, point and run. A step cannot afford to visit every remembered row."""
    runs = rows.values(RUN)
    ends = np.concatenate([runs[:-1] != runs[1:], [True]]).nonzero()[0]
    events = zip(_events(rows, ends), runs[ends].tolist(), strict=True)
    return {name: (time, point, run) for (name, time, point), run in events}


def numbered(rows: Rows, earlier: Rows | None = None) -> Ints:
    """A number for each row's filling, rising with its start, and carrying on from the runs of `earlier`."""
    latest = _latest(earlier) if earlier else {}
    newest, numbers = max((run for _, _, run in latest.values()), default=-1), []
    for name, time, point in _events(rows):
        if (last := latest.get(name)) and _goes_on(last[0], last[1], time, point):
            run = last[2]
        else:
            run = newest = newest + 1
        latest[name] = time, point, run
        numbers.append(run)
    return np.array(numbers, dtype=np.int64)


class Totals:
    def __init__(self) -> None:
        # The last time and point, the total, and the point that the total has been whole up to.
        self._open: dict[str, tuple[int, int, float, int]] = {}

    def __call__(
        self, times: Ints, keys: Mapping[str, np.ndarray], values: Floats, reasons: Texts
    ) -> dict[str, Floats]:
        totals = []
        columns = (keys["loading"], times, keys["point"], values[:, 0])
        for row, (name, time, point, mass) in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            last = self._open.pop(name, None)
            # Points may be numbered from 0 or from 1.
            total, reached = last[2:] if last and _goes_on(last[0], last[1], time, point) else (0.0, -int(point == 0))
            totals.append(total + mass)
            if not math.isnan(mass):
                total, reached = total + mass, reached + 1
                if reached < point and not reasons[row]:
                    reasons[row] = "total_t lacks earlier points of this loading"
            self._open[name] = time, point, total, reached
            if not last and len(self._open) > 100 * OPEN_AT_ONCE:
                del self._open[next(iter(self._open))]
        return {"total_t": np.array(totals)}
