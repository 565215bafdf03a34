import numpy as np
import pandas as pd
import pytest

from harness.contests import first_contest, first_models_passed
from softgauge.core.sensor import Simulation
from softgauge.core.settings import Gate
from softgauge.evaluation.contest import ContestData
from softgauge.evaluation.gate import Measure, judge
from softgauge.evaluation.scores import Holdout
from softgauge.evaluation.simple_rules import simple_rules
from softgauge.inference.bundle import Bundle
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import prepared, stored_form

LAB = {"kind": "estimate", "period": "1h", "target": "y"}
QUICK = {"candidates": ["ridge"], "trials": 1}


def rules_of(settings, **simulation):
    kind, rows, labels, training_data = prepared(settings, **simulation)
    return (
        dict(simple_rules(kind, rows, labels, training_data.split)),
        rows,
        labels,
        training_data.split.holdout(rows, labels),
    )


def test_each_rule_uses_the_labels_whose_delay_is_over_and_no_others():
    rules, _, labels, held = rules_of(LAB | {"label_delay": "4h"}, rows=400)
    for place, row in enumerate(held):
        known = labels.values[: row - 3, 0]
        assert rules["the last label"][place] == known[-1]
        assert rules["the mean"][place] == pytest.approx(known.mean())
        weighted = np.average(known[::-1], weights=0.5 ** (np.arange(len(known)) / 8))
        assert rules["a running mean with a half-life of 8 labels"][place] == pytest.approx(weighted)


def test_labels_that_never_come_back_give_only_each_radars_training_mean():
    rules, rows, labels, held = rules_of({"kind": "stockline", "radars": {"count": 3}}, rows=300)
    assert [name for name in rules if "outliers" not in name] == ["the mean", "the mean of the same radar"]
    radar, earlier = rows.column("radar"), labels.known_at < rows.time[held[0]]
    means = pd.Series(labels.values[earlier, 0]).groupby(radar[earlier]).mean()
    assert rules["the mean of the same radar"] == pytest.approx(means[radar[held]].to_numpy())


def test_at_most_a_tenth_of_models_on_shuffled_late_labels_pass():
    assert first_models_passed("estimate, label_delay", 10, shuffled=True, **QUICK) <= 1


@pytest.mark.parametrize("sensor", ["estimate", "forecast", "loading"])
def test_a_model_on_shuffled_labels_meets_a_mean_and_loses(sensor):
    verdict = first_contest(sensor, 0, shuffled=True, **QUICK)
    assert verdict.decision == "fail"
    assert any("mean" in reason for reason in verdict.reasons)


def test_the_result_and_the_report_name_the_rule_that_did_best(plant):
    plant.add("lab", 'kind = "estimate"\nperiod = "1h"\ntarget = "y"\nlabel_delay = "1h"')
    plant.feed("lab", rows=600)
    result = plant.retrain("lab", trials=1)
    assert result.naive_rule == "the last label"
    assert "the naive rule (the last label)" in result.reasons[0]
    assert "Naive rule (the last label)" in (plant.workspace.reports / "lab-1.html").read_text()


def decision(**losses):
    return judge(Measure("all", np.arange(20), losses), [], Gate(), sizes=(4, 20)).decision


def test_beating_a_waiting_challenger_does_not_excuse_a_first_model_from_the_margin():
    assert decision(challenger=np.full(20, 0.99), naive=np.ones(20), waiting=np.full(20, 2.0)) == "fail"


@pytest.mark.parametrize(("lost", "passes"), [(5, True), (7, False)])
def test_an_uneven_gain_passes_a_first_model_if_it_is_in_nearly_every_block(lost, passes):
    gains = np.r_[np.full(4, 1e-4), np.full(16, 0.8)]
    gains[[19, 7, 9, 11, 14, 16, 5][:lost]] = 1.1
    naive = np.random.default_rng(0).chisquare(1, 4000) ** 3
    overall = Measure("all", np.arange(4000), {"challenger": naive * np.repeat(gains, 200), "naive": naive})
    verdict = judge(overall, [], Gate(), sizes=(100, 4000))
    assert verdict.comparisons["naive"].high(0.1) > 1
    assert (verdict.decision == "pass") == passes


def test_the_naive_rule_answers_rows_that_keep_their_own_times_and_all_have_a_label():
    settings = {"kind": "estimate", "target": "y", "label_delay": "1h"}
    frame = build_kind(settings).simulate(Simulation(120))
    kind, rows, labels, training_data = prepared(settings, frame)
    naive = Predictor(Bundle("lab", kind, [], training_data.naive(), None))
    data = ContestData(kind, rows, labels, training_data.split, stored_form(kind, frame))
    assert data.answer(naive)["prediction"].notna().all()


def test_ignoring_gross_lab_errors_is_not_enough_to_beat_the_simple_rules():
    """The labels are a random walk, and the model is the last sound one."""
    random, settings = np.random.default_rng(0), LAB | {"label_delay": "1h"}
    sound = pd.Series(random.normal(size=300).cumsum())
    gross = sound.index % 17 == 5
    times = pd.date_range("2026", periods=300, freq="1h", tz="UTC")
    frame = pd.DataFrame({"time": times, "x": random.normal(size=300), "y": sound + 80 * gross})
    kind, rows, labels, training_data = prepared(settings, frame)
    holdout = Holdout.of(kind, rows, labels, held := training_data.split.holdout(rows, labels))
    own = "the mean", pd.DataFrame({"prediction": np.zeros(len(held))})
    rule, naive = holdout.best_rule(own, simple_rules(kind, rows, labels, training_data.split))
    assert rule == "the last label, without lone outliers"
    model = pd.DataFrame({"prediction": sound.mask(gross).ffill().shift().to_numpy()[held]})
    assert (
        judge(holdout.overall({"challenger": model, "naive": naive}), [], Gate(), sizes=(30, 4000)).decision == "fail"
    )
