from itertools import product

import numpy as np
import pytest

from softgauge.core.sensor import Simulation
from softgauge.kinds import build_kind
from softgauge.kinds.stockline.derived_labels import best_path
from softgauge.kinds.stockline.peak_search import kalman
from softgauge.kinds.stockline.radar import refine
from softgauge.testing.in_memory import prepared

STOCKLINE = {"kind": "stockline"}


@pytest.fixture(scope="module")
def sweeps():
    return build_kind(STOCKLINE).simulate(Simulation(12_000, seed=3))


def test_classical_methods_err_about_as_in_the_papers_table_3(sweeps):
    kind, rows, labels, training_data = prepared(STOCKLINE, sweeps)
    naive, radars = training_data.naive().models[0], kind.settings.radars
    searched = radars.to_depth(refine(radars.spectra(rows), radars.spectra(rows).argmax(axis=1)))
    tracked = naive.predict(rows, np.arange(len(rows))).values[:, 0]
    errors = [np.abs(depth - labels.values[:, 0]).mean() for depth in (searched, naive.peaks(rows), tracked)]
    assert errors == pytest.approx([2.81, 0.113, 0.082], rel=0.2)
    shares = np.array([1157, 1794, 1346, 12571, 9462, 10911, 10342, 9222]) / 63061
    assert sweeps.groupby("radar")["distorted"].mean().to_numpy() == pytest.approx(shares, abs=0.04)
    samples = sweeps[radars.columns].to_numpy()
    assert samples.shape[1] == 1024
    assert np.isin(samples, range(1024)).all()


def test_references_are_used_where_given_and_derived_where_not(sweeps):
    _, _, given, _ = prepared(STOCKLINE, sweeps)
    _, _, derived, _ = prepared(STOCKLINE, sweeps.drop(columns=["depth_m", "distorted"]))
    assert (given.origin, derived.origin) == ("reference", "derived")
    assert given.definition != derived.definition
    np.testing.assert_array_equal(given.values[:, 0], sweeps["depth_m"])
    assert np.abs(derived.values - given.values).mean() < 0.06
    assert (derived.flags == given.flags).mean() > 0.92


def test_a_derived_label_draws_on_nothing_after_its_stated_time(sweeps):
    unlabelled = sweeps.drop(columns=["depth_m", "distorted"]).head(4000)
    whole = prepared(STOCKLINE, unlabelled)[2]
    _, rows, early, _ = prepared(STOCKLINE, unlabelled.head(3000))
    settled = whole.known_at[:3000] <= rows.time[-1]
    assert settled.mean() > 0.85
    np.testing.assert_array_equal(early.values[settled], whole.values[:3000][settled])


@pytest.mark.parametrize("seed", range(5))
def test_the_track_is_the_best_of_all_paths(seed):
    scores = np.random.default_rng(seed).random((5, 4))
    paths = product(range(4), repeat=5)
    best = max(paths, key=lambda path: scores[range(5), path].sum() - 0.2 * np.abs(np.diff(path)).sum())
    assert tuple(best_path(scores, 0.2)) == best


def test_without_process_noise_the_kalman_filter_is_a_running_mean():
    peaks = np.random.default_rng(0).normal(size=30)
    np.testing.assert_allclose(kalman(peaks.tolist(), 0.0), np.cumsum(peaks) / np.arange(1, 31))


def test_each_radar_has_its_own_runs_broken_at_a_pause(sweeps):
    runs = build_kind(STOCKLINE).runs(sweeps.head(2000).drop(index=range(400, 1600)).reset_index(drop=True))
    assert np.bincount(runs).tolist() == [50] * 16
