"""The gate: a pure function from losses on the holdout to pass, fail or undecided, with reasons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtr

from softgauge.core.arrays import Floats, Ints
from softgauge.core.settings import Gate
from softgauge.evaluation.comparison import Comparison, compare

Decision = Literal["pass", "fail", "undecided"]

ROLE_NAMES = {"naive": "the naive rule", "champion": "the champion", "waiting": "the waiting challenger"}
FIRST_COVERAGE = 0.9  # of the rows that the naive rule answers
COVERAGE_SLACK = 0.005
_ADVICE = " A gain of this size needs a holdout of about"
STRICTEST_DIVISOR = 60  # bounded, so that a champion of long standing can still be beaten


@dataclass(frozen=True)
class Measure:
    """Each model's loss on each row, by role: challenger, naive, and champion and waiting where they exist."""

    name: str
    unit: Ints
    losses: Mapping[str, Floats]  # squared errors, or 0 and 1 for a rate. NaN: no answer
    is_rate: bool = False
    naive_rule: str = ""  # the name of the rule that has that role here

    def name_of(self, role: str) -> str:
        return ROLE_NAMES[role] + f" ({self.naive_rule})" * bool(role == "naive" and self.naive_rule)

    def against(self, rival: str, tail: float) -> Comparison | None:
        """A skipped row costs the challenger the worst rival's loss; a rival's falls back on the naive rule."""
        theirs = np.where(np.isnan(self.losses[rival]), self.losses["naive"], self.losses[rival])
        worst = np.fmax.reduce([losses for role, losses in self.losses.items() if role != "challenger"])
        ours = np.where(np.isnan(self.losses["challenger"]), worst, self.losses["challenger"])
        judged = np.isfinite(theirs)
        return compare(ours[judged], theirs[judged], self.unit[judged], tail, floor=0.05 * self.is_rate)


class SliceResult(BaseModel):
    name: str
    rival: str
    comparison: Comparison
    worse: bool


class Verdict(BaseModel):
    decision: Decision
    reasons: list[str]
    tested: bool = False  # chance had its say, so the next contest against this champion is stricter
    confidence: float | None = None  # two-sided, after paying for earlier contests
    comparisons: dict[str, Comparison] = {}
    slices: list[SliceResult] = []


def judge(
    overall: Measure,
    slices: Sequence[Measure],
    settings: Gate,
    *,
    sizes: tuple[int, int],
    unit_name: str = "rows",
    earlier_contests: int = 0,
) -> Verdict:
    """`sizes` bounds a holdout, in units. `earlier_contests` counts those already tested against the same champion."""
    fewest_units, most_units = sizes
    if defect := _defect(overall):
        return Verdict(decision="fail", reasons=[defect])

    # Trying every night buys many draws. Dividing the level keeps their sum small, however the holdouts overlap.
    tail = (1 - settings.confidence) / 2 / min((earlier_contests + 1) ** 3, STRICTEST_DIVISOR)
    rivals = [role for role in ROLE_NAMES if role in overall.losses]
    comparisons = {role: found for role in rivals if (found := overall.against(role, tail))}
    units = len(np.unique(overall.unit[np.isfinite(overall.losses["naive"])]))
    if units < fewest_units or len(comparisons) < len(rivals):
        reason = f"The holdout has {units} {unit_name}, and a verdict needs {fewest_units}. "
        reason += _more(fewest_units - units, overall)
        return Verdict(decision="undecided", reasons=[reason], comparisons=comparisons)

    to_beat = [role for role in rivals if role != "naive" or "champion" not in rivals]
    findings = [
        _weigh(role, comparisons[role], role in to_beat, tail, settings, overall, unit_name, most_units)
        for role in reversed(rivals)
    ]
    results = [result for role in to_beat for result in _judge_slices(slices, role, settings)]
    by_name = {measure.name: measure for measure in slices}
    for result in (result for result in results if result.worse):
        rival = by_name[result.name].name_of(result.rival)
        findings.append(("fail", f"On {result.name} it is {_gap(result.comparison.ratio)} {rival}, beyond chance."))
    order: list[Decision] = ["fail", "undecided", "pass"]
    findings.sort(key=lambda finding: order.index(finding[0]))
    decision = findings[0][0]
    return Verdict(
        decision=decision,
        # Where it failed anyway, more data would settle nothing.
        reasons=[reason.partition(_ADVICE)[0] if decision == "fail" else reason for _, reason in findings],
        tested=True,
        confidence=1 - 2 * tail,
        comparisons=comparisons,
        slices=results,
    )


