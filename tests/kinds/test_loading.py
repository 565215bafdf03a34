from functools import cache

import numpy as np
import pandas as pd
import pytest

from harness import wagons as plants
from softgauge.core.rows import Rows
from softgauge.core.sensor import Simulation
from softgauge.data.screening import screen
from softgauge.inference.blend import Blend
from softgauge.inference.bundle import Bundle
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.kinds.loading.inputs import FlowTimesTime, Trucks
from softgauge.testing.in_memory import fit, prepared, starter_limits, stored_form

LOADING = build_kind({"kind": "loading"})


@pytest.fixture
def wagons():
    return LOADING.simulate(Simulation(1200))


def repaired(frame, two_sided):
    return screen(LOADING, stored_form(LOADING, frame), starter_limits(LOADING), two_sided=two_sided).table


def test_the_starter_suite_has_every_row_of_table_1():
    rules = {(rule["type"], rule["kwargs"].get("column")): rule for rule in LOADING.rules()}
    table_1 = {
        "length_m": (3, 0.120 - 0.005, 0.120 + 0.005),
        "speed_mps": (3, 0.058 - 0.050, 0.058 + 0.050),
        "flow_tps": (3, 0, 0.310),
        "duration_s": (2, 1.5, 3),
        "speed_adj": (3,),
        "height_m": (2, -0.2, 0.2),
        "flow_adj": (3,),
        "mass_t": (3, 0.5, 0.85),
    }
    for column, (places, *bounds) in table_1.items():
        precision = rules["expect_column_max_to_be_between", f"{column}_decimals"]
        assert (precision["severity"], precision["kwargs"]["max_value"]) == ("warning", places)
        assert ("expect_column_values_to_not_be_null", column) in rules
        if bounds:
            found = rules["expect_column_values_to_be_between", column]["kwargs"]
            assert [found["min_value"], found["max_value"]] == pytest.approx(bounds)
    assert rules["expect_column_values_to_match_regex", "truck"]["kwargs"]["regex"] == "^[0-9]{7}$"


@pytest.mark.parametrize("column", ["speed_mps", "duration_s", "flow_tps", "speed_adj", "flow_adj"])
def test_a_reading_is_calculated_from_the_others(wagons, column):
    truth, wagons.loc[50, column] = wagons.loc[50, column], np.nan
    assert repaired(wagons, two_sided=False).loc[50, column] == pytest.approx(truth, rel=0.02, abs=0.0011)


def test_training_fills_from_both_neighbours_and_live_rows_from_the_past(wagons):
    wagons.loc[49:51, "height_m"] = [0.02, 7.0, 0.06]
    assert [repaired(wagons, two_sided).loc[50, "height_m"] for two_sided in (True, False)] == [0.04, 0.02]


def test_no_fill_comes_from_another_wagon(wagons):
    wagons.loc[100, "height_m"] = np.nan
    assert repaired(wagons, two_sided=True).loc[100, "~set_aside"] == "height_m is blank"


def test_a_repair_must_meet_the_limits_too(wagons):
    wagons.loc[50, ["duration_s", "speed_mps"]] = [np.nan, 0.01]
    assert repaired(wagons, two_sided=True).loc[50, "~set_aside"] == "duration_s is outside 1.5 to 3.0 after repair"


def test_a_filled_label_teaches_but_is_never_scored(wagons):
    wagons.loc[49:51, "mass_t"] = [0.6, 2.0, 0.7]
    labels = prepared({"kind": "loading"}, wagons)[2]
    assert labels.values[50, 0] == pytest.approx(0.65)
    assert np.flatnonzero(~labels.scored).tolist() == [50]


def test_another_wagon_size_moves_the_limits_and_the_simulator():
    kind, rows, _, _ = prepared({"kind": "loading", "wagon_t": 60}, rows=1200)
    (limit,) = (limit for limit in starter_limits(kind) if limit.column == "mass_t")
    assert (limit.kwargs["min_value"], limit.kwargs["max_value"]) == (0.429, 0.729)
    assert rows.table.groupby("loading")["mass_t"].sum().mean() == pytest.approx(60, rel=0.03)


def test_a_reused_loading_number_is_a_new_loading(wagons):
    assert np.bincount(LOADING.runs(wagons.assign(loading="1"))).tolist() == [100] * 12


