"""What a file in the inbox may change when nobody is watching."""

import json
import os
import shlex
import time
from itertools import count

import pandas as pd
import pytest

from lab import SENSOR, hours, stored
from softgauge.ingestion import inbox
from softgauge.kinds.sensor_files import read_sensor


@pytest.fixture
def drop(plant, monkeypatch):
    plant.add("lab", SENSOR)
    monkeypatch.setattr(inbox, "_open_for_writing", set)  # it walks every process
    clock = count(int(time.time()) - 600)

    def collect(**files):
        for name, rows in files.items():
            rows.to_csv(file := plant.workspace.inbox("lab") / f"{name}.csv", index=False)
            os.utime(file, (next(clock),) * 2)
        return inbox.collect(plant.workspace, read_sensor(plant.workspace, "lab"))

    return collect


def test_a_file_that_is_read_again_brings_only_what_changed_in_it(plant, drop):
    rows = hours(30)
    drop(lab=rows[:10])
    drop(lab=rows[:15])
    plant.ingest("lab", rows.loc[[3, 12], ["time", "y"]].assign(y=99))
    plant.run(
        "ingest", "lab", "--withdraw", rows["time"][12].isoformat(), "--withdraw", "2026-03-01 05:00", "--reason=x"
    )
    rows.loc[4, "y"] = 44
    assert drop(lab=rows[:20]) == drop(another_name=rows[:25]) == []
    assert stored(plant)["y"].fillna(-1)[[3, 4, 5, 12, 24]].tolist() == [99, 44, -1, -1, 24]
    rows.loc[[3, 5], "y"] = 33
    drop(lab=rows)
    assert stored(plant)["y"][[3, 5]].tolist() == [33, 33]


def test_another_units_export_is_refused_until_a_person_accepts_it_and_stays_out_once_undone(plant, drop):
    rows = hours(60)
    other = rows.assign(y=rows["y"] + 0.5)
    assert drop(ours=rows[:50], fixes=other[:3]) == []
    (refusal,) = drop(other=other[:55])
    assert "47 stored values" in refusal
    assert (len(stored(plant)), plant.run("status")["lab"]["problems"]) == (50, [refusal])
    assert plant.run(*shlex.split(refusal.split("`")[1])[1:])["values_changed"] == 47
    assert inbox.refusals(plant.workspace, "lab") == []

    plant.run("ingest", "lab", "--undo")
    assert drop() == drop(copy=other[:55]) == drop(other=other) == []
    assert stored(plant)["y"].tolist() == [*other["y"][:3], *rows["y"][3:50], *other["y"][55:]]
    drop(other=rows[50:55])
    assert stored(plant)[50:55].equals(rows[50:55])


@pytest.mark.parametrize("grown_file_is_read_first", [False, True])
def test_a_correction_in_the_inbox_stands_though_the_labs_file_has_grown_since(plant, drop, grown_file_is_read_first):
    rows, folder = hours(30), plant.workspace.inbox("lab")
    drop(lab=rows[:10])
    rows.loc[[3, 4], ["time", "y"]].assign(y=99).to_csv(fix := plant.root / "fix.csv", index=False)
    os.utime(fix, ((folder / "lab.csv").stat().st_mtime + 0.5,) * 2)
    rows.loc[4, "y"] = 44  # the lab's own, later word
    if grown_file_is_read_first:
        drop(lab=rows[:15])
    fix.rename(folder / "fix.csv")
    assert drop(lab=rows) == []
    assert stored(plant)["y"][[3, 4, 29]].tolist() == [99, 44, 29]


def test_another_units_export_is_refused_even_if_it_is_the_older_file(plant, drop):
    drop(ours=hours(30))
    hours(40).assign(y=0.5).to_csv(file := plant.workspace.inbox("lab") / "other.csv", index=False)
    os.utime(file, (1e9, 1e9))
    assert "30 stored values" in drop()[0]


def test_an_inbox_from_before_the_journal_restores_nothing(plant, drop):
    rows = hours(30)
    drop(lab=rows[:10], wrong=rows[20:])
    plant.ingest("lab", rows.loc[[3], ["time", "y"]].assign(y=99))
    for file in [*plant.workspace.data.glob("lab/*/_*"), plant.workspace.data_pointer]:
        file.unlink()
    seen = plant.workspace.state("inbox") / "lab.json"
    seen.write_text(json.dumps({name: {"stamp": each["stamp"]} for name, each in json.loads(seen.read_text()).items()}))
    plant.run("ingest", "lab", "--undo", 2)
    assert drop() == drop(lab=rows[:12]) == []
    assert stored(plant)["y"].tolist() == [0, 1, 2, 99, *range(4, 12)]


def test_files_are_read_again_for_an_input_that_was_dropped(plant, drop):
    rows, file = hours(40).assign(v=7.0, note="x"), plant.workspace.sensor_file("lab")
    file.write_text(f'{SENSOR}inputs = ["u"]')
    drop(old=rows[:10].drop(columns="v"), new=rows[10:30], wrong=rows[30:])
    assert plant.run("ingest", "lab", "--list")[1]["ignored_columns"] == ["v", "note"]
    plant.run("ingest", "lab", "--undo")
    plant.ingest("lab", rows.loc[[20], ["time", "y"]].assign(y=99))
    file.write_text(f'{SENSOR}inputs = ["u", "v"]')
    assert drop() == []
    assert (stored(plant)["v"].fillna(0).tolist(), stored(plant)["y"][20]) == ([0] * 10 + [7] * 20, 99)
    assert len(plant.run("ingest", "lab", "--list")) == 5


@pytest.mark.parametrize("simulated", [0, 1])
def test_a_row_from_the_future_is_set_aside(plant, drop, simulated):
    # Local times that are read as UTC run some hours ahead, and a simulation any number.
    rows = hours(500 if simulated else 12, pd.Timestamp.now("UTC").floor("h")).assign(simulated=simulated)
    rows.loc[3, "time"] = pd.Timestamp("2090-01-01", tz="UTC")
    done = plant.ingest("lab", rows)
    assert (done["set_aside_reasons"], done["set_aside"][0]["line"]) == ({"time is in the future": 1}, 5)
    assert stored(plant)["time"].tolist() == rows["time"].drop(3).tolist()


@pytest.mark.parametrize(
    ("keys", "export"),
    [
        ("", "time,temp [{unit}],y\n{time},20,1"),
        ('inputs = ["temp [°C]"]', "time,temp [{unit}],y\n{time},20,1"),
        ('inputs = ["temp"]', "time,temp ({unit}),y\n{time},20,1"),
        ('inputs = ["temp"]', "time,temp,y\n,{unit},\n{time},20,1"),
        ("", "time,temp,y\n{time},20 {unit},1"),
        ('inputs = ["temp"]', "time,tag,value,unit\n{time},temp,20,{unit}"),
    ],
)
def test_another_unit_is_refused_by_name(plant, keys, export):
    plant.add("lab", SENSOR + keys)
    file = plant.root.parent / "export.csv"
    file.write_text(export.format(unit="°C", time="2026-03-01 01:00"))
    plant.run("ingest", "lab", file)
    file.write_text(export.format(unit="°F", time="2026-03-01 02:00"))
    assert all(word in plant.refusal("ingest", "lab", file) for word in ("temp", "°C", "°F"))
    file.write_text(export.format(unit="degC", time="2026-03-01 02:00"))
    assert plant.run("ingest", "lab", file, "--dry-run")["rows_new"] == 1
