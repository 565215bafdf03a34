"""Taking back ingests and single values."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from lab import SENSOR, hours, stored
from machines import needs_services
from softgauge.data import partitions, snapshots
from softgauge.kinds.sensor_files import read_sensor


@pytest.fixture
def lab(plant):
    plant.add("lab", SENSOR)
    return plant


@pytest.mark.parametrize("seed", range(2))
def test_after_any_undo_the_table_is_what_the_other_files_give(lab, seed, monkeypatch):
    monkeypatch.setattr("softgauge.io.readers.files.PIECE_BYTES", 500)
    random, standing, number = np.random.default_rng(seed), {}, 0
    for step in "++++-++--+---":
        if step == "+":
            rows = hours(40)[(start := random.integers(15)) : start + random.integers(15, 25)]
            rows = rows.assign(**{name: random.choice([1, 1, 1, 2, np.nan], len(rows)) for name in ("y", "u")})
            standing[number := number + 1] = rows
            name = f"{number}.csv" if seed else "export.csv"
            assert lab.run("ingest", "lab", lab.save(rows, name))["number"] == number
        else:
            del standing[undone := random.choice(list(standing))]
            lab.run("ingest", "lab", "--undo", undone)
        expected = pd.concat(standing.values()).groupby("time").last().reset_index()
        assert_frame_equal(stored(lab), expected)


def test_undo_goes_back_one_by_one_and_earlier_snapshots_keep_their_rows(lab):
    rows = hours(30)
    lab.ingest("lab", rows)
    right = partitions.partitions(lab.workspace, "lab")
    wrong = lab.run("ingest", "lab", file := lab.save(hours(40).assign(y=0.5, z=1), "wrong.csv"))
    assert (wrong["values_changed"], wrong["changes"][1]["old"], wrong["changes"][1]["new"]) == (30, 1, 0.5)
    assert lab.run("ingest", "lab", file)["number"] is None
    version = snapshots.take(lab.workspace, "lab").version

    assert lab.run("ingest", "lab", "--undo", "--dry-run")["undone"] == 2
    assert lab.run("ingest", "lab", "--undo", "--reason", "unit 2's")["undone"] == 2
    assert partitions.partitions(lab.workspace, "lab") == right
    assert_frame_equal(lab.table("export", "lab"), rows)
    first, second = lab.run("ingest", "lab", "--list")
    assert (first["undone"], second["undone"]["reason"], second["files"]) == (None, "unit 2's", [str(file)])
    assert "already undone" in lab.refusal("ingest", "lab", "--undo", 2)
    assert "no ingest 3" in lab.refusal("ingest", "lab", "--undo", 3)
    assert len(snapshots.recall(lab.workspace, "lab", version).partitions) == 2
    assert len(snapshots.take(lab.workspace, "lab").partitions) == 1

    lab.run("ingest", "lab", "--undo")
    assert "no data yet" in lab.refusal("export", "lab", "-o", lab.root / "out.csv")
    assert "no ingest to undo" in lab.refusal("ingest", "lab", "--undo")
    assert lab.run("ingest", "lab", file)["rows_new"] == 40


def test_an_undo_that_was_cut_off_is_finished_and_takes_back_no_second_ingest(lab, monkeypatch):
    lab.ingest("lab", hours(5))
    lab.ingest("lab", hours(9))
    with monkeypatch.context() as patched:
        patched.setattr(snapshots, "commit", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        lab.run("ingest", "lab", "--undo", status=130)
    assert lab.run("ingest", "lab", "--undo")["undone"] == 2
    assert len(stored(lab)) == 5


@needs_services
def test_another_machine_of_a_cluster_undoes_an_ingest_for_all(cluster):
    ours, theirs = cluster.machine("ours"), cluster.machine("theirs")
    rows = ours.simulate("loading", rows=30)
    ours.ingest("loading", rows[:20])
    ours.ingest("loading", rows[10:])
    assert theirs.run("ingest", "loading", "--undo", 1)["also_given_by"] == [2]
    assert ours.table("export", "loading")["time"].tolist() == rows["time"][10:].tolist()
    assert [bool(entry["undone"]) for entry in ours.run("ingest", "loading", "--list")] == [True, False]


def test_repeated_rows_take_next_to_no_space(lab):
    rows = hours(5000, "2020-01-01").assign(u=np.random.default_rng(0).normal(size=5000))
    lab.ingest("lab", rows[:-1])
    lab.ingest("lab", rows)
    (note,) = lab.workspace.data.glob("lab/*/*.repeated")
    assert note.stat().st_size < 3000


def test_labels_that_disagree_are_reported_and_the_wrong_one_is_withdrawn(lab):
    rows = hours(24)
    rows.loc[10, "y"] = 65.9
    assert lab.ingest("lab", rows)["disagreements"] == []
    fix = pd.DataFrame({"time": ["2026-03-01 09:59:28"], "y": [56.9]})
    (found,) = lab.run("ingest", "lab", lab.save(fix, "fix.csv"))["disagreements"]
    assert found["values"] == {"2026-03-01T09:59:28Z": 56.9, "2026-03-01T10:00:00Z": 65.9}

    withdraw = ("ingest", "lab", "--withdraw", "2026-03-01 10:00")
    assert "needs a reason" in lab.refusal(*withdraw)
    assert "09:59:28" in lab.refusal("ingest", "lab", "--withdraw", "2026-03-01 09:59", "--reason", "typo")
    assert lab.run(*withdraw, "--reason", "typo")["changes"][0]["old"] == 65.9
    assert lab.table("export", "lab").loc[10, ["y", "u"]].tolist() == [56.9, -10]
    assert lab.run("ingest", "lab", lab.save(rows, "copy.csv"))["values_held"] == 1
    assert lab.table("export", "lab")["y"][10] == 56.9
    assert lab.run("ingest", "lab", "--list")[2]["reason"] == "typo"
    lab.run("ingest", "lab", "--undo", 3)
    assert lab.table("export", "lab")["y"][10] == pytest.approx(61.4)


def test_an_analysers_readings_are_no_disagreement(lab):
    rows = hours(300).assign(time=pd.date_range("2026-03-01", periods=300, freq="min"))
    assert lab.ingest("lab", rows)["labels_disagreeing"] == 0


def test_a_withdrawn_row_is_no_longer_the_newest(plant):
    wagons = plant.simulate("loading", rows=50)
    plant.ingest("loading", wagons)
    plant.run("ingest", "loading", "--withdraw", wagons["time"][49].isoformat(), "--whole-row", "--reason", "test run")
    assert plant.ingest("loading", wagons)["rows_new"] == 0
    files, schema = (
        partitions.partitions(plant.workspace, "loading"),
        read_sensor(plant.workspace, "loading").kind.schema,
    )
    assert partitions.newest_time(files) == wagons["time"][48]
    assert partitions.load_latest(files, schema, 2)["time"].tolist() == wagons["time"][47:49].tolist()
    assert plant.run("ingest", "loading", plant.save(wagons), "--force")["rows_new"] == 1


@pytest.mark.parametrize("has_journal", [True, False])
def test_a_corrected_time_zone_does_not_double_the_rows(lab, has_journal):
    rows = hours(60).assign(time=pd.date_range("2026-03-01", periods=60, freq="8h"))
    lab.ingest("lab", rows[:50])
    if not has_journal:
        next(lab.workspace.data.glob("lab/*/_entry.json")).unlink()
        shutil.move(lab.workspace.data_pointer, lab.root.parent)
    lab.edit("lab", suffix='[source]\ntimezone = "Asia/Kolkata"')
    for again in (rows[:50], rows):
        assert "softgauge ingest lab --undo 1" in lab.refusal("ingest", "lab", lab.save(again))
    assert lab.run("ingest", "lab", lab.save(rows[50:], "later.csv"), "--dry-run")["rows_new"] == 10
    assert len(lab.run("ingest", "lab", "--list")) == 1
    lab.run("ingest", "lab", "--undo")
    lab.ingest("lab", rows)
    assert stored(lab)["time"].tolist() == rows["time"].dt.tz_localize("Asia/Kolkata").tolist()


def test_a_corrected_date_order_is_refused_too(lab):
    file = lab.save(pd.DataFrame({"time": ["02/03/2026 10:00"], "y": [1]}))
    for order, status in (("month-first", 0), ("day-first", 2)):
        lab.workspace.sensor_file("lab").write_text(f'{SENSOR}[source]\ndate_order = "{order}"')
        answer = lab.run("ingest", "lab", file, status=status)
    assert "`date_order` was month-first" in answer["error"]
