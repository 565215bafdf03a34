import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.real_sets import SINTER_POSITIONS, ours, read_set
from plant import SHARED, needs_real_data
from softgauge.core.sensor import Simulation
from softgauge.kinds import build_kind
from softgauge.kinds.btp.profile import burn_through_point, rising_point
from softgauge.testing.in_memory import prepared


@given(st.integers(0, 10_000), st.integers(4, 14))
def test_the_peak_is_where_a_fitted_cubic_is_highest(seed, boxes):
    random = np.random.default_rng(seed)
    positions = 40 + np.cumsum(random.uniform(0.5, 4, boxes))
    temperatures = random.uniform(60, 450, (20, boxes))
    found, inside = burn_through_point(temperatures, positions)
    grid = np.linspace(positions[0], positions[-1], 20_001)
    for row, peak, is_inside in zip(temperatures, found, inside, strict=True):
        expected = grid[np.polynomial.Polynomial.fit(positions, row, 3)(grid).argmax()]
        assert peak == pytest.approx(expected, abs=0.005)
        assert is_inside == (grid[0] < expected < grid[-1])


def test_a_parabola_a_flat_row_and_a_blank():
    positions = np.array(SINTER_POSITIONS)
    rows = np.array([400 - (positions - 69) ** 2, np.full(10, 200.0), [np.nan, *range(9)]])
    found, inside = burn_through_point(rows, positions)
    assert found[0] == pytest.approx(69)
    assert np.isnan(found[2])
    assert inside.tolist() == [True, False, False]


def test_the_rising_point_is_the_first_upward_crossing():
    rows = np.array([[100, 160, 200, 170, 300], [90, 100, 110, 120, 130.0]])
    np.testing.assert_allclose(rising_point(rows, np.array([1, 2, 6, 7, 9.0]), 180), [4, np.nan])


def test_a_held_box_feeds_the_model_but_never_the_label():
    frame = build_kind({"kind": "btp"}).simulate(Simulation(400))
    frame.loc[100, "box_22"] = np.nan
    _, rows, labels, _ = prepared({"kind": "btp"}, frame)
    assert rows.table.loc[100, "box_22"] == frame.loc[99, "box_22"]
    assert np.flatnonzero(~labels.scored).tolist() == [97, 98, 99, 397, 398, 399]


def test_no_label_or_hold_crosses_a_gap():
    frame = build_kind({"kind": "btp"}).simulate(Simulation(400)).drop(index=range(100, 110))
    frame.loc[110, "box_22"] = np.nan
    _, rows, labels, _ = prepared({"kind": "btp"}, frame)
    assert rows.table.loc[100, "box_22"] != frame.loc[99, "box_22"]
    assert not labels.scored[97:100].any()


@needs_real_data
def test_real_sinter_is_forecast_at_half_the_last_values_error():
    north = read_set(SHARED / "data", "sinter_north_march")
    run = ours(north, seed=0, budget=8)
    assert run["outcome"] == "challenger"
    assert run["rmse"] <= north.rmse(north.target[north.origins, None]) / 2
