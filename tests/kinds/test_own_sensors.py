import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import softgauge
from plant import SHARED, needs_real_data
from softgauge.monitoring.health import check


def from_draft_to_champion(plant, kind, export, *options, edit=lambda text: text, **search):
    drafted = plant.run("draft", kind, export, *options)
    plant.add("own", edit(drafted["toml"]))
    plant.run("ingest", "own", export)
    result = plant.retrain("own", **search)
    assert result.outcome == "challenger", result.reasons
    plant.run("approve", "own", 1)
    return drafted["settings"]


@pytest.mark.parametrize(
    ("kind", "settings", "rows"),
    [
        ("stockline", "[radars]\ncount = 6\nsamples = 512", 3000),
        ("loading", "points = 80\nwagon_t = 40", 4000),
        ("btp", f"[windboxes]\ncolumns = {[[f'{n}#风箱温度(南)', f'{n}#风箱温度(北)'] for n in range(1, 23)]}", 1500),
    ],
)
def test_another_plant_goes_from_draft_to_champion(plant, kind, settings, rows):
    plant.add("other", f'kind = "{kind}"\n{settings}')
    export = plant.save(plant.simulate("other", rows=rows))
    from_draft_to_champion(plant, kind, export, candidates=["lightgbm" if kind == "loading" else "ridge"], trials=1)


def test_draft_writes_down_the_exports_habits(plant, tmp_path):
    rows = [f"{day:02d}/03/2026 06:00;{day},5;{3276.7 if day == 3 else 7}".replace(".", ",") for day in range(1, 15)]
    (file := tmp_path / "lab.csv").write_bytes("\n".join(["Zeit;Temperatur [°C];y", *rows]).encode("utf-16"))
    drafted = plant.run("draft", "estimate", file, "--source", "timezone=Europe/Berlin")["settings"]
    assert (drafted["period"], drafted["target"], drafted["inputs"]) == ("24h", "y", ["Temperatur [°C]"])
    habits = {
        "encoding": "utf-16",
        "date_order": "day-first",
        "decimal": ",",
        "missing": [3276.7],
        "timezone": "Europe/Berlin",
    }
    assert drafted["source"] == habits
    file.write_text("\n".join(["Zeit;x;y", *rows[:5]]))
    assert "--source KEY=VALUE" in plant.refusal("draft", "estimate", file)


@pytest.fixture
def lab(plant):
    plant.add("lab", 'kind = "estimate"\nperiod = "1min"\ntarget = "y"')
    rows = plant.simulate("lab", rows=4000)
    return rows.assign(y=rows["y"].where(rows.index % 10 == 0))


def test_an_outage_and_a_mistyped_label_are_named_and_spoil_nothing(plant, lab):
    lab.loc[1000:1099, lab.filter(like="cause").columns] = np.nan
    lab.loc[[2000, 3900], "y"] = 105.0
    plant.ingest("lab", lab)
    result = plant.retrain("lab")
    assert result.scores["challenger"].rmse < result.scores["naive"].rmse / 2
    assert "y: implausible at 2026-01-02 09:20:00 UTC, and 1 more times." in result.warnings


def test_only_listed_inputs_are_used_and_a_wild_or_blank_one_is_named(plant, lab):
    plant.ingest("lab", lab.assign(leak=lab["y"].ffill()))
    plant.edit("lab", prefix='inputs = ["y_cause_1", "y_cause_2", "y_cause_3"]')
    predictor = softgauge.load("lab", plant.root, plant.retrain("lab").version)
    assert "leak" not in predictor.schema.required
    for value, status, reason in (
        (15, "degraded", "far outside"),
        (9999, "no_estimate", "far outside"),
        (np.nan, "no_estimate", "is blank"),
    ):
        lab.loc[100:, "y_cause_2"] = value
        row = predictor.predict(lab.head(110)).iloc[-1]
        assert row["status"] == status
        assert row["reason"].startswith("y_cause_2")
        assert reason in row["reason"]


