"""Runs of bad lab values are named and left out, and a real step is not."""

import numpy as np
import pytest

from softgauge.data.label_faults import IMPLAUSIBLE, SLIPPED, STUCK, label_faults


def lab(count=600, seed=0):
    return 65 + 3 * np.random.default_rng(seed).normal(size=count)


@pytest.mark.parametrize("start", [0, 300])
@pytest.mark.parametrize(
    ("count", "spoil", "fault"),
    [
        (1, lambda values: values * 10, SLIPPED),
        (2, lambda values: values * 10, SLIPPED),
        (5, lambda values: values / 10, SLIPPED),
        (50, lambda values: -9999, IMPLAUSIBLE),
        (3, lambda values: 0, STUCK),
        (150, lambda values: values[0], STUCK),
    ],
)
def test_a_run_of_bad_values_is_named_whole(start, count, spoil, fault):
    values, bad = lab(), slice(start, start + count)
    values[bad] = spoil(values[bad])
    expected = np.full(len(values), "", object)
    expected[bad] = fault
    assert label_faults(values).tolist() == expected.tolist()


@pytest.mark.parametrize("step", [8, 100, 585, 5000, -58.5])
def test_a_real_step_is_believed_from_its_first_value(step):
    values = lab()
    values[300:] += step
    assert not label_faults(values).any()


@pytest.mark.parametrize(
    "habit",
    [
        lambda values: np.round(values / 3),
        lambda values: np.repeat(values, np.random.default_rng(1).integers(20, 40, len(values))),
        lambda values: np.where(np.arange(len(values)) // 100 == 3, 62, np.maximum(values, 62)),
        lambda values: np.exp((values - 65) / 6),
        lambda values: np.where(np.arange(len(values)) % 7, np.nan, values),
    ],
    ids=["coarse", "held by the analyser", "at the detection limit", "skewed", "sparse"],
)
def test_a_labs_usual_habits_are_no_faults(habit):
    assert not any(label_faults(habit(lab(seed=seed))).any() for seed in range(5))
