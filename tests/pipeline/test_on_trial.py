"""Trials in a real workspace."""

import shutil

import pytest

from softgauge.pipeline.job import NAIVE
from softgauge.registry.ledger import open_ledger
from softgauge.registry.records import Trial
from softgauge.registry.versions import BUNDLE, MODEL


def actions(plant):
    return [(event["action"], event["version"]) for event in plant.run("audit", "loading")]


def feed(plant, loadings, day):
    plant.feed("loading", rows=100 * loadings, seed=day, start=f"2026-03-{day:02}")


def test_an_undecided_version_stays_on_trial_until_later_labels_make_it_the_challenger(plant):
    registry = plant.registry("loading")
    plant.feed("loading", rows=2000)
    plant.edit("loading", suffix="[gate]\nmin_holdout = 20")
    first = plant.retrain("loading", trials=1)
    assert (first.outcome, first.trial["version"], first.trial["units_needed"]) == ("undecided", 1, 20)
    assert "is on trial" in plant.refusal("approve", "loading", 1)
    assert plant.retrain("loading", trials=1).trial == first.trial == plant.run("status")["loading"]["trial"]

    feed(plant, 2, day=1)
    second = plant.retrain("loading", trials=1)
    assert (second.version, second.trial["version"], second.trial["units"]) == (2, 1, first.trial["units"] + 2)
    assert second.trial["summary"] in second.reasons
    assert f"{second.trial['progress']:.0%} of the way" in plant.workspace.report("loading", 1).read_text()
    assert registry.version(1).description.startswith("**Undecided: on trial**")

    feed(plant, 20, day=2)
    third = plant.retrain("loading", trials=1)
    assert (third.outcome, third.version, third.trial) == ("challenger", 1, None)
    assert (third.data_version, third.certainty > 0.975) == (first.data_version, True)
    assert actions(plant) == [("contested", 1), ("trial_continued", 1), ("contested", 2), ("trial_passed", 1)]
    assert "Passed: ready for approval" in plant.workspace.report("loading", 1).read_text()
    assert registry.version(1).tags.items() >= {"verdict": "pass", "approval": "pending"}.items()
    assert plant.retrain("loading", trials=1).outcome == "no_new_data"
    assert not plant.run("approve", "loading", 1)["warning"]
    assert plant.aliases("loading") == (1, None)


def test_a_first_model_short_of_confidence_is_approved_automatically_only_once_it_has_it(plant):
    plant.edit("loading", prefix='approval = "auto"', suffix="[gate]\nconfidence = 0.999999999")
    plant.feed("loading", rows=3000)
    first = plant.retrain("loading", trials=1)
    assert (first.outcome, plant.aliases("loading")) == ("challenger", (None, 1))
    assert "Automatic approval takes `confidence`" in first.reasons[-1]
    plant.feed("loading", rows=12_000, seed=1, start="2026-02-01")
    assert (plant.retrain("loading", trials=1).outcome, plant.aliases("loading")) == ("promoted", (1, None))


def put_on_trial(plant):
    """Version 2 of `contested`, as if its contest had been undecided."""
    with open_ledger(plant.workspace, "loading") as ledger:
        ledger.record("rejected", 2)
        undecided = {"decision": "undecided", "trial": Trial(earlier_contests=0, first_look=30)}
        ledger.record("contested", 2, contest=ledger.contest(2).model_copy(update=undecided))
    assert plant.run("status")["loading"]["trial"]["version"] == 2


@pytest.mark.parametrize(
    "decision", [("reject", "loading", 2), ("approve", "loading", 2, "--force", "--reason", "now")]
)
def test_a_persons_decision_ends_a_trial(contested, decision):
    put_on_trial(contested)
    contested.run(*decision)
    assert contested.run("status")["loading"]["trial"] is None


def test_a_trial_whose_files_are_lost_is_dropped_and_stops_no_retraining(contested):
    put_on_trial(contested)  # it has no stored naive rule
    feed(contested, 2, day=1)
    result = contested.retrain("loading", trials=1)
    assert any(reason.startswith("Version 2 is dropped from its trial. The files") for reason in result.reasons)
    assert actions(contested)[-2:] == [("trial_dropped", 2), ("contested", 3)]
    assert "dropped from its trial" in contested.registry("loading").version(2).description


def test_a_version_that_beats_the_champion_on_trial_is_promoted_where_approval_is_automatic(contested):
    put_on_trial(contested)
    registry = contested.registry("loading")
    with registry.artifact(1, BUNDLE) as older, registry.artifact(2, MODEL) as model:
        shutil.copytree(older, model.with_name(NAIVE))  # any weaker model will do for the naive rule
    contested.edit("loading", prefix='approval = "auto"', suffix="[gate]\nconfidence = 0.9")
    result = contested.retrain("loading", trials=1)
    assert (result.outcome, result.version, list(registry.versions())) == ("promoted", 2, [1, 2])
    assert "below that of the champion, beyond chance" in result.reasons[0]
    assert actions(contested)[-2:] == [("trial_passed", 2), ("approved", 2)]