def test_long_files_of_one_tag_and_a_wide_lab_sheet_go_together(plant, lab):
    plant.edit("lab", prefix='running = { column = "y_cause_1", above = -9 }', suffix='[source]\nlayout = "long"')
    for tag in ("y_cause_2", "y_cause_1"):
        plant.ingest("lab", lab[["time", tag]].melt("time", var_name="tag"))
    plant.ingest("lab", lab[["time", "y"]].dropna())
    columns = ["time", "y_cause_1", "y_cause_2", "y"]
    assert_frame_equal(plant.table("export", "lab")[columns], lab[columns])


def test_jitter_is_named_and_draft_moves_the_periods_ends_away_from_it(plant):
    strand = plant.simulate("btp", rows=1500)
    strand["time"] += pd.to_timedelta(np.random.default_rng(0).integers(-300, 300, 1500), unit="ms")
    plant.ingest("btp", strand)
    assert "`offset`" in plant.retrain("btp", trials=1).warnings[-1]
    assert from_draft_to_champion(plant, "btp", plant.save(strand))["offset"] == "30s"
    assert len(plant.table("export", "own")) == 1500


def test_sparse_labels_are_looked_for_beyond_the_newest_rows(plant):
    plant.add("lab", 'kind = "estimate"\nperiod = "1min"\ntarget = "y"\n[search]\nhistory_rows = 1000')
    rows = plant.simulate("lab", rows=30_000)
    plant.ingest("lab", rows.assign(y=rows["y"].where(rows.index % 100 == 0)))
    assert plant.retrain("lab").outcome == "challenger"


@pytest.mark.parametrize("delay", ["", 'label_delay = "3h"'])
def test_sparse_lab_labels_are_used_no_earlier_than_their_delay(plant, delay):
    plant.add("lab", f'kind = "estimate"\nperiod = "10min"\ntarget = "y"\n{delay}')
    rows = plant.simulate("lab", rows=6000)
    rows["y"] = rows["y"].where(rows.index % 12 == 0)
    plant.ingest("lab", rows)
    result = plant.retrain("lab")
    assert result.scores["challenger"].rmse < result.scores["naive"].rmse / 2

    predictor, shifted = softgauge.load("lab", plant.root, 1), rows.copy()
    shifted.loc[3000:, "y"] += 0.5
    before, after = (predictor.predict(frame)["prediction"] for frame in (rows, shifted))
    assert np.isfinite(before).all()
    assert before[: 3000 + 18].equals(after[: 3000 + 18])
    assert (after - before).iloc[-1] == pytest.approx(0.5 if delay else 0, abs=0.25 if delay else 0)
    if not delay:
        assert_frame_equal(predictor.predict(rows.drop(columns="y")), predictor.predict(rows))


@needs_real_data
@pytest.mark.parametrize(
    ("kind", "name", "period"),
    [("btp", "sinter_north_march_5s", "1min"), ("forecast", "debutanizer", "6min"), ("estimate", "gas_turbine", "1h")],
)
def test_real_sets_go_from_draft_to_champion(plant, kind, name, period):
    drafted = from_draft_to_champion(plant, kind, SHARED / "data" / f"{name}.csv", candidates=["ridge", "kernel"])
    assert drafted["period"] == period


@needs_real_data
def test_the_monitor_sees_the_gas_turbines_fall_in_nox(plant):
    table = pd.read_csv(SHARED / "data" / "gas_turbine.csv").drop(columns="CO")
    year = table["time"].str[:4].astype(int)
    plant.add("nox", 'kind = "estimate"\nperiod = "1h"\ntarget = "NOX"')
    plant.ingest("nox", table[year < 2014])
    plant.run("approve", "nox", plant.retrain("nox").version, "--force", "--reason", "the verdict is not under test")
    plant.ingest("nox", table[year == 2014])
    health = check(plant.workspace, "nox")
    assert health.needs_retraining
    assert any("too high" in finding.message for finding in health.findings)
