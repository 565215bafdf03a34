import math
import subprocess
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import psutil
import pytest

from harness.commands import wait_for
from plant import is_alive
from softgauge.core.sensor import Simulation
from softgauge.errors import Refused
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import prepared
from softgauge.tuning import workers
from softgauge.tuning.fitting import Bounds, Plan
from softgauge.tuning.folds import Recency
from softgauge.tuning.forgetting import choose_recency
from softgauge.tuning.scheduler import Effort, tune
from softgauge.tuning.split import NothingUnseen, plan_split
from softgauge.tuning.studies import StudyStorage
from softgauge.tuning.workers import Workers


@pytest.fixture
def strand():
    return prepared({"kind": "btp"}, rows=1003)


def search(training_data, folder, trials, names=("ridge",), seconds=math.inf, pool=None, **hooks):
    study_storage = StudyStorage.in_folder(folder)
    return tune(
        names, training_data, Effort(seconds, trials), 0, study_storage, pool or Workers.here(training_data), **hooks
    )


def test_an_interrupted_search_keeps_its_finished_trials_and_repeats_none(strand, tmp_path):
    seen = []

    def dies_after_the_third(record):
        seen.append(record)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(strand[3], tmp_path, 9, on_trial=dies_after_the_third)
    with (tmp_path / "search/journal.log").open("ab") as journal:
        journal.write(b'{"op_code": 8, "half a li')
    _, trials = search(strand[3], tmp_path, 9, on_trial=seen.append)
    assert trials == seen
    assert len({str(trial.params) for trial in trials}) == len(trials) == 9


def test_a_spent_budget_is_not_spent_again(strand, tmp_path):
    first = search(strand[3], tmp_path, 3)
    assert search(strand[3], tmp_path, math.inf, seconds=1e-6) == first


def test_a_budget_too_small_for_any_trial_still_gives_a_model(strand, tmp_path):
    winner, trials = search(strand[3], tmp_path, math.inf, ["ridge", "kernel"], seconds=1e-6)
    assert (winner.candidate, len(trials)) == ("ridge", 1)


def test_counted_trials_give_the_same_model_in_one_process_or_three(strand, tmp_path):
    training_data = strand[3]
    with workers.started(3) as workers_for:
        apart = search(
            strand[3],
            tmp_path / "three",
            12,
            ["ridge", "kernel"],
            pool=workers_for(training_data, lambda: training_data),
        )[0]
    alone = search(strand[3], tmp_path / "one", 12, ["ridge", "kernel"])[0]
    assert apart.members == alone.members
    assert apart.validation_rmse == pytest.approx(alone.validation_rmse)


def test_a_killed_search_leaves_no_worker(plant):
    plant.feed("btp", rows=1500)
    plant.edit("btp", suffix="[search]\nworkers = 2")
    plant.skip_prefects_migration()
    run = psutil.Popen(plant.command("retrain", "btp", "--budget", 100), stderr=subprocess.DEVNULL)
    wait_for(lambda: list(plant.root.glob(".softgauge/trials/btp/*/*.npz")))
    children = run.children(recursive=True)
    assert [child.environ()["OPENBLAS_NUM_THREADS"] for child in children if "LokyProcess" in str(child.cmdline())] == [
        "1",
        "1",
    ]
    run.kill()
    wait_for(lambda: not any(map(is_alive, children)), seconds=30)


def test_later_candidates_take_over_the_ridges_best_parameters_and_the_blend_is_no_worse(strand, tmp_path):
    winner, trials = search(strand[3], tmp_path, 40, ["ridge", "kernel"])
    ridges = [trial.params for trial in trials if trial.candidate == "ridge" and trial.rmse]
    inherited = [{name: t.params[name] for name in ridges[0]} for t in trials if t.candidate == "kernel"]
    assert all(params in ridges for params in inherited)
    assert inherited[-1] != ridges[0]
    assert winner.validation_rmse <= min(trial.rmse for trial in trials if trial.rmse) * (1 + 1e-9)
    assert sum(member.weight for member in winner.members) == pytest.approx(1)


def test_history_is_forgotten_only_when_the_plant_has_changed():
    def chosen(change):
        wagons = build_kind({"kind": "loading"}).simulate(Simulation(10_000))
        wagons.loc[:4000, "mass_t"] -= change
        training_data = prepared({"kind": "loading"}, wagons)[3]
        return choose_recency(training_data, Workers.here(training_data), 0, math.inf)

    assert chosen(0.0) == Recency()
    assert chosen(0.03).history_share <= 0.5


def test_a_trial_that_falls_behind_is_dropped_after_its_first_fold(strand):
    training_data, plan = strand[3], Plan(Recency(), 0, 4)
    defaults = training_data.candidates["ridge"].defaults
    rival = Bounds(bars=training_data.try_out("ridge", defaults, plan, Bounds()).errors)
    equal, poor = (training_data.try_out("ridge", defaults | change, plan, rival) for change in ({}, {"penalty": 1e4}))
    assert (equal.state, len(equal.errors), poor.state, len(poor.errors)) == ("complete", 4, "pruned", 1)


def test_a_search_with_no_model_says_why(strand, tmp_path):
    training_data = strand[3]
    ridge = training_data.candidates["ridge"]
    training_data.candidates["ridge"] = replace(
        ridge, fit=lambda *given: ridge.fit(*given).model_copy(update={"intercept": np.full(3, np.nan)})
    )
    with pytest.raises(Refused, match="ridge answered only 0"):
        search(training_data, tmp_path / "search", 3)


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


def test_a_trial_that_outlasts_the_budget_is_dropped(strand, tmp_path):
    here = Workers.here(strand[3])
    stuck = Workers(2, lambda name, *rest: Future() if name == "kernel" else here.try_out(name, *rest))
    winner, trials = search(strand[3], tmp_path, math.inf, ["ridge", "kernel"], seconds=3, pool=stuck)
    assert winner.candidate == "ridge"
    assert {trial.state for trial in trials if trial.candidate == "kernel"} == {"pruned"}
