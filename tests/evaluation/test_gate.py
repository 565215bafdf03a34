import numpy as np
import pandas as pd
import pytest
from scipy import stats

from harness.contests import autoregressive, gate, single_contests
from softgauge.core.sensor import Slice
from softgauge.core.settings import Gate
from softgauge.data.simulation import wander
from softgauge.evaluation.comparison import compare, correlation_time
from softgauge.evaluation.gate import Measure, judge
from softgauge.evaluation.scores import Holdout
from softgauge.kinds import build_kind

ROWS = 2000
ONLY_THE_GATE = {"softgauge": gate}


def measure(name="all", rows=ROWS, **spreads):
    random = np.random.default_rng(0)
    return Measure(
        name, np.arange(rows), {role: random.normal(0, spread, rows) ** 2 for role, spread in spreads.items()}
    )


def verdict(overall, *slices, earlier=0, **settings):
    return judge(overall, slices, Gate(**settings), sizes=(100, 4000), earlier_contests=earlier)


@pytest.mark.parametrize("memory", [0, 0.9, 0.97])
def test_an_equal_challenger_rarely_passes(memory):
    assert single_contests(autoregressive(memory), 780, 0.0, 400, ONLY_THE_GATE)[0] <= 0.05


def test_a_real_gain_passes():
    assert single_contests(autoregressive(0.9), 4000, 0.2, 300, ONLY_THE_GATE)[0] >= 0.90


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_correlation_time_matches_theory(memory):
    series = wander(np.random.default_rng(0), 200_000, memory)
    assert correlation_time(series) == pytest.approx((1 + memory) / (1 - memory), rel=0.1)


def test_the_certainty_is_scipys_paired_t_test_when_blocks_are_independent_and_the_gain_is_small():
    differences = np.tile([-0.003, 0.001], 3) + np.random.default_rng(0).normal(0, 0.0002, 6)
    found = compare(1 + differences, np.ones(6), np.arange(6))
    assert found.certainty == pytest.approx(stats.ttest_1samp(differences, 0, alternative="greater").pvalue, abs=1e-3)


@pytest.mark.parametrize(("rows", "memory"), [(35, 0), (70, 0.5), (150, 0.5)])
def test_ninety_percent_certainty_is_wrong_one_time_in_ten_on_few_labels(rows, memory):
    def first_model(ours, theirs):
        return compare(ours**2, theirs**2, np.arange(rows)).certainty >= 0.9

    assert 0.06 <= single_contests(autoregressive(memory), rows, 0.0, 1000, {"": first_model})[0] <= 0.115


def test_only_a_first_model_passes_at_ninety_percent_and_not_for_automatic_approval():
    ours, theirs = measure(rows=120, challenger=0.92, naive=1).losses.values()
    first = verdict(Measure("all", np.arange(120), {"challenger": ours, "naive": theirs}))
    assert (first.decision, first.confident) == ("pass", False)
    assert 0.9 < first.evidence.certainty < 0.975
    assert f"{first.evidence.certainty:.1%} certainty, where 90% is needed" in first.reasons[0]
    later = Measure("all", np.arange(120), {"challenger": ours, "champion": theirs, "naive": 9 * theirs})
    assert verdict(later).decision == "undecided"


@pytest.mark.parametrize(("gain", "nearer", "decision"), [(0.4, "champion", "pass"), (-0.02, "challenger", "fail")])
def test_a_few_gross_lab_errors_decide_nothing(gain, nearer, decision):
    random = np.random.default_rng(0)
    champion = random.normal(0, 1, 150)
    errors = {"challenger": champion * (1 - gain), "champion": champion, "naive": random.normal(0, 3, 150)}
    for row in (20, 70, 71, 130):
        for role, own in errors.items():
            own[row] = 200 + (role != nearer)
    found = verdict(Measure("all", np.arange(150), {role: own**2 for role, own in errors.items()}))
    assert found.decision == decision
    assert found.comparisons["champion"].ratio == pytest.approx(1 - gain, abs=0.03)
    assert "4 labels that both missed by far" in found.reasons[0]


def test_a_models_own_rare_blunders_count_in_full():
    overall = measure(challenger=0.5, champion=1, naive=3)
    overall.losses["challenger"][::200] = 400
    assert verdict(overall).decision == "fail"


@pytest.mark.parametrize(
    ("spreads", "decision", "reason"),
    [
        ({"challenger": 0.5, "naive": 1}, "pass", "beyond chance"),
        ({"challenger": 1.1, "naive": 1}, "fail", "above that of the naive rule"),
        ({"challenger": 1.1, "naive": 1, "champion": 2}, "fail", "above that of the naive rule"),
        ({"challenger": 0.5, "naive": 2, "champion": 0.4}, "fail", "above that of the champion"),
        ({"challenger": 0.5, "naive": 2, "champion": 1, "waiting": 0.4}, "fail", "waiting challenger"),
    ],
)
def test_who_must_be_beaten(spreads, decision, reason):
    found = verdict(measure(**spreads))
    assert found.decision == decision
    assert reason in found.reasons[0]