def _defect(overall: Measure) -> str | None:
    if np.isinf(overall.losses["challenger"]).any():
        return "Some of its predictions are infinite."
    answerable = np.isfinite(overall.losses["naive"])
    if not answerable.any():
        return None
    coverage = {role: float(np.isfinite(losses[answerable]).mean()) for role, losses in overall.losses.items()}
    role = "champion" if "champion" in coverage else "naive"
    needed = coverage[role] - COVERAGE_SLACK if role == "champion" else FIRST_COVERAGE
    if coverage["challenger"] < needed or coverage["challenger"] == 0:
        return f"It answers {coverage['challenger']:.1%} of the holdout, and {ROLE_NAMES[role]} {coverage[role]:.1%}."
    return None


def _weigh(
    role: str,
    found: Comparison,
    to_beat: bool,
    tail: float,
    settings: Gate,
    overall: Measure,
    unit_name: str,
    most_units: int,
) -> tuple[Decision, str]:
    stated = f"Its RMSE is {_gap(found.ratio)} that of {overall.name_of(role)}"
    if found.ratio >= 1:
        return "fail", f"{stated}."
    if not to_beat:
        return "pass", f"{stated}."
    if found.ratio > 1 - settings.margin:
        return "fail", f"{stated}, short of the {settings.margin:.0%} margin."
    if found.high < 1:
        return "pass", f"{stated}, beyond chance over {found.blocks} blocks."
    # No model in service is at stake, and a gain that grows or fades with the seasons keeps the interval wide.
    if role == "naive" and found.typical < 1 - settings.margin:
        wins = sum(ratio < 1 - settings.margin for ratio in found.by_block)
        if wins == found.blocks:
            return "pass", f"{stated}, and lower in every one of {found.blocks} blocks."
        if bdtr(found.blocks - wins, found.blocks, 0.5) < tail:  # a sign test
            return "pass", f"{stated}, and lower in {wins} of {found.blocks} blocks, beyond chance."
    if found.typical >= 1:
        return "fail", f"{stated}, but only through a few stretches: in a typical block it is no better."
    needed = found.units * (math.log(found.high / found.typical) / math.log(found.typical)) ** 2
    rounded = math.ceil(float(f"{needed * 1.1:.2g}"))
    return "undecided", (
        f"{stated}, but over {found.blocks} blocks that could be chance.{_ADVICE} "
        f"{rounded:,} {unit_name}, not {found.units:,}. {_more(rounded - found.units, overall)}"
        + f" Raise `max_holdout` under [gate] too: it is {most_units:,}."
        * (rounded > most_units)
    )


def _judge_slices(slices: Sequence[Measure], rival: str, settings: Gate) -> list[SliceResult]:
    tail = (1 - settings.confidence) / 2 / max(len(slices), 1)  # or one of many slices would fail by chance
    compared = ((measure, measure.against(rival, tail)) for measure in slices)
    return [
        SliceResult(
            name=measure.name,
            rival=rival,
            comparison=found,
            worse=found.low > 1 and found.ratio > 1 + settings.slice_margin,
        )
        for measure, found in compared
        if found is not None
    ]


def _gap(ratio: float) -> str:
    return f"{abs(1 - ratio):.1%} {'below' if ratio < 1 else 'above'}"


def _more(missing: int, overall: Measure) -> str:
    # The holdout takes half of what the champion has not seen, and a fifth of everything before there is one.
    return f"About {max(missing, 1) * (2 if 'champion' in overall.losses else 5):,} more, labelled, would settle it."
