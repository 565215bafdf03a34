"""No wrong number is `ok`: failed transmitters, outages, wild readings and impossible answers."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fitted import PLANTS, export, fit, trained
from harness.failed_inputs import measure, real_sets
from plant import SHARED, needs_real_data
from softgauge.core import rules
from softgauge.core.sensor import Simulation
from softgauge.data.outages import outages
from softgauge.data.screening import screen
from softgauge.data.simulation import wander
from softgauge.data.suite import limits_of
from softgauge.inference import storage
from softgauge.inference.blend import Blend
from softgauge.inference.bundle import Bundle
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import prepared, stored_form

HOURLY = {"kind": "estimate", "period": "1h", "target": "y", "window": 12}


def process(rows, seed=0, freq="h", memory=0.9):
    """`flow` stands alone, and `top` and `bottom` move together. Each is 50 ± 10; `flow` acts for two hours."""
    random = np.random.default_rng(seed)
    flow, top, own = wander(random, (rows, 3), memory).T
    table = 50 + 10 * pd.DataFrame({"flow": flow, "top": top, "bottom": 0.98 * top + 0.2 * own})
    table["y"] = table["flow"].rolling(2, min_periods=1).mean() + table["top"] + random.normal(0, 0.1, rows)
    return table.assign(time=pd.date_range("2026-01-01 00:01", periods=rows, freq=freq, tz="UTC").ceil(freq))


def ridge(frame, settings=HOURLY):
    kind, _, _, training_data = prepared(settings, frame)
    return fit(kind, training_data, "ridge")


@cache
def hourly():
    return ridge(process(1500))


def as_format_1(bundle, folder):
    bundle.write(folder)
    make_format_1(folder)
    return Bundle.read(folder)


def make_format_1(folder):
    manifest = json.loads((folder / "bundle.json").read_text())
    del manifest["envelope"]
    (folder / "bundle.json").write_text(json.dumps(manifest | {"format": 1}))


def stepped(bundle, frame, *cuts):
    predictor = Predictor(bundle)
    pieces = [predictor.step(frame.iloc[rows]) for rows in np.split(np.arange(len(frame)), cuts)]
    return pd.concat(pieces, ignore_index=True).drop_duplicates("time", keep="last", ignore_index=True)


@pytest.mark.parametrize(("bottom", "noise", "old"), [(0, 0, False), (-25, 0.3, False), (0, 0, True), (-25, 0, True)])
def test_a_failed_transmitter_is_not_ok_until_the_model_has_forgotten_it(bottom, noise, old, tmp_path):
    bundle, frame = as_format_1(hourly(), tmp_path / "old") if old else hourly(), process(160, seed=1)
    low, high = bundle.model.models[0].ranges["flow"]
    assert 0 < low - bottom < (high - low) / 2
    sound = Predictor(bundle).predict(frame)
    frame.loc[60:119, "flow"] = np.random.default_rng(0).normal(bottom, noise, 60)
    output = Predictor(bundle).predict(frame)
    assert set(sound["status"][12:]) == set(output["status"][140:]) == {"ok"}
    wrong = (output["prediction"] - sound["prediction"]).abs() > 1e-9
    assert wrong[60:122].all()
    assert output["reason"][wrong][1:].str.startswith("flow").all()
    assert_frame_equal(stepped(bundle, frame, *range(58, 66), 100, *range(118, 160, 6)), output)


def test_a_failure_inside_the_range_shows_against_the_other_inputs():
    frame = process(200, seed=1)
    frame.loc[50:, "bottom"] = 100 - frame.loc[50:, "bottom"]  # it moves as before, the wrong way round
    output = Predictor(hourly()).predict(frame)
    apart = (frame["bottom"] - frame["top"]).abs() > 25
    assert apart.sum() > 20
    assert output["reason"][apart].str.contains("does not fit the other inputs|has jumped").all()
    assert_frame_equal(stepped(hourly(), frame, *range(40, 200)), output)


def test_inputs_that_are_each_near_enough_can_be_too_far_together():
    names, random = [f"x{number}" for number in range(30)], np.random.default_rng(0)
    frame = process(1200)[["time", "y"]].assign(**{name: random.normal(size=1200) for name in names})
    bundle = ridge(frame)
    frame[names] = frame[names] / 10 + np.arange(1200)[:, None] / 10
    assert Predictor(bundle).predict(frame.head(60))["reason"].str.startswith("the inputs together").any()


def test_a_forecasts_own_target_is_guarded():
    frame = export("forecast", seed=1).head(80)
    frame.loc[60:, "T [°C], top"] = -9999.0
    assert set(Predictor(trained("forecast", "ridge")[0]).predict(frame)["status"][61:]) == {"no_estimate"}


def test_a_sweep_unlike_any_in_training_is_not_ok():
    bundle = trained("stockline", "cnn-lstm")[0]
    frame, samples = bundle.kind.simulate(Simulation(90, seed=1)), bundle.kind.settings.radars.columns
    assert (Predictor(bundle).predict(frame)["status"] == "ok").any()
    frame[samples] = (512 + (frame[samples] - 512) / 40).round()  # the network scales each sweep, and cannot tell
    assert "ok" not in set(Predictor(bundle).predict(frame)["status"])


@pytest.mark.parametrize(("value", "start", "rows"), [(-9999, 400, 6), (0, 400, 6), (-9999, 0, 6), (0, 400, 100)])
def test_an_outage_is_kept_out_of_training_and_of_every_range(value, start, rows):
    frame, later = process(1500), process(200, seed=1)
    frame.loc[start : start + rows - 1, "flow"] = value
    bundle = ridge(frame)
    assert bundle.model.models[0].ranges["flow"][0] > 5
    assert bundle.model.guard.envelope.low.min() > 5
    errors = [(Predictor(each).predict(later)["prediction"] - later["y"])[12:].std() for each in (bundle, hourly())]
    assert errors[0] < 1.1 * errors[1]
    later.loc[100:, "flow"] = value
    assert "ok" not in set(Predictor(bundle).predict(later)["status"][101:])
    named = screen(bundle.kind, stored_form(bundle.kind, frame), [], two_sided=True).faulty_periods()
    assert named[["column", "fault", "rows"]].to_numpy().tolist() == [["flow", "out of service", rows]]


def test_outages_are_told_from_the_plants_own_states():
    random, row = np.random.default_rng(0), np.arange(2000)
    lively = 50 + 10 * wander(random, 2000, 0.9)
    real = {
        "set-point": np.where(row < 50, 900.0, 1 + row // 500),
        "switch": row % 400 < 5,
        "valve at its stop": np.clip(lively, 33, 100),
        "standby pump": np.where(row % 200 < 60, 0, 500 + lively),
        "second grade": np.where(row % 1000 < 40, 1000, 0) + lively,
        "heavy tail": np.exp(lively / 10),
        "passes a sentinel": (950 + lively).round(),
        "constant": 999.0,
        "dead": np.nan,
    }
    assert outages(pd.DataFrame(real)).columns.empty
    six = (row >= 700) & (row < 706)
    broken = {
        "two sentinels": (np.where(six, np.where(row % 2, -9999, 32767), lively), six),
        "sentinel in a set-point": (np.where(six, -9999, 5.0), six),
        "sentinel for long": (np.where(row < 800, -9999, lively), row < 800),
        "noisy zero": (np.where(six, random.normal(0, 0.01, 2000), 1000 + lively), six),
        "zero inside the range": (np.where(six, 0, lively - lively[699] + 20), six),
        "logged on change": (np.where(six, 0, lively[row // 5 * 5]), six),
    }
    found = outages(pd.DataFrame({name: values for name, (values, _) in broken.items()}))
    assert_frame_equal(found, pd.DataFrame({name: where for name, (_, where) in broken.items()}))


def by_the_minute(hours, seed):
    frame = process(60 * hours, seed, "min", memory=0.995)
    return frame.assign(y=frame["y"].rolling(60).mean().where(frame["time"].dt.minute == 0))


def test_a_wild_reading_is_left_out_of_its_periods_mean():
    history, frame = by_the_minute(300, seed=0), by_the_minute(40, seed=1)
    bundle, sound = ridge(history), frame.copy()
    history.loc[[30, 5000, 5300], "flow"] = 999, 999, 480
    spoilt = ridge(history)
    assert spoilt.model.models[0].ranges["flow"] == pytest.approx(bundle.model.models[0].ranges["flow"], abs=0.1)

    frame.loc[[10, 1200, 1530, 1890, 1891], "flow"] = 999, 999, -300, 999, 999
    output, expected = (Predictor(bundle).predict(each) for each in (frame, sound))
    assert output["prediction"].tolist() == pytest.approx(expected["prediction"].tolist(), abs=0.2)
    assert output["reason"][12:][lambda reasons: reasons != ""].to_dict() == {31: "flow is spiking"}
    assert_frame_equal(stepped(bundle, frame, 1200, 1201, 1202, 1531, 1891), output)
    kind = bundle.kind
    findings = screen(kind, stored_form(kind, frame), []).findings()
    assert findings["action"].tolist() == ["value dropped"] * 3 + ["repaired"]


def test_pulses_and_set_point_steps_stay_in_the_mean():
    kind, frame = build_kind(HOURLY), by_the_minute(40, seed=1)
    frame["dose"] = np.where(frame.index % 60 == 7, 100, 0) + frame["top"] / 100
    frame["set_point"] = np.where(frame.index < 1255, 1.0, 9.0)
    table = stored_form(kind, frame)
    assert_frame_equal(screen(kind, table, [], two_sided=True).measured[1:], kind.align(table)[1:])


def test_an_old_bundle_loads_though_its_reference_holds_a_wild_reading(tmp_path):
    frame, kind = by_the_minute(30, seed=1), build_kind(HOURLY)
    frame.loc[900::200, "flow"] = 999
    kind.wild = lambda table: table[[]]  # as when format 1 was written
    old = replace(hourly(), kind=kind, model=replace(hourly().model, guard=None))
    storage.save(old, tmp_path / "old", stored_form(kind, frame))
    make_format_1(tmp_path / "old")
    assert storage.load(tmp_path / "old").predict(frame)["prediction"].max() < 160


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(("column", "value"), [("flow_adj", -9999.0), ("flow_tps", 0.0), ("speed_adj", 9999.0)])
def test_an_impossible_reading_is_not_ok_and_does_not_spoil_the_wagons_total(column, value, old, tmp_path):
    bundle = trained("loading", "ridge")[0]
    bundle, frame = as_format_1(bundle, tmp_path / "old") if old else bundle, bundle.kind.simulate(Simulation(30, 1))
    sound = Predictor(bundle).predict(frame)
    frame.loc[10, column] = value
    output = Predictor(bundle).predict(frame)
    assert output["reason"][10].startswith(column)
    assert output["total_t"].tolist() == pytest.approx(sound["total_t"].tolist(), abs=0.01)
    assert_frame_equal(stepped(bundle, frame, 9, 10, 11, 12), output)


def test_without_any_limits_a_wrong_mass_still_stays_out_of_the_total():
    bundle = replace(trained("loading", "ridge")[0], limits=[])
    frame = bundle.kind.simulate(Simulation(30, 1))
    sound = Predictor(bundle).predict(frame)["prediction"]
    frame.loc[10, "flow_tps"] = 0.0
    output = Predictor(bundle).predict(frame)
    assert "ok" not in set(output["status"][10:])
    assert output["total_t"].iloc[-1] == pytest.approx(sound[output["prediction"].notna()].sum(), rel=0.01)
    assert output["total_t"].iloc[-1] == pytest.approx(output["prediction"].sum())


@needs_real_data
def test_false_alarms_on_real_plants_are_under_two_in_a_hundred():
    for name, settings, frame, _ in real_sets(SHARED / "data"):
        assert measure(settings, frame, 0.8, failures=False)[1] < 2, name


@pytest.mark.parametrize(
    ("plant", "column", "low", "high"),
    [
        ("estimate", "y", 0, 1),
        ("forecast", "T [°C], top", 0, 1),
        ("btp", None, 15, 24),
        ("loading", None, 0.429, 0.729),
        ("stockline", None, 0, 11.7),
    ],
)
def test_every_kind_doubts_a_value_just_outside_its_limits_and_withholds_one_far_outside(plant, column, low, high):
    kind = build_kind(PLANTS[plant][0])
    suite = kind.rules() + ([rules.between(column, low, high, "")] if column else [])
    widths = {status: [0.1] * len(kind.output_suffixes) for status in ("ok", "degraded")}
    bundle = Bundle(plant, kind, limits_of({"expectations": suite}), Blend([]), widths)
    values = np.full((6, len(bundle.kind.output_suffixes)), (low + high) / 2)
    values[:, -1] = low, high, low - 1e-4, high + 1e-4, low - 50, np.nan
    reasons = np.array(["", "", "", "x is blank", "", ""], object)
    bundle.flag_impossible(values, reasons)
    below, above = (f"the estimate is {side}, the target's limit" for side in (f"below {low}", f"above {high}"))
    assert reasons.tolist() == ["", "", below, f"x is blank; {above}", below, ""]
    assert np.isfinite(values[:4]).all()
    assert np.isnan(values[4]).all()
