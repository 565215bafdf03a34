"""The gate: a pure function from losses on the holdout to pass, fail or undecided, with reasons."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtrit

from softgauge.core.arrays import Floats, Ints
from softgauge.core.settings import Gate
from softgauge.evaluation.comparison import MOST_BLOCKS, Comparison, compare, standard_error
from softgauge.evaluation.evidence import Evidence, gap, percent
from softgauge.evaluation.risks import Risks, tail_for_any_look
from softgauge.evaluation.seasons import Seasons

Decision = Literal["pass", "fail", "undecided"]

ROLE_NAMES = {"naive": "the naive rule", "champion": "the champion", "waiting": "the waiting challenger"}
FIRST_COVERAGE = 0.9  # of the rows that the naive rule answers
COVERAGE_SLACK = 0.005
GROWTHS = np.geomspace(1, 1000, 61)  # of a trial, among which its end is looked for


@dataclass(frozen=True)
class Measure:
    """Each model's loss on each row, by role: challenger, naive, and champion and waiting where they exist."""

    name: str
    unit: Ints
    losses: Mapping[str, Floats]  # squared errors, or 0 and 1 for a rate. NaN: no answer
    is_rate: bool = False
    naive_rule: str = ""  # the name of the rule that has that role here
    errors: Mapping[str, Floats] | None = None  # signed, by role
    season: int = 4000  # the units in which a plant shows most of its states

    def name_of(self, role: str) -> str:
        return ROLE_NAMES[role] + f" ({self.naive_rule})" * bool(role == "naive" and self.naive_rule)

    def against(self, rival: str) -> Comparison | None:
        """A skipped row costs the challenger the worst rival's loss; a rival's falls back on the naive rule."""
        theirs = np.where(np.isnan(self.losses[rival]), self.losses["naive"], self.losses[rival])
        worst = np.fmax.reduce([losses for role, losses in self.losses.items() if role != "challenger"])
        ours = np.where(np.isnan(self.losses["challenger"]), worst, self.losses["challenger"])
        judged = np.isfinite(theirs)
        return compare(ours[judged], theirs[judged], self.unit[judged], self.is_rate)

    def seasons(self, rival: str, repeated: bool) -> Seasons:
        """None are allowed for against the naive rule: a first model replaces nothing."""
        if self.errors is None or rival == "naive":
            return Seasons()
        ours, theirs = self.errors["challenger"], self.errors[rival]
        answered = np.isfinite(ours + theirs)
        return Seasons.of((ours[answered], theirs[answered]), self.unit[answered], self.season, repeated)


class SliceResult(BaseModel):
    name: str
    rival: str
    comparison: Comparison
    worse: bool
    better: bool = False


class Verdict(BaseModel):
    decision: Decision
    reasons: list[str]
    tested: bool = False  # chance had its say, so the next contest against this champion is stricter
    confident: bool = False  # it passed at `confidence`, as automatic approval requires
    tails: dict[str, float] = {}  # by rival: the risk of a false pass, after paying for earlier contests and looks
    evidence: Evidence | None = None
    comparisons: dict[str, Comparison] = {}
    slices: list[SliceResult] = []

    def goes_on_trial(self, on_trial: Evidence | None) -> bool:
        """`on_trial` is the evidence of the version that has that place now."""
        return self.decision == "undecided" and self.evidence is not None and self.evidence.displaces(on_trial)


class _Finding(NamedTuple):
    decision: Decision
    reason: str
    hopeless: bool = False  # a failure that later labels are unlikely to reverse