def test_a_fading_gain_is_enough_for_a_first_model():
    fading = Measure("all", np.arange(ROWS), {"challenger": np.geomspace(0.001, 0.9, ROWS), "naive": np.ones(ROWS)})
    assert verdict(fading).decision == "pass"


def test_the_margin_and_the_confidence_are_settings():
    overall = measure(challenger=0.9, champion=1, naive=3)
    assert verdict(overall).decision == "pass"
    assert "short of the 20% margin" in verdict(overall, margin=0.2).reasons[0]
    doubted = verdict(overall, confidence=1 - 1e-9)
    assert doubted.decision == "undecided"
    assert doubted.evidence.units_needed > ROWS


def test_each_earlier_contest_makes_the_next_stricter_up_to_a_bound():
    levels = [
        verdict(measure(challenger=1, champion=1, naive=3), earlier=count).evidence.needed for count in (0, 1, 30, 300)
    ]
    assert levels[0] == 0.975 < levels[1] < levels[2] == levels[3]


def test_too_few_rows_are_undecided_and_cost_no_level():
    found = verdict(measure(rows=60, challenger=0.1, champion=1, naive=3))
    assert (found.decision, found.tested) == ("undecided", False)
    assert "About 40 more" in found.reasons[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_model_without_finite_answers_fails(value):
    overall = measure(challenger=0.1, naive=1)
    overall.losses["challenger"][:] = value
    assert verdict(overall).decision == "fail"


@pytest.mark.parametrize("skipped", [8, 200])
def test_skipping_hard_rows_never_wins(skipped):
    overall = measure(challenger=1, champion=1, naive=3)
    hard = np.arange(skipped) * (ROWS // skipped)
    overall.losses["challenger"][:] = overall.losses["champion"]
    overall.losses["champion"][hard], overall.losses["challenger"][hard] = 500, np.nan
    assert verdict(overall).decision == "fail"


def test_a_silent_champion_is_stood_in_for_by_the_naive_rule():
    overall = measure(challenger=0.5, champion=0.1, naive=1)
    overall.losses["champion"][:] = np.nan
    assert verdict(overall).decision == "pass"


def test_a_worse_slice_fails_and_an_empty_one_is_skipped():
    overall = measure(challenger=0.5, champion=1, naive=3)
    assert verdict(overall, measure("radar 9", rows=0, challenger=1, champion=1, naive=1)).decision == "pass"
    found = verdict(overall, measure("radar 4", rows=400, challenger=2, champion=1, naive=3))
    assert found.decision == "fail"
    assert "radar 4" in found.reasons[0]


def test_a_small_bias_fails_on_wagon_totals():
    random, wagon = np.random.default_rng(0), np.arange(4000) // 100
    holdout = Holdout(build_kind({"kind": "loading"}), pd.DataFrame(), np.zeros((4000, 1)), None, wagon)
    models = {"challenger": (0.005, 0.005), "champion": (0, 0.012), "naive": (0, 0.03)}
    answers = {role: pd.DataFrame({"prediction": random.normal(*error, 4000)}) for role, error in models.items()}
    totals = holdout.measure(Slice("", "wagon total", wagon >= 0, measure="unit total"), answers)
    decide = [judge(holdout.overall(answers), slices, Gate(), sizes=(6, 80)).decision for slices in ([], [totals])]
    assert decide == ["pass", "fail"]


@pytest.mark.parametrize(("champion_flags_all", "decision"), [(False, "fail"), (True, "pass")])
def test_recall_of_distorted_sweeps_counts_unless_bought_with_false_alarms(champion_flags_all, decision):
    random = np.random.default_rng(0)
    distorted = (random.random(ROWS) < 0.2).astype(float)
    holdout = Holdout(
        build_kind({"kind": "stockline"}), pd.DataFrame(), np.zeros((ROWS, 1)), distorted, np.arange(ROWS)
    )
    flags = {
        "challenger": distorted * (random.random(ROWS) < 0.6),
        "champion": random.uniform(0.6, 1, ROWS) if champion_flags_all else distorted,
        "naive": np.full(ROWS, np.nan),
    }
    answers = {role: pd.DataFrame({"prediction": 0.0, "p_distorted": values}) for role, values in flags.items()}
    missed = holdout.measure(Slice("", "missed", distorted >= 0, measure="missed flags"), answers)
    assert verdict(measure(challenger=0.5, champion=1, naive=3), missed).decision == decision
