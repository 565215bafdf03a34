"""What a model with `label_delay` learns in service, and what it must not."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from softgauge.inference import late_labels, storage
from softgauge.inference.predictor import Predictor
from softgauge.testing import in_memory

SENSOR = {"kind": "estimate", "period": "1h", "target": "y", "label_delay": "6h", "window": 8}
TRAINED, NOISE, EVERY = 1500, 0.2, 4


def plant(gain=2.0, rows=2700):
    """A lab value every fourth hour. Once training is over, `a` has this gain."""
    random = np.random.default_rng(0)
    a, b = lfilter([0.6], [1, -0.8], random.normal(size=(2, rows)))
    truth = 50 + np.where(np.arange(rows) < TRAINED, 2.0, gain) * a - 3 * np.roll(b, 170)
    labels = np.where(np.arange(rows) % EVERY, np.nan, truth + NOISE * random.normal(size=rows))
    times = pd.date_range("2025-01-01", periods=rows, freq="h", tz="UTC")
    return pd.DataFrame({"time": times, "a": a, "b": b, "y": labels})


@cache
def bundle(mode="auto", limit=None, label_delay="6h"):
    settings = SENSOR | {"label_delay": label_delay, "learning": {"mode": mode, "limit": limit}}
    return in_memory.fit(in_memory.prepared(settings, plant()[170:TRAINED])[3], "ridge", {})[0]


def answers(rows, **learning):
    return Predictor(bundle(**learning)).predict(rows)


def error_over_noise(rows, since, **learning):
    return (rows["y"] - answers(rows, **learning)["prediction"])[since:].abs().mean() / (0.8 * NOISE)


@pytest.mark.parametrize("label_delay", ["6h", None])
def test_a_dead_time_of_170_rows_costs_nothing(label_delay):
    assert error_over_noise(plant(), TRAINED, label_delay=label_delay) < 1.15


def test_a_changed_gain_is_learnt_where_a_bias_cannot_follow_it():
    assert error_over_noise(plant(gain=3.0), 2200) < 1.5
    assert error_over_noise(plant(gain=3.0), 2200, mode="bias") > 4


def test_the_correction_is_what_labels_added_and_keeps_to_its_limit():
    rows = plant()[: TRAINED + 200]
    rows.loc[TRAINED:, "y"] += 2
    found, unlabelled = answers(rows, limit=0.5), answers(rows.drop(columns="y"), limit=0.5)
    assert not unlabelled["correction"].any()
    assert (found["prediction"] - found["correction"]).tolist() == pytest.approx(unlabelled["prediction"].tolist())
    assert found["correction"].abs().max() == 0.5
    assert set(found["reason"].tail(100)) == {"learning has reached its limit"}
    assert answers(rows)["correction"].tail(100).mean() == pytest.approx(2, abs=0.15)
    assert not answers(rows, mode="off")["correction"].any()


def test_no_label_is_used_before_its_delay_is_over():
    rows, spoilt = plant()[: TRAINED + 100], plant()[: TRAINED + 100]
    spoilt.loc[TRAINED + 40 :, "y"] += 0.4
    changed = (answers(rows) != answers(spoilt)).any(axis=1)
    assert changed.idxmax() == TRAINED + 40 + 6


def test_a_gross_lab_error_moves_nothing_and_is_named():
    rows = plant()[: TRAINED + 100]
    expected = answers(rows.assign(y=rows["y"].drop(TRAINED + 40)))
    rows.loc[TRAINED + 40, "y"] += 3
    predictor = Predictor(bundle())
    stream = predictor.stream()
    pd.testing.assert_frame_equal(predictor.answers(rows, stream)[0].frame(), expected)
    assert stream.late_labels.left_out() == [(rows["time"][TRAINED + 40].value, "far from its estimate")]


def test_wild_labels_in_a_row_teach_nothing_until_they_have_lasted():
    rows, wild = plant()[: TRAINED + 100], TRAINED + 20 + EVERY * np.arange(7)
    expected = answers(rows.assign(y=rows["y"].drop(wild)))["prediction"]
    rows.loc[wild, "y"] += [3, 7, 4, 9, 5, 8, 4]
    assert ((answers(rows)["prediction"] - expected).abs() > 1e-6).idxmax() == wild[5] + 6


def test_what_was_learnt_from_a_failed_transmitter_is_dropped_once_it_is_mended():
    rows = plant()[:1850]
    rows.loc[1700:1760, "a"] = -5.0
    found = answers(rows)
    errors = (rows["y"] - found["prediction"])[1761:][found["status"] == "ok"]
    assert errors.count() > 15
    assert errors.abs().max() < 4 * NOISE


def test_intervals_cover_nine_in_ten_and_widen_while_the_lab_is_silent():
    rows = plant()
    rows["y"] += 0.05 * np.cumsum(np.random.default_rng(1).normal(size=len(rows)))
    predictor = Predictor(in_memory.fit(in_memory.prepared(SENSOR, rows[170:TRAINED])[3], "ridge", {})[0])
    found = predictor.predict(rows)
    assert rows["y"].between(found["lower"], found["upper"])[TRAINED::EVERY].mean() == pytest.approx(0.9, abs=0.03)
    silent = predictor.predict(rows.assign(y=rows["y"][:2000]))
    widths = (silent["upper"] - silent["lower"])[2006:]
    assert widths.is_monotonic_increasing
    assert widths.iloc[-1] > 1.5 * widths.iloc[0]


def test_memory_is_bounded_and_forgetting_changes_no_answer(monkeypatch):
    rows, expected = plant(), answers(plant())
    monkeypatch.setattr(late_labels, "MOST_LABELS", 100)
    monkeypatch.setattr(late_labels, "MOST_ANSWERS", 100)
    monkeypatch.setattr(late_labels, "CURSOR_EVERY", 4)
    predictor = Predictor(bundle())
    found = pd.concat([predictor.step(rows[start : start + 90]) for start in range(0, len(rows), 90)])
    assert found["prediction"].tolist() == pytest.approx(expected["prediction"].tolist())
    kept = predictor._stream.late_labels
    assert len(kept._labels) < 130
    assert len(kept._issued[-1]) < 300
    assert len(kept._cursors) < 10


def test_a_stored_bundle_learns_as_the_original_does(tmp_path):
    rows, original = plant(gain=3.0)[: TRAINED + 200], replace(bundle(), sensor="stored")
    storage.save(original, tmp_path / "bundle", in_memory.stored_form(original.kind, rows[TRAINED - 80 : TRAINED]))
    pd.testing.assert_frame_equal(storage.load(tmp_path / "bundle").predict(rows), answers(rows))


def test_an_analyser_that_is_often_away_is_read_and_never_waited_for():
    rows = plant().assign(c=lambda rows: rows["a"] + np.sin(rows.index), d=lambda rows: np.cos(rows.index))
    rows.loc[rows.index % 300 < 40, ["a", "c", "d"]] = np.nan
    own = in_memory.fit(in_memory.prepared(SENSOR, rows[170:TRAINED])[3], "ridge", {})[0]
    found, away = Predictor(own).predict(rows)[TRAINED:], rows["a"].isna()
    assert set(found["status"][away]) == {"degraded"}
    assert Predictor(replace(own, correction=None, learning=None)).predict(rows)["prediction"].notna().all()
    assert (rows["y"] - found["prediction"])[found.index[found["status"] == "ok"]].abs().mean() < 2 * NOISE


def test_a_step_of_the_plant_is_kept_though_its_rows_were_degraded():
    rows = plant()[:1800]
    rows.loc[1700:, "y"] += 12
    rows.loc[1700:1740:2, "b"] = np.nan
    errors = rows["y"] - answers(rows)["prediction"]
    assert errors[1742:].abs().max() < 2
