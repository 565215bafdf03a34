import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from softgauge.core.sensor import Simulation
from softgauge.data.screening import screen
from softgauge.data.validation import validate
from softgauge.features.series import LastValue
from softgauge.inference.blend import Blend
from softgauge.inference.bundle import Bundle
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import prepared, starter_limits, stored_form

BTP = {"kind": "btp"}


@pytest.fixture
def strand():
    return build_kind(BTP).simulate(Simulation(1000))


def screened(frame, settings=BTP):
    kind = build_kind(settings)
    return screen(kind, stored_form(kind, frame), starter_limits(kind), two_sided=True)


def live(frame, settings=BTP):
    kind = build_kind(settings)
    return Predictor(Bundle("test", kind, starter_limits(kind), Blend([LastValue(horizon=3)]), None)).predict(frame)


def test_fast_readings_are_averaged_into_the_period_that_they_end():
    time = pd.date_range("2026-01-01 00:00:20", periods=5, freq="20s", tz="UTC")
    aligned = build_kind(BTP).align(pd.DataFrame({"time": time, "x": [1.0, 2, 3, 10, 20]}))
    assert aligned["time"].dt.strftime("%M:%S").tolist() == ["01:00", "02:00"]
    assert aligned["x"].tolist() == [2, 15]


def test_only_gaps_up_to_the_bridge_are_held_over_and_never_a_stop(strand):
    rows = strand.drop(index=[100, 101, 200, 201, 202])
    table = screened(rows, BTP | {"bridge": 2}).table.set_index("time")["box_20"]
    assert table[strand["time"][101]] == strand["box_20"][99]
    assert strand["time"][201] not in table.index
    kind = build_kind(BTP | {"bridge": 2})
    stored = stored_form(kind, rows).assign(**{"~stopped": lambda frame: (frame.index == 99).astype(float)})
    assert screen(kind, stored, []).usable[98:103].tolist() == [True, False, False, False, True]


def test_tags_logged_one_by_one_and_a_dead_thermocouple_do_not_refuse_the_run(strand):
    strand.loc[850:, "box_20"] = 0.0
    long = strand.melt("time", var_name="tag")
    long["time"] -= pd.to_timedelta(pd.factorize(long["tag"])[0] * 100, unit="ms")
    kind = build_kind(BTP)
    outcome = validate(kind, stored_form(kind, long), {"expectations": kind.rules()})
    assert (outcome.refusals, outcome.screened.usable.sum()) == ([], 1000)
    assert (
        live(long[long["time"] <= strand["time"][99]].pivot(index="time", columns="tag", values="value"))[
            "status"
        ].iloc[-1]
        == "ok"
    )


def test_faulty_sensors_are_named_with_their_periods_and_set_points_are_not(strand):
    strand.loc[300:399, "box_21"] = strand.loc[299, "box_21"]
    strand.loc[500, "box_18"] += 200
    strand.loc[600:619, "suction_kpa"] = np.nan
    strand["set_point"] = np.repeat([1.0, 9.0], 500)
    periods = screened(strand).faulty_periods()
    found = [
        (row.column, row.fault, *strand["time"].searchsorted([row.start, row.end])) for row in periods.itertuples()
    ]
    assert found == [
        ("box_21", "frozen", 300, 399),
        ("suction_kpa", "dropped out", 600, 619),
        ("box_18", "spiking", 500, 500),
    ]


@pytest.mark.parametrize("fault", ["frozen", "blank"])
def test_the_label_survives_a_dead_box(strand, fault):
    truth = prepared(BTP, strand)[2].values[:, 0]
    strand.loc[300:699, "box_21"] = strand["box_21"][:300].min() if fault == "frozen" else np.nan
    found = prepared(BTP, strand)[2].values[:, 0]
    assert np.isfinite(found[310:690]).all()
    assert np.abs(found - truth)[310:690].mean() < 0.03  # in boxes; the label's own spread is 0.4
    output = live(strand)
    assert set(output["status"][320:700]) == {"degraded"}
    assert output["reason"][400] == f"box_21 is {fault}"
    assert_frame_equal(live(strand.head(310)), output.head(310))


def test_two_thermocouples_a_box_and_one_of_them_dies():
    pairs = [[f"{box}S", f"{box}N"] for box in range(22)]
    settings = BTP | {"windboxes": {"columns": pairs}}
    strand = build_kind(settings).simulate(Simulation(600))
    truth = prepared(settings, strand)[2].values
    by_position = BTP | {
        "windboxes": {"columns": np.ravel(pairs).tolist(), "positions": np.repeat(range(1, 23), 2).tolist()}
    }
    np.testing.assert_array_equal(prepared(by_position, strand)[2].values, truth)
    strand.loc[200:, "19N"] = np.nan
    assert np.nanmax(np.abs(prepared(settings, strand)[2].values - truth)) < 0.005


def test_shutdowns_are_kept_out_and_do_not_refuse_the_run(strand):
    strand.loc[200:499, strand.filter(like="box").columns] = 0.0
    strand.loc[200:399, "speed_mpm"] = 0.0
    excluded = {"start": "2026-01-01 14:40", "end": "2026-01-01 16:19", "reason": "grate change"}
    settings = {
        "running": {"column": "speed_mpm", "above": 0.5},
        "exclude": [excluded],
        "source": {"timezone": "Asia/Shanghai"},
    }
    for given, refused in (({}, True), (settings, False)):
        kind = build_kind(BTP | given)
        outcome = validate(kind, stored_form(kind, strand), {"expectations": kind.rules()})
        assert bool(outcome.refusals) == refused
    assert outcome.screened.findings()["reason"].value_counts().to_dict() == {
        "the plant is not running, by speed_mpm": 200,
        "in an excluded period: grate change": 100,
    }
    assert set(live(strand, BTP | settings)["status"][200:404]) == {"no_estimate"}
