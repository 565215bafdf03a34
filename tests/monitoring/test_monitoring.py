import os
import shutil
import time

import numpy as np
import pytest

from harness.alarms import alarm_rates, error_false_alarms, gas_turbine, ours
from harness.commands import free_port
from plant import SHARED, Plant, needs_real_data
from softgauge.ingestion import inbox
from softgauge.kinds.sensor_files import read_sensor
from softgauge.monitoring.health import check


@pytest.mark.parametrize("memory", [0, 0.9, 0.97])
def test_few_false_alarms_and_a_two_sigma_shift_is_caught(memory):
    ((false_alarms, caught),) = alarm_rates(memory, 3, 300, [ours])
    assert false_alarms <= 0.05
    assert caught >= 0.9
    assert error_false_alarms(memory, 1000) <= 0.05


@needs_real_data
def test_the_gas_turbines_fall_in_nox_is_caught():
    assert any(gas_turbine(SHARED / "data")[:6])


@pytest.fixture(scope="module")
def _strand(tmp_path_factory):
    plant = Plant.new(tmp_path_factory.mktemp("strand") / "plant")
    plant.feed("btp", rows=2000)
    plant.run("approve", "btp", plant.retrain("btp").version)
    return plant


@pytest.fixture
def strand(_strand, tmp_path):
    return Plant(shutil.copytree(_strand.root, tmp_path / "plant"))


def findings(plant, sensor):
    return {(finding.kind, finding.subject) for finding in check(plant.workspace, sensor).findings}


def test_a_steady_plant_is_healthy_until_its_data_stops(strand):
    strand.feed("btp", rows=1000, seed=1, start="2026-01-05")
    assert findings(strand, "btp") == {("stale-data", "btp")}
    strand.edit("btp", suffix='[monitor]\nstale_after = "36500d"')
    health = check(strand.workspace, "btp")
    assert (health.findings, health.labelled_rows) == ([], 997)
    assert health.rmse == pytest.approx(health.contest_rmse, rel=0.4)


def test_dead_inputs_are_named(strand):
    rows = strand.simulate("btp", rows=600, seed=1, start="2026-01-05")
    rows.loc[300:, ["box_21", "box_03", "suction_kpa"]] = [391.0, 3276.7, np.nan]
    strand.ingest("btp", rows)
    dead = {subject for kind, subject in findings(strand, "btp") if kind == "dead-input"}
    assert dead == {"box_21", "box_03", "suction_kpa"}


def test_trouble_must_persist_before_it_asks_for_a_retraining(strand):
    rows = strand.simulate("btp", rows=800, seed=1, start="2026-01-05")
    rows.loc[400:, "moisture_pct"] += 0.7
    for end, persists in ((600, False), (800, True)):
        strand.ingest("btp", rows.head(end))
        assert ("drift", "moisture_pct") in findings(strand, "btp")
        assert check(strand.workspace, "btp").needs_retraining == persists


def test_monitor_asks_once_in_a_cool_down_and_outlives_a_dead_webhook(contested):
    dead = {"SOFTGAUGE_WEBHOOK_URL": f"http://127.0.0.1:{free_port()}/secret"}
    (first,), (second,) = (contested.spawn("monitor", "loading", **dead) for _ in range(2))
    assert first["rmse"] > 2 * first["contest_rmse"]
    assert "error" in {finding["kind"] for finding in second["findings"]}
    assert (first["retrain_requested"], second["retrain_requested"]) == (True, False)


def test_the_inbox_takes_finished_files_and_leaves_the_rest(plant):
    folder, sensor = plant.workspace.inbox("loading"), read_sensor(plant.workspace, "loading")
    text = plant.simulate("loading", rows=300).to_csv(index=False)
    header, *lines = text.splitlines(keepends=True)

    def collect(**files):
        for name, content in files.items():
            (folder / name.replace("_", ".")).write_text(content)
        for file in folder.iterdir():  # as if written a minute ago
            if file.stat().st_mtime > time.time() - 30:
                os.utime(file, (time.time() - 60,) * 2)
        return inbox.collect(plant.workspace, sensor), len(plant.table("export", "loading"))

    with (folder / "open.csv").open("w") as still_open:
        print(header, *lines[200:], sep="", end="", file=still_open, flush=True)
        cut = header + "".join(lines[100:200])[:-4]
        refused, stored = collect(whole_csv=header + "".join(lines[:100]), cut_csv=cut, bad_csv="a,b\n", copy_part=text)
    assert stored == 100
    assert refused == plant.run("status")["loading"]["problems"]
    assert "bad.csv" in refused[0]
    assert collect(cut_csv=header + "".join(lines[100:200])) == ([], 300)
    assert len(list(folder.iterdir())) == 5


def test_a_file_that_lands_late_does_not_undo_a_newer_correction(plant):
    plant.add("tank", 'kind = "forecast"\nperiod = "1h"\ntarget = "y"')
    for age, row in ((90, "02/03/2026 10:00,999"), (60, "2026-03-02 10:00,5")):
        (file := plant.workspace.inbox("tank") / f"{age}.csv").write_text(f"time,y\n{row}\n")
        os.utime(file, (time.time() - age,) * 2)
    assert len(inbox.collect(plant.workspace, read_sensor(plant.workspace, "tank"))) == 1
    plant.edit("tank", suffix='[source]\ndate_order = "day-first"')
    assert inbox.collect(plant.workspace, read_sensor(plant.workspace, "tank")) == []
    assert (plant.table("export", "tank")["y"].tolist(), inbox.refusals(plant.workspace, "tank")) == ([5], [])
