"""Row by row, in pieces or at once: a stream answers as a batch does."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fitted import PLANTS, export, trained
from softgauge.core.sensor import Mean, Simulation
from softgauge.data.array_rows import ArrayRows
from softgauge.errors import Refused
from softgauge.features.series import LastValue
from softgauge.inference import scoring_files
from softgauge.inference.blend import Blend
from softgauge.inference.bundle import Bundle
from softgauge.inference.correction import Correction
from softgauge.inference.predictor import Predictor
from softgauge.io.readers.reading import Reader
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import starter_limits, stored_form

MODELS = [
    *((plant, "kernel") for plant in ("btp", "forecast", "estimate", "loading", "stockline")),
    ("btp", "dsted"),
    ("loading", "sctcn-lightgbm"),
    ("stockline", "cnn-lstm"),
]


def predictor_of(plant, name="kernel"):
    return Predictor(trained(plant, name)[0], 1)


def clean(plant, rows, seed=1):
    return build_kind(PLANTS[plant][0]).simulate(Simulation(rows, seed))


def stepped(predictor, frame, sizes=(1,)):
    cuts = np.cumsum(np.resize(sizes, len(frame)))
    pieces = np.split(np.arange(len(frame)), cuts[cuts < len(frame)])
    return pd.concat([predictor.step(frame.iloc[piece]) for piece in pieces], ignore_index=True)


def assert_same(found, expected):
    assert_frame_equal(found, expected, rtol=1e-4, atol=1e-4)


@pytest.fixture
def tables(monkeypatch):
    """Counts the times that rows go through the reader, or are made into a table."""
    calls, read, table = [], Reader.frame, ArrayRows.table.func
    monkeypatch.setattr(Reader, "frame", lambda *given: calls.append(1) or read(*given))
    monkeypatch.setattr(ArrayRows, "table", property(lambda rows: calls.append(1) or table(rows)))
    return calls


@pytest.mark.parametrize(("plant", "name"), MODELS)
def test_steps_equal_the_batch_through_faults_and_gaps(plant, name):
    predictor, frame = predictor_of(plant, name), export(plant, seed=1).head(420).drop(index=range(150, 200))
    expected = predictor.score(stored_form(predictor.bundle.kind, frame))
    assert {"ok", "degraded"} <= set(expected["status"])
    assert_same(stepped(predictor, frame, sizes=(1, 1, 3, 1, 9, 1, 1, 24)), expected)


@pytest.mark.parametrize(("plant", "name"), MODELS)
def test_sound_rows_need_no_table_and_get_the_same_answers(plant, name, tables):
    predictor, frame = predictor_of(plant, name), clean(plant, 330)
    as_text = frame.assign(time=frame["time"].map(pd.Timestamp.isoformat))
    tables.clear()
    found = pd.concat([predictor.step(row) for row in as_text.to_dict("records")], ignore_index=True)
    assert_same(predictor.predict(frame), found)
    assert len(tables) <= 2  # a reading may look frozen or spiking by chance
    assert_same(found, predictor.score(stored_form(predictor.bundle.kind, frame)))


@pytest.mark.parametrize("plant", ["btp", "forecast"])
@pytest.mark.parametrize("fault", ["frozen", "spike", "dead", "wild", "set-point"])
def test_a_fault_in_a_step_is_found_as_in_the_batch(plant, fault):
    predictor, frame = predictor_of(plant), clean(plant, 175)
    column = "box_22" if plant == "btp" else predictor.schema.required[-1]
    usual = frame.loc[130, column]
    rows, value = {
        "frozen": (slice(130, 150), usual),
        "spike": (130, usual + (150 if plant == "btp" else 40 * frame[column].std())),
        "dead": (slice(130, 140), np.nan),
        "wild": (130, 1e25),
        "set-point": (slice(0, 150), usual),
    }[fault]
    frame.loc[rows, column] = value
    expected = predictor.score(stored_form(predictor.bundle.kind, frame))
    assert (expected["status"][125:] != "ok").any() or fault == "set-point"
    assert_same(stepped(predictor, frame, sizes=(100, *[1] * 75) if fault != "set-point" else (7,)), expected)


def test_a_long_outage_is_bridged_as_in_the_batch_and_memory_stays_bounded():
    predictor, frame = predictor_of("btp"), clean("btp", 6000)
    frame.loc[1500:4400, "box_22"] = np.nan
    frame.loc[1800:, "suction_kpa"] = frame.loc[1800, "suction_kpa"]
    assert_same(stepped(predictor, frame, sizes=(290,)), predictor.predict(frame))
    assert len(predictor._stream._buffer._given.rows) < 3000


def test_a_period_is_answered_again_as_its_readings_come():
    predictor = predictor_of("btp")
    frame = build_kind({"kind": "btp", "period": "20s"}).simulate(Simulation(100, 3))
    found = stepped(predictor, frame, sizes=(1, 2, 4))
    assert found["time"].duplicated().any()
    assert_same(found.drop_duplicates("time", keep="last", ignore_index=True), predictor.predict(frame))


def test_two_wagons_at_once_keep_their_own_totals():
    predictor, frame = predictor_of("loading"), clean("loading", 60)
    apart = predictor.predict(frame)
    frame.loc[30:, "time"] -= frame.loc[30, "time"] - frame.loc[0, "time"] - pd.Timedelta("7ms")
    together = stepped(predictor, frame.sort_values("time")).sort_values(["loading", "point"], ignore_index=True)
    assert_same(together.drop(columns="time"), apart.drop(columns="time"))
    assert together["total_t"].iloc[-1] == pytest.approx(together["prediction"][30:].sum())


def test_a_late_row_changes_nothing():
    predictor, frame = predictor_of("btp"), clean("btp", 90)
    expected = predictor.predict(frame)
    predictor.step(frame[:50])
    assert predictor.step(frame[20:21]).loc[0, "status"] == "no_estimate"
    assert_same(predictor.step(frame[49:55]).tail(5), expected[50:55].set_axis(range(1, 6)))


@pytest.mark.parametrize("plant", ["btp", "stockline"])
def test_a_row_stamped_far_ahead_is_forgotten(plant):
    predictor, frame = predictor_of(plant), clean(plant, 200)
    predictor.step(frame[:150])
    predictor.step(frame[149:150].assign(time=pd.Timestamp("2090-01-01", tz="UTC")))
    found, expected = stepped(predictor, frame[150:]), predictor.predict(frame)[150:].reset_index(drop=True)
    assert_same(*(table.filter(regex="time|prediction|status") for table in (found, expected)))


def test_many_rows_stamped_a_month_ahead_jam_nothing():
    predictor, frame = predictor_of("estimate"), clean("estimate", 200)
    predictor.step(frame[:150])
    predictor.step(frame[120:150].assign(time=frame["time"] + pd.Timedelta(days=30)))
    assert predictor.step(frame[150:])["prediction"].notna().all()


@pytest.mark.parametrize("fault", ["frozen", "spike"])
def test_a_fault_just_after_an_outage_is_seen(fault):
    predictor, frame = predictor_of("estimate"), clean("estimate", 190)
    frame.loc[110:149, "y_cause_1"] = np.nan
    frame.loc[slice(150, None) if fault == "frozen" else 165, "y_cause_1"] = 0.1 if fault == "frozen" else 40
    expected = predictor.predict(frame)
    assert expected["reason"].str.contains("frozen|spiking").any()
    assert_same(stepped(predictor, frame, sizes=(150, *[1] * 40)), expected)


def test_stamps_off_the_grid_get_one_answer_each_and_labels_may_come_first():
    predictor, frame = predictor_of("estimate"), clean("estimate", 30)
    frame = frame.assign(time=frame["time"] + pd.Timedelta("7s"), y=frame["y"] + 1)
    found = []
    for _, row in frame.iterrows():
        predictor.step(row[["time", "y"]])
        found.append(predictor.step(row.drop("y")))
    assert_same(pd.concat(found, ignore_index=True), predictor.predict(frame))


def test_wagons_with_coarse_stamps_are_scored_once_however_long_ago():
    predictor, frame = predictor_of("loading"), clean("loading", 600)
    frame["time"] = frame["time"].dt.floor("min")
    assert_same(stepped(predictor, frame, sizes=(1, 37)), predictor.predict(frame))
    assert predictor.step(frame[3:4]).loc[0, "status"] == "no_estimate"


def test_a_stop_that_was_logged_once_is_not_forgotten():
    bundle = predictor_of("stockline").bundle
    kind = build_kind(PLANTS["stockline"][0] | {"running": {"column": "blast", "above": 0.5}})
    predictor, frame = Predictor(replace(bundle, kind=kind)), clean("stockline", 400).copy().assign(blast=np.nan)
    frame.loc[[0, 50], "blast"] = 1, 0
    assert set(stepped(predictor, frame, sizes=(40,))["status"][50:]) == {"no_estimate"}


def test_sweeps_that_are_set_aside_cost_a_stream_none_of_its_history():
    predictor, frame = predictor_of("stockline"), clean("stockline", 260).copy()
    frame.loc[200:229, predictor.schema.inputs[0]] = np.nan
    found = stepped(predictor, frame, sizes=(200, 30, *[3] * 10))
    assert_frame_equal(found, predictor.predict(frame), rtol=0, atol=2e-5)


@pytest.mark.parametrize("trouble", ["off the grid", "excluded", "set-point"])
def test_steps_with_nothing_to_repair_need_no_table(trouble, tables):
    bundle, frame = predictor_of("estimate").bundle, clean("estimate", 60)
    if trouble == "excluded":
        period = {"start": "2020-01-01", "end": "2020-01-02"}
        bundle = replace(bundle, kind=build_kind(PLANTS["estimate"][0] | {"exclude": [period]}))
    frame["time"] -= pd.Timedelta(seconds=7 * (trouble == "off the grid"))
    if trouble == "set-point":
        frame["y_cause_1"] = frame.loc[0, "y_cause_1"]
    tables.clear()
    found = stepped(predictor := Predictor(bundle), frame)
    assert not tables
    assert_same(found, predictor.score(stored_form(bundle.kind, frame)))


def test_a_float32_reading_at_its_limit_does_not_break_it():
    predictor, frame = predictor_of("loading"), clean("loading", 5).assign(height_m=np.float32(0.2))
    assert float(frame.loc[0, "height_m"]) > 0.2
    assert not stepped(predictor, frame)["reason"].str.contains("outside -0.2").any()
    assert_same(predictor.predict(frame), predictor.predict(frame.assign(height_m=0.2)))


def test_a_model_that_reads_no_input_answers_every_row():
    kind = build_kind(PLANTS["estimate"][0])
    predictor = Predictor(Bundle("y", kind, starter_limits(kind), Blend([Mean(value=3.0)]), None))
    frame = clean("estimate", 1200).drop(index=1190)
    assert predictor.predict(frame)["prediction"].tolist() == [3.0] * 1199
    assert_same(stepped(predictor, frame, sizes=(400, 400, 380, *[1] * 20)), predictor.predict(frame))


def test_a_missing_column_is_named_and_costs_the_stream_nothing():
    predictor, frame = predictor_of("btp"), clean("btp", 60)
    predictor.step(frame[:50])
    with pytest.raises(Refused, match="box_22"):
        predictor.step(frame[50:51].drop(columns="box_22"))
    shuffled = frame[50:].iloc[:, ::-1].assign(note="x")
    assert_same(predictor.step(shuffled), predictor.predict(frame)[50:].reset_index(drop=True))


def test_a_radar_alone_or_with_its_burden_out_of_reach_is_not_trusted():
    predictor, frame = predictor_of("stockline"), clean("stockline", 300)
    assert set(predictor.predict(frame[frame["radar"] == 2])["status"]) == {"degraded"}
    elsewhere = predictor.bundle.kind.simulate(Simulation(800, drift=7)).tail(500)  # 3.5 m deeper
    assert (
        (predictor.predict(elsewhere)["status"] == "ok").mean()
        < 0.02
        < 0.9
        < (predictor.predict(frame)["status"] == "ok").mean()
    )


@pytest.mark.parametrize("plant", ["btp", "estimate", "loading", "stockline"])
def test_a_file_in_pieces_and_in_any_order_is_scored_as_a_whole(plant, monkeypatch):
    monkeypatch.setattr(scoring_files, "MOST_ROWS_AT_ONCE", 200)
    predictor = predictor_of(plant)
    table = stored_form(predictor.bundle.kind, export(plant, seed=2))
    pieces = (table.iloc[rows] for rows in np.array_split(np.arange(len(table)), 3)[::-1])
    assert_same(pd.concat(scoring_files.score_pieces(predictor, pieces), ignore_index=True), predictor.score(table))


def test_labels_sent_later_count_as_if_they_had_come_with_their_rows():
    predictor, frame = predictor_of("estimate"), clean("estimate", 80)
    frame["y"] += 0.3
    found = []
    for row in range(len(frame)):
        if row >= 6:
            predictor.step(frame.loc[[row - 6], ["time", "y"]])
        found.append(predictor.step(frame.loc[[row]].drop(columns="y")))
    assert_same(pd.concat(found, ignore_index=True), predictor.predict(frame))
    assert not np.allclose(
        predictor.predict(frame.drop(columns="y"))["prediction"], predictor.predict(frame)["prediction"]
    )


def test_the_correction_follows_a_step_and_ignores_a_slip_and_stale_labels():
    predictor, frame = Predictor(replace(predictor_of("estimate").bundle, learning=None)), clean("estimate", 1500)
    plain = Predictor(replace(predictor.bundle, correction=None)).predict(frame)["prediction"]
    frame["y"] = plain + 2.0 * (frame.index >= 100)
    frame.loc[50, "y"] = 500
    frame.loc[1000:, "y"] = np.nan
    added = predictor.predict(frame)["prediction"] - plain
    assert np.abs(added[:106]).max() < 1e-9
    assert added[990:1100].to_numpy() == pytest.approx(2, abs=0.05)
    assert not added[1300:].any()


def test_the_corrections_rate_suits_the_drift():
    random, times = np.random.default_rng(0), np.arange(4000) * 10**9

    def speed(drift):
        errors = random.normal(size=4000) + drift * np.cumsum(random.normal(size=4000))
        correction, (left,) = Correction.fit(1.0, 1.0, [(times, errors)])
        assert left.std() < 1.05 * np.sqrt(1 + (drift**2 + np.sqrt(drift**4 + 4 * drift**2)) / 2)  # a Kalman filter's
        return np.dot(correction.shares, np.log(correction.half_lives))

    assert speed(0.7) < speed(0.1) < speed(0.0)


@pytest.mark.parametrize("growth", [0.2, 5.0])
def test_intervals_cover_nine_in_ten_when_the_errors_change_size(growth):
    kind = build_kind({"kind": "forecast", "period": "1min", "target": "y", "horizon": 2})
    bundle = Bundle(
        "y", kind, starter_limits(kind), Blend([LastValue(horizon=2)]), {"ok": [1.645, 2.33], "degraded": [9, 9]}
    )
    y = np.cumsum(np.random.default_rng(0).normal(size=1500) * np.where(np.arange(1500) < 500, 1, growth))
    output = Predictor(bundle).predict(
        pd.DataFrame({"time": pd.date_range("2026-01-01", periods=1500, freq="min"), "y": y})
    )
    for step in (1, 2):
        truth = pd.Series(y).shift(-step)
        assert 0.87 <= truth.between(output[f"lower_{step}"], output[f"upper_{step}"])[500:-2].mean() <= 0.93
