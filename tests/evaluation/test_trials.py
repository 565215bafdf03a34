"""The statistics of a trial. Trials in a workspace are in tests/pipeline/test_on_trial.py."""

import numpy as np
import pytest
from scipy.special import ndtri

from harness.contests import nights_of_promotion, stretches, verdict_on
from softgauge.data.simulation import wander
from softgauge.evaluation.evidence import Evidence
from softgauge.evaluation.risks import tail_for_any_look


def models(memory):
    return stretches(wander(np.random.default_rng(0), 200_000, memory))


def test_a_mean_that_is_looked_at_after_every_step_keeps_its_level():
    steps = np.arange(1, 2001)
    scores = np.random.default_rng(0).normal(size=(1000, 2000)).cumsum(axis=1) / np.sqrt(steps)
    assert (scores[:, 9:] > -ndtri(0.1)).any(axis=1).mean() > 0.5
    assert 0.03 < (scores[:, 9:] > -ndtri(tail_for_any_look(0.1, steps[9:] / 10))).any(axis=1).mean() <= 0.1


@pytest.mark.parametrize("memory", [0, 0.9])
def test_nightly_challengers_and_their_trials_rarely_promote_an_equal_one(memory):
    assert np.isfinite(nights_of_promotion(models(memory), 40, 25, runs=20, fewest=30)).mean() <= 0.1


def test_a_gain_that_no_contest_on_sparse_labels_shows_passes_on_trial():
    assert np.isfinite(nights_of_promotion(models(0), 20, 50, runs=10, gain=0.2, fewest=30)).mean() >= 0.8


def test_a_model_that_suits_one_week_of_a_slow_plant_does_not_replace_the_champion():
    random = np.random.default_rng(0)
    slow, white = wander(random, (170, 2), 0.7).T, wander(random, (170, 2), 0).T
    assert verdict_on(0.7 * slow[0], slow[1]).decision == "undecided"
    assert verdict_on(0.7 * white[0], white[1]).decision == "pass"
    assert verdict_on(0.2 * slow[0], slow[1]).decision == "pass"


def test_a_trial_outlasts_a_bad_spell_and_is_dropped_once_it_cannot_pass():
    ours, theirs = np.random.default_rng(1).normal(size=(2, 4000)) * [[1.2], [1]]
    behind = verdict_on(ours[:150], theirs[:150], first_look=100)
    assert (behind.decision, behind.evidence.ratio > 1, behind.evidence.progress) == ("undecided", True, 0)
    assert verdict_on(ours, theirs, first_look=100).decision == "fail"


def test_a_trial_passes_at_about_the_size_that_it_announced():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 20_000)) * [[0.9], [1]]
    needed = verdict_on(ours[:1000], theirs[:1000], earlier=9, first_look=200).evidence.units_needed
    decisions = [
        verdict_on(ours[:n], theirs[:n], earlier=9, first_look=200).decision for n in (needed // 3, needed * 3)
    ]
    assert decisions == ["undecided", "pass"]


@pytest.mark.parametrize(
    ("ratio", "needed", "theirs_needed", "displaces"),
    [(0.7, 400, 500, False), (0.9, 110, 500, False), (0.7, 110, 500, True), (0.9, 900, None, True)],
)
def test_a_trial_that_is_getting_on_yields_only_to_a_better_model_that_is_further_on(
    ratio, needed, theirs_needed, displaces
):
    same = {"rival": "the champion", "needed": 0.99, "unit_name": "rows"}
    on_trial = Evidence(ratio=0.8, units=300, units_needed=theirs_needed, **same)
    assert Evidence(ratio=ratio, units=100, units_needed=needed, **same).displaces(on_trial) == displaces