def judge(
    overall: Measure,
    slices: Sequence[Measure],
    settings: Gate,
    *,
    sizes: tuple[int, int],
    unit_name: str = "rows",
    earlier_contests: int = 0,
    first_look: int | None = None,
) -> Verdict:
    """`sizes` bounds a holdout, in units. `earlier_contests` counts those already tested against the same champion.

    A version on trial has `first_look`, the units of its contest. It may then be judged any number of times.
    """
    if defect := _defect(overall):
        return Verdict(decision="fail", reasons=[defect])
    rivals = [role for role in reversed(ROLE_NAMES) if role in overall.losses]
    to_beat = [role for role in rivals if role != "naive" or "champion" not in rivals]
    seasons = {role: overall.seasons(role, earlier_contests > 0 or first_look is not None) for role in rivals}
    comparisons = {role: found for role in rivals if (found := overall.against(role))}
    for role, found in comparisons.items():
        found.allowance = float(seasons[role].allowance(found.units))
        if role == "naive":  # a gain that grows and fades with the seasons is of uncertain size, but of certain sign
            found.wins = sum(ratio < 1 - settings.margin for ratio in found.by_block)
    fewest = sizes[0]
    units = comparisons["naive"].units if "naive" in comparisons else _units(overall)
    began = max(units if first_look is None else first_look, fewest)

    risks = Risks(settings.confidence, earlier_contests, None if first_look is None else max(units / began, 1))
    tails = {role: risks.tail(first_model=role == "naive") for role in to_beat}

    def evidence(role: str, **standing: Any) -> Evidence:
        needed = 1 - tails[role]
        return Evidence(rival=overall.name_of(role), needed=needed, units=units, unit_name=unit_name, **standing)

    if units < fewest or len(comparisons) < len(rivals):
        reason = f"It has met {units} {unit_name}, and a verdict needs {fewest}."
        reason += f" About {max(fewest - units, 1):,} more, labelled, would settle it."
        too_few = evidence(to_beat[0], units_needed=max(fewest, units + 1))
        return Verdict(decision="undecided", reasons=[reason], evidence=too_few, comparisons=comparisons)

    findings = [
        _weigh(comparisons[role], overall.name_of(role), settings.margin, tails[role], risks.of_dropping)
        if role in to_beat
        else _not_behind(comparisons[role], overall.name_of(role), risks.of_dropping)
        for role in rivals
    ]
    results = [result for role in to_beat for result in _judge_slices(slices, role, settings)]
    by_name = {measure.name: measure for measure in slices}
    for result in (result for result in results if result.worse):
        worse = f"{gap(result.comparison.ratio)} {by_name[result.name].name_of(result.rival)}"
        findings.append(_Finding("fail", f"On {result.name} it is {worse}, beyond chance."))
    findings.sort(key=lambda finding: ["fail", "undecided", "pass"].index(finding.decision))
    decision, stalled = findings[0].decision, findings[0].decision == "fail"
    if stalled and first_look is not None and not any(finding.hopeless for finding in findings):
        decision = "undecided"

    needs: dict[str, int | None] = dict.fromkeys(to_beat)
    if decision == "undecided" and not stalled:
        for role in to_beat:
            on_trial = replace(seasons[role], repeated=role != "naive")
            level = risks._replace(growth=1).level(first_model=role == "naive")
            needs[role] = _units_needed(comparisons[role], on_trial, level, began)
    hardest = max(to_beat, key=lambda role: (needs[role] or math.inf, -comparisons[role].certainty))
    found = comparisons[hardest]
    return Verdict(
        decision=decision,
        reasons=[finding.reason for finding in findings],
        tested=True,
        confident=decision == "pass" and all(comparisons[role].p_value < risks.tail() for role in to_beat),
        tails=tails,
        evidence=evidence(hardest, ratio=found.ratio, certainty=found.certainty, units_needed=needs[hardest]),
        comparisons=comparisons,
        slices=results,
    )


def _units(overall: Measure) -> int:
    return len(np.unique(overall.unit[np.isfinite(overall.losses["naive"])]))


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


def _stated(found: Comparison, rival: str) -> str:
    aside = f", apart from {found.gross:,} label{'s' * (found.gross > 1)} that both missed by far" * bool(found.gross)
    return f"Its RMSE is {gap(found.ratio)} that of {rival}{aside}"


def _not_behind(found: Comparison, rival: str, hopeless_tail: float) -> _Finding:
    return _Finding("pass" if found.ratio < 1 else "fail", f"{_stated(found, rival)}.", found.low(hopeless_tail) > 1)


def _weigh(found: Comparison, rival: str, margin: float, tail: float, hopeless_tail: float) -> _Finding:
    stated, hopeless = _stated(found, rival), found.low(hopeless_tail) > 1 - margin
    if found.ratio >= 1:
        return _Finding("fail", f"{stated}.", hopeless)
    if found.ratio > 1 - margin:
        return _Finding("fail", f"{stated}, short of the {margin:.0%} margin.", hopeless)
    if found.typical >= 1:
        return _Finding("fail", f"{stated}, but only through a few rows: in a typical block it is no better.", hopeless)
    certainty = f"{percent(found.certainty)} certainty, where {percent(1 - tail)} is needed"
    if found.p_value < tail:
        return _Finding("pass", f"{stated}, beyond chance over {found.blocks} blocks: {certainty}.")
    return _Finding("undecided", f"{stated}, but over {found.blocks} blocks that could be chance: {certainty}.")


def _units_needed(found: Comparison, seasons: Seasons, tail: float, first_look: int) -> int | None:
    """At which a trial would pass, if all stayed as it is."""
    units = found.units * GROWTHS
    tails = tail_for_any_look(tail, np.maximum(units / first_look, 1))
    errors = standard_error(found.variance / GROWTHS, seasons.allowance(units))
    enough = units[
        stdtrit(np.minimum(found.blocks * GROWTHS, MOST_BLOCKS) - 1, tails) * errors > math.log(found.typical)
    ]
    return max(int(float(f"{enough[0]:.2g}")), found.units + 1) if len(enough) else None


def _judge_slices(slices: Sequence[Measure], rival: str, settings: Gate) -> list[SliceResult]:
    tail = (1 - settings.confidence) / 2 / max(len(slices), 1)  # or one of many slices would fail by chance
    compared = ((measure, measure.against(rival)) for measure in slices)
    return [
        SliceResult(
            name=measure.name,
            rival=rival,
            comparison=found,
            worse=found.low(tail) > 1 and found.ratio > 1 + settings.slice_margin,
            better=found.high(tail) < 1,
        )
        for measure, found in compared
        if found is not None
    ]