def test_an_unseen_truck_has_a_class_of_its_own():
    rows = Rows(pd.DataFrame({"truck": pd.Series(["0622220", "9999999", None], dtype="str")}))
    one_hot = Trucks(known=["0622220", "0622221"]).one_hot(rows, np.arange(3))
    assert one_hot.tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 1]]


def test_the_total_runs_within_a_wagon_and_admits_missing_points(wagons):
    output = Predictor(Bundle("loading", LOADING, [], Blend([FlowTimesTime()]), None)).predict(
        wagons.head(200).drop(index=150)
    )
    assert output.loc[99, "total_t"] == pytest.approx((wagons["flow_tps"] * wagons["duration_s"]).head(100).sum())
    assert output.loc[100, "total_t"] == output.loc[100, "prediction"]
    assert output["status"].tolist() == ["ok"] * 150 + ["degraded"] * 49


@cache
def drifting(simulate):
    """A ridge, the later rows without their labels, and the RMSE over the noise's of a prediction for them."""
    plant = simulate(18_000, 0)
    bundle, _ = fit(prepared(plant.settings, plant.table[:12_000])[3], "ridge", {})
    later = plant.table[12_000:].reset_index(drop=True)
    mass = later.pop("mass_t")
    return bundle, later, lambda output: np.sqrt(np.mean((output["prediction"] - mass).to_numpy() ** 2)) / plant.noise


@pytest.mark.parametrize("simulate", plants.PLANTS.values())
def test_the_height_shows_the_scales_drift_without_labels(simulate):
    bundle, later, error = drifting(simulate)
    assert error(Predictor(bundle).predict(later)) < 1.19


def test_a_wagon_depends_on_earlier_ones_only_where_their_drift_lasts():
    for simulate, depends in ((plants.wandering_gain, True), (plants.new_offset, False)):
        bundle, later, _ = drifting(simulate)
        last = later[later["loading"] == later["loading"].iloc[-1]]
        alone, after = (
            Predictor(bundle).predict(rows)["prediction"].to_numpy()[-len(last) :] for rows in (last, later)
        )
        assert (np.abs(alone - after).max() > 1e-9) == depends


@pytest.mark.parametrize(
    ("faulty", "reading"),
    [
        (slice(7, None, 50), lambda height: 0.2),
        (slice(1050, 2000), lambda height: 0.03),
        (slice(1050, 2000), lambda height: height + 0.09),
    ],
    ids=["wrong readings", "stuck", "moved"],
)
def test_a_faulty_gauge_is_not_taken_for_drift(faulty, reading):
    bundle, later, error = drifting(plants.wandering_gain)
    height = later["height_m"].copy()
    height[faulty] = height[faulty].map(reading).clip(upper=0.2)
    assert error(Predictor(bundle).predict(later.assign(height_m=height))) < 1.3


@pytest.mark.parametrize("order", ["one by one", "one number", "cut short", "eight at once"])
def test_a_stream_carries_the_drift_as_a_batch_does(order):
    bundle, rows, _ = drifting(plants.wandering_gain)
    rows = rows.head(3200).copy()
    wagon = rows.index // 100
    if order == "one number":
        rows["loading"] = "1"
    elif order == "cut short":
        rows = rows[(wagon % 16 < 2) | (rows["point"] < 8)]
    elif order == "eight at once":
        rows["time"] -= pd.to_timedelta(wagon % 8 * 599.9, unit="s")
        rows = rows.sort_values("time")
    rows.loc[rows.index[[150, -150]], "height_m"] = np.nan
    predictor = Predictor(bundle)
    stepped = pd.concat([predictor.step(rows.iloc[start : start + 97]) for start in range(0, len(rows), 97)])
    assert stepped["prediction"].tolist() == pytest.approx(predictor.predict(rows)["prediction"].tolist(), abs=1e-9)


def test_later_heights_change_no_estimate_of_the_drift():
    bundle, later, _ = drifting(plants.wandering_gain)
    whole, part = (Predictor(bundle).predict(rows)["prediction"][:433].tolist() for rows in (later, later[:433]))
    assert part == pytest.approx(whole, abs=1e-9)
