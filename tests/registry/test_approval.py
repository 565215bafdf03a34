import getpass
import json
import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from softgauge.errors import Fault
from softgauge.registry.approval import carry_out_requests
from softgauge.registry.ledger import Ledger, open_ledger


def now():
    return datetime.now(UTC).isoformat()


def actions(plant):
    return [(event["action"], event["version"]) for event in plant.run("audit", "loading")]


def third_version(plant):
    plant.feed("loading", rows=16_000, seed=2, start="2026-03-01", drift=2)
    assert plant.retrain("loading").outcome == "challenger"


def promote(plant):
    with open_ledger(plant.workspace, "loading") as ledger:
        return [(event.action, event.by, event.identity) for event in carry_out_requests(ledger)]


def test_approve_approve_roll_back_audit_by_date_and_restore(contested):
    plant, times = contested, [now()]
    built_from = plant.table("export", "loading")
    plant.run("approve", "loading", 2, "--reason", "the belt scale drifted")
    times.append(now())
    third_version(plant)
    plant.run("approve", "loading", 3, "--by", "night shift")
    times.append(now())
    for expected in (2, 1):
        assert plant.run("rollback", "loading", "--reason", "overloads")["champion"] == expected
        times.append(now())
    assert "no earlier champion" in plant.refusal("rollback", "loading")

    served = [plant.run("audit", "loading", "--at", time) for time in ["2020-01-01", *times]]
    assert [found["version"] for found in served] == [None, 1, 2, 3, 2, 1]
    user = getpass.getuser()
    assert [found["approved_by"] for found in served] == [
        None,
        "first approver",
        user,
        "night shift",
        user,
        "first approver",
    ]
    assert served[2]["reason"] == "the belt scale drifted"
    assert served[2]["data_version"] == plant.registry("loading").version(2).tags["data_version"]
    assert set(plant.table("predict", "loading", plant.save(built_from.head(100)))["model_version"]) == {1}

    # Correct old rows, then drop the data itself and everything that DVC no longer points to.
    plant.ingest("loading", built_from.head(100).assign(mass_t=0.7))
    shutil.rmtree(plant.workspace.data / "loading")
    for command in (["add", "data"], ["gc", "-w", "-f"]):
        site = {"DVC_SITE_CACHE_DIR": str(plant.workspace.state("dvc"))}
        subprocess.run(
            [Path(sys.executable).with_name("dvc"), *command], cwd=plant.root, env=os.environ | site, check=True
        )
    assert_frame_equal(plant.table("export", "loading", "--version", 2), built_from)
    again = plant.run("reproduce", "loading", 2)
    assert again["reproduced_rmse"] == pytest.approx(again["recorded_rmse"], rel=1e-9)


def test_a_stale_approval_is_refused_and_force_needs_a_reason(contested):
    contested.run("approve", "loading", 2)
    third_version(contested)
    contested.run("rollback", "loading")
    assert contested.aliases("loading") == (1, None)
    assert "champion has changed" in contested.refusal("approve", "loading", 3)
    assert "rolled back" in contested.refusal("approve", "loading", 2)
    assert "needs a --reason" in contested.refusal("approve", "loading", 3, "--force")
    assert "no version 9" in contested.refusal("approve", "loading", 9)
    assert contested.retrain("loading").version == 4  # the same rows, but its verdict was against another champion
    contested.run("approve", "loading", 3, "--force", "--reason", "checked on the weighbridge")
    assert "forced" in contested.run("status")["loading"]["problems"][0]


def test_of_two_approvals_at_once_exactly_one_wins(contested):
    third_version(contested)
    racing = {v: subprocess.Popen(contested.command("approve", "loading", v), stderr=subprocess.PIPE) for v in (2, 3)}
    errors = {version: process.communicate()[1] for version, process in racing.items()}
    statuses = {process.returncode: version for version, process in racing.items()}
    assert statuses.keys() == {0, 2}
    assert b"champion has changed" in errors[statuses[2]]
    assert contested.aliases("loading") == (statuses[0], None)
    assert actions(contested)[-2:] == [("contested", 3), ("approved", statuses[0])]


def test_a_rejection_sticks(contested):
    contested.run("reject", "loading", 2, "--reason", "a bad week")
    assert contested.aliases("loading") == (1, None)
    assert "rejected" in contested.refusal("approve", "loading", 2)
    contested.registry("loading").tag(2, {"approval": "approved"})
    assert promote(contested) == [("refused", "unknown", "unknown")]
    assert promote(contested) == []
    contested.registry("loading").client.delete_model_version("loading", "2")
    assert contested.retrain("loading").outcome == "no_new_data"
    assert "in service" in contested.refusal("reject", "loading", 1)


def test_a_tag_is_carried_out_once_and_not_again_after_a_rollback(contested):
    contested.registry("loading").tag(2, {"approval": " Approved", "approved_by": "shift lead"})
    assert promote(contested) == [("approved", "shift lead", "self-declared")]
    contested.run("rollback", "loading")
    assert promote(contested) == []
    assert contested.aliases("loading") == (1, None)


