import math
from dataclasses import replace

import numpy as np
import pytest

from common import prepared
from softgauge.contest.split import NothingUnseen, plan_split
from softgauge.contest.tuning import Effort, tune
from softgauge.errors import Refused
from softgauge.kinds import build_kind
from softgauge.sensor import Simulation


@pytest.fixture(scope="module")
def strand():
    return prepared({"kind": "btp"}, rows=1003)


def search(strand, journal, trials, on_trial=lambda record: None, candidate=None):
    kind, _, _, material = strand
    return tune([candidate or kind.candidates()[0]], material, Effort(math.inf, trials), 0, journal, on_trial)


def test_an_interrupted_search_ends_as_an_uninterrupted_one_and_repeats_nothing(strand, tmp_path):
    ridge, fitted = strand[0].candidates()[0], []

    def dies_in_the_fourth(training, params):
        fitted.append(params)
        if len(fitted) == 4:
            raise KeyboardInterrupt
        return ridge.fit(training, params)

    fragile = replace(ridge, fit=dies_in_the_fourth)
    with pytest.raises(KeyboardInterrupt):
        search(strand, tmp_path / "resumed", 9, candidate=fragile)
    with (tmp_path / "resumed").open("ab") as journal:
        journal.write(b'{"op_code": 8, "half a li')
    winner, trials = search(strand, tmp_path / "resumed", 9, candidate=fragile)

    assert len(fitted) == 10
    assert len({str(trial.params) for trial in trials}) == 9
    assert winner == search(strand, tmp_path / "whole", 9)[0]


def test_a_spent_budget_is_not_spent_again(strand, tmp_path):
    kind, _, _, material = strand
    first = search(strand, tmp_path / "journal", 3)[1]
    assert tune(kind.candidates()[:1], material, Effort(1e-6, math.inf), 0, tmp_path / "journal")[1] == first


def test_forgetting_has_a_price_that_real_drift_can_pay():
    def scores(change):
        kind = build_kind({"kind": "loading"})
        wagons = kind.simulate(Simulation(5000))
        wagons.loc[:1500, "mass_t"] -= change
        material, ridge = prepared({"kind": "loading"}, wagons)[3], kind.candidates()[0]
        defaults = {name: dimension.default for name, dimension in ridge.space.items()}
        return [material.try_out(ridge, defaults | {"history_share": share}, 0, math.inf, None) for share in (1.0, 0.5)]

    whole, half = scores(0.0)
    assert whole.score == pytest.approx(whole.validation_rmse)
    assert half.score == pytest.approx(1.05 * half.validation_rmse)
    whole, half = scores(0.03)
    assert half.score < whole.score


def test_poor_trials_are_pruned(strand, tmp_path):
    _, trials = search(strand, tmp_path / "journal", 8, candidate=strand[0].candidates()[1])
    assert {trial.state for trial in trials} == {"complete", "pruned"}


def test_a_search_with_no_model_says_why(strand, tmp_path):
    ridge = strand[0].candidates()[0]
    broken = replace(ridge, fit=lambda *given: ridge.fit(*given).model_copy(update={"intercept": np.full(3, np.nan)}))
    with pytest.raises(Refused, match="ridge answered only 0"):
        search(strand, tmp_path / "journal", 3, candidate=broken)


def test_the_holdout_is_recent_bounded_and_unseen_by_every_rival(strand):
    _, rows, labels, _ = strand

    def held(most=4000, champion=None, *others):
        champion = champion and rows.time[champion]
        split = plan_split(rows, labels, (100, most), champion, [rows.time[row] for row in others])
        return split.holdout(rows, labels).tolist()

    assert held() == list(range(800, 1000))
    assert held(120) == list(range(880, 1000))
    assert held(4000, 400) == list(range(700, 1000))
    assert held(4000, 400, 950) == list(range(950, 1000))
    with pytest.raises(NothingUnseen):
        held(4000, 1001)
