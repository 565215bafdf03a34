"""Rows that keep their own times, and labels on rows of their own."""

import tomllib
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import softgauge
from softgauge.inference.predictor import Predictor
from softgauge.testing import in_memory

SENSOR = {"kind": "estimate", "target": "y", "label_delay": "3h", "window": 6, "max_lag": 20}
TRAINED = 600


def logs(period=None):
    """The process, and the lab, which samples every third row's product before the next row comes."""
    random = np.random.default_rng(0)
    steps = np.full(800, 60) if period else random.integers(30, 200, 800)
    times = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(np.cumsum(steps), "min")
    process = pd.DataFrame({"time": times.as_unit("us"), "a": random.normal(size=800), "b": random.normal(size=800)})
    value = 20 + 2 * process["a"] - process["b"].shift(2) + 0.1 * random.normal(size=800) + (process.index > TRAINED)
    return process, pd.DataFrame({"time": process["time"] + pd.Timedelta("25min"), "y": value})[3::3]


def together(process, lab):
    return pd.concat([process, lab]).sort_values("time", ignore_index=True)


@cache
def bundle(period):
    process, lab = logs(period)
    rows = together(process[:TRAINED], lab.loc[: TRAINED - 1])
    return in_memory.fit(in_memory.prepared(SENSOR | {"period": period}, rows)[3], "ridge", {})[0]


@pytest.mark.parametrize("period", [None, "1h"])
def test_a_label_belongs_to_the_inputs_before_it_and_gets_no_answer(period):
    process, lab = logs(period)
    answers = Predictor(bundle(period)).predict(together(process, lab))
    assert answers["time"].tolist() == process["time"].tolist()
    met = pd.merge_asof(lab, answers, on="time").tail(40)
    assert (met["y"] - met["prediction"]).abs().mean() < 0.12


@pytest.mark.parametrize("period", [None, "1h"])
def test_labels_count_the_same_before_their_rows_and_after_them(period):
    process, lab = (table.loc[TRAINED - 100 : TRAINED + 40] for table in logs(period))
    expected = Predictor(bundle(period)).predict(together(process, lab))
    early, late = Predictor(bundle(period)), Predictor(bundle(period))
    early.step(lab)
    assert_frame_equal(pd.concat([early.step(process[:70]), early.step(process[70:])], ignore_index=True), expected)
    late.step(process[:-10])
    late.step(lab)
    assert_frame_equal(late.step(process[-10:]), expected[-10:].reset_index(drop=True))


def test_the_delay_counts_from_the_labels_own_time():
    process, lab = logs("1h")
    spoilt = lab.assign(y=lab["y"] + 0.2 * (lab.index == 720))
    clean, changed = (Predictor(bundle("1h")).predict(together(process, own)) for own in (lab, spoilt))
    assert (clean["prediction"] != changed["prediction"]).idxmax() == 720 + 4


def test_a_label_long_after_the_last_readings_is_not_trained_on():
    process, lab = logs()
    _, rows, labels, _ = in_memory.prepared(SENSOR, together(process.drop(range(100, 130)), lab))
    assert len(rows) == 770
    assert not np.isin(labels.values, lab.loc[108:129, "y"]).any()
    assert labels.values[96, 0] == lab.loc[96, "y"]


@pytest.mark.parametrize("period", [None, "1h"])
def test_a_draft_from_two_files_has_a_period_only_if_the_rows_keep_one(period):
    drafted = tomllib.loads(softgauge.draft("estimate", *logs(period)))
    assert drafted == {"kind": "estimate", "target": "y", "inputs": ["a", "b"]} | ({"period": period} if period else {})