def test_a_refused_request_leaves_the_standing_approval_readable_and_says_what_to_do(contested):
    registry = contested.registry("loading")
    contested.run("approve", "loading", 2, "--by", "day shift", "--reason", "new belt scale")
    for request in ({"approval": "rejected", "approved_by": "night shift"}, {"approval": "pending"}):
        registry.tag(2, request)
        assert [event[:2] for event in promote(contested)] == [("refused", request.get("approved_by", "unknown"))]
        tags = registry.version(2).tags
        assert (tags["approval"], tags["approved_by"]) == ("refused", "day shift")
        assert tags["approval_note"].endswith("rollback loading`. It remains approved by day shift. new belt scale")
    assert (promote(contested), contested.aliases("loading")) == ([], (2, None))


def test_a_word_that_is_not_understood_is_refused_with_the_choices(contested):
    registry = contested.registry("loading")
    assert promote(contested) == []
    registry.tag(2, {"approval": "aproved"})
    assert (promote(contested), promote(contested)) == ([("refused", "unknown", "unknown")], [])
    note = registry.version(2).tags["approval_note"]
    assert note == "'aproved' is not understood. Set `approval` to `approved` or `rejected`."
    registry.tag(2, {"approval": "approved"})
    assert promote(contested) == [("approved", "unknown", "unknown")]


def test_a_description_says_where_its_version_stands(contested):
    def states():
        texts = [version.description for version in contested.registry("loading").versions().values()]
        assert all(("ready for approval" in text) == ("To decide in MLflow" in text) for text in texts)
        return [text.split("**")[1].removeprefix("Passed: ") for text in texts]

    assert states() == ["in service", "ready for approval"]
    contested.run("approve", "loading", 2)
    assert states() == ["no longer in service", "in service"]
    contested.run("rollback", "loading")
    assert states() == ["in service", "rolled back"]


def test_an_alias_moved_by_hand_is_recorded_and_flagged(contested):
    assert contested.retrain("loading", seed=1, trials=1).outcome == "kept"
    before = now()
    contested.registry("loading").point("champion", 3)
    status = contested.run("status")["loading"]
    assert (status["champion"], status["challenger"]) == (3, None)
    assert "by hand, though it did not pass" in status["problems"][0]
    assert actions(contested)[-1] == ("moved_by_hand", 3)
    assert contested.run("audit", "loading", "--at", before)["certain"] is False
    assert contested.run("rollback", "loading")["champion"] == 1


def test_moving_an_alias_by_hand_replays_no_request_and_lifts_no_rejection(contested):
    registry = contested.registry("loading")

    def move(*versions):
        for version in versions:
            registry.point("champion", version)
            contested.run("status")

    registry.tag(2, {"approval": "approved", "approved_by": "shift lead"})
    move(2, 1)
    assert (promote(contested), contested.aliases("loading")[0]) == ([], 1)
    contested.run("reject", "loading", 2)
    move(2, 1)
    assert "rejected" in contested.refusal("approve", "loading", 2)


def test_an_earlier_approver_does_not_sign_a_later_decision(contested):
    contested.run("approve", "loading", 2, "--by", "day shift")
    contested.run("rollback", "loading")
    contested.registry("loading").tag(2, {"approval": "rejected"})
    assert promote(contested) == [("rejected", "unknown", "unknown")]


def test_a_first_champion_that_no_longer_loads_can_be_withdrawn(contested):
    run = contested.registry("loading").version(1).run_id
    next(contested.workspace.mlruns.glob(f"artifacts/*/{run}/**/bundle.json")).unlink()
    with pytest.raises(Fault, match="softgauge rollback loading"):
        contested.retrain("loading", seed=5)
    assert contested.run("rollback", "loading")["champion"] is None
    assert contested.retrain("loading", seed=5).outcome == "challenger"


def test_a_vanished_champion_is_an_error_until_a_person_acts(contested):
    registry = contested.registry("loading")
    registry.point("champion", None)
    assert "vanished" in contested.run("status")["loading"]["problems"][0]
    contested.run("approve", "loading", 1)
    assert contested.aliases("loading") == (1, 2)

    registry.client.delete_model_version("loading", "1")
    with pytest.raises(Fault, match="vanished"):
        contested.retrain("loading", seed=5)
    assert "vanished" in contested.refusal("approve", "loading", 2)
    assert contested.run("rollback", "loading")["champion"] is None
    assert contested.retrain("loading", seed=5).outcome == "challenger"


def test_rollback_test_loads_first(contested):
    run = contested.registry("loading").version(1).run_id
    contested.run("approve", "loading", 2)
    next(contested.workspace.mlruns.glob(f"artifacts/*/{run}/**/bundle.json")).write_text("{")
    assert "does not load" in contested.refusal("rollback", "loading")
    assert contested.aliases("loading") == (2, None)


def test_an_interrupted_approval_is_completed(contested, monkeypatch):
    def crash(ledger, event):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "_carry_out", crash)
        contested.run("approve", "loading", 2, status=130)
    assert contested.registry("loading").aliases()["champion"] == 1
    assert contested.aliases("loading") == (2, None)
    assert actions(contested)[-1] == ("approved", 2)


def test_deleting_in_mlflow_erases_no_history(contested):
    before, client = json.dumps(contested.run("audit", "loading")), contested.registry("loading").client
    for name in ("loading/history", "loading"):
        client.delete_experiment(client.get_experiment_by_name(name).experiment_id)
    assert json.dumps(contested.run("audit", "loading")) == before
    contested.run("approve", "loading", 2)
    assert contested.aliases("loading") == (2, None)
