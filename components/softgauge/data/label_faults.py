"""Lab values that are wrong, judged by the lab values before them. Training, the contest and service share it."""

import copy
import math
from collections import deque
from collections.abc import Iterable
from itertools import groupby, islice

import numpy as np

from softgauge.core.arrays import Floats, Texts

STUCK, SLIPPED, IMPLAUSIBLE = "stuck", "off by a decimal place", "implausible"

RECENT, FEWEST = 500, 8  # runs of equal values, which show how the labels behave
FAR_SPREADS = 10  # outside the middle 90 % of those, in its own widths
BELIEVED_AFTER = {IMPLAUSIBLE: 4, SLIPPED: 12}  # different values in a row, which make it a real step
SHORTEST_STUCK, STUCK_CHANCE = 6, 1e-6
RARE = 0.05  # where repeats are, one far from the usual values is an analyser that has failed to the end of its scale
SLIPS = (10.0, 0.1, 100.0, 0.01)
DETECTION_LIMIT_VISITS = 3


class LabelCheck:
    """Takes labels in time order. A later one may change the verdict on those just before it."""

    def __init__(self, runs: Iterable[tuple[float, int]] = ()) -> None:
        """`runs` are values, each with how often it came in a row, to judge by at first."""
        self._runs = deque(runs, RECENT)
        self._value, self._length, self._fault = math.nan, 0, ""  # the run of equal values that is under way
        self._doubted: list[float] = []  # the values since the last sound one that may yet prove to be a step
        self._until_measured = 0
        self._low, self._high, self._stuck_at = -math.inf, math.inf, math.inf

    def judge(self, value: float) -> tuple[str, int]:
        """The fault, or "", and how many of the labels just before this one now have the same verdict."""
        if value == self._value:
            return self._judge_repeat()
        if self._length and not self._fault:
            self._remember(self._value, self._length)
        elif self._length > 1:
            self._doubted = []
        if self._until_measured <= 0:
            self._measure()
        self._value, self._length, self._fault = value, 1, self._far(value)
        doubted, self._doubted = self._doubted, []
        if self._fault and len(doubted) + 1 < BELIEVED_AFTER[self._fault]:
            self._doubted = [*doubted, value]
            return self._fault, 0
        if not doubted or not (self._fault or self._share_a_new_level(value, doubted[-1])):
            return "", 0
        # A real step. The old level says nothing about the new one.
        self._runs, self._fault, self._until_measured = deque(((step, 1) for step in doubted), RECENT), "", 0
        return "", len(doubted)

    def copy(self) -> LabelCheck:
        twin = copy.copy(self)
        twin._runs, twin._doubted = self._runs.copy(), self._doubted.copy()
        return twin

    def _judge_repeat(self) -> tuple[str, int]:
        self._length += 1
        if self._length == 2 and not self._fault:
            self._stuck_at = self._too_many_repeats()
        if self._fault or self._length < self._stuck_at:
            return self._fault, 0
        self._fault = STUCK
        return STUCK, self._length - 1

    def _too_many_repeats(self) -> float:
        """Coarse values repeat by chance, an analyser holds its last result, and a clean product sits at the limit."""
        value, runs = self._value, self._runs
        if len(runs) < FEWEST:
            return math.inf
        lengths = [length for _, length in runs]
        visits, count, longest = [length for seen, length in runs if seen == value], sum(lengths), max(lengths)
        if len(visits) >= DETECTION_LIMIT_VISITS and not min(runs)[0] < value < max(runs)[0]:
            return math.inf
        chance = (max(count - len(runs), sum(visits)) + 1) / (count + 2)
        if chance < RARE and self._distance(value) > self._high - self._low:
            return 2
        return max(SHORTEST_STUCK, 3 * longest, 1 + math.log(STUCK_CHANCE) / math.log(chance))

    def _far(self, value: float) -> str:
        low, high, distance = self._low, self._high, self._distance(value)
        if distance <= high - low or self._share_a_new_level(value, self._runs[-1][0]):
            return ""
        # Where the usual values span less than half a decade, none can be taken for another's slip.
        least, most = sorted((abs(low), abs(high)))
        can_tell = low * high > 0 and most < 3 * least and distance > least / 2
        if can_tell and any(self._distance(value * slip) <= min(high - low, least / 4) for slip in SLIPS):
            return SLIPPED
        return IMPLAUSIBLE if distance > FAR_SPREADS * (high - low) else ""

    def _share_a_new_level(self, value: float, other: float) -> bool:
        return abs(value - other) <= 2 * (self._high - self._low) and self._distance(value) > self._high - self._low

    def _distance(self, value: float) -> float:
        return max(self._low - value, value - self._high)

    def _remember(self, value: float, length: int) -> None:
        self._runs.append((value, length))
        self._until_measured -= 1

    def _measure(self) -> None:
        values = sorted(value for value, _ in self._runs)
        self._until_measured = len(values) // 10
        self._low, self._high = -math.inf, math.inf
        tail = math.ceil(len(values) / 20)
        if len(values) >= FEWEST and values[tail] < values[-1 - tail]:
            self._low, self._high = values[tail], values[-1 - tail]


def label_faults(labels: Floats) -> Texts:
    """For labels in time order, with NaN for none: each one's fault as the whole series shows it, or ""."""
    given = np.flatnonzero(np.isfinite(labels))
    values = labels[given].tolist()
    # The first labels have no past, so they are judged by those that follow. A stuck run must not excuse itself.
    runs = [(value, len(list(run))) for value, run in islice(groupby(values), RECENT // 5)]
    longest_usual = np.quantile([length for _, length in runs] or [0], 0.95)
    check = LabelCheck(run for run in runs if run[1] <= longest_usual)
    verdicts: list[str] = []
    for value in values:
        fault, earlier = check.judge(value)
        verdicts[len(verdicts) - earlier :] = [fault] * (earlier + 1)
    faults = np.full(len(labels), "", dtype=object)
    faults[given] = verdicts
    return faults
