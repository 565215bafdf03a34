"""Single readings that a historian wrote in place of a measurement, scattered over the history."""

import numpy as np
import pandas as pd
import pytest

from softgauge.data.outages import outages

SCATTERED = [100, 333, 501, 777, 1100, 1400]
FLOW = 50 + 7 * np.random.default_rng(0).normal(size=1500)


@pytest.mark.parametrize(
    ("rows", "values", "found"),
    [
        (SCATTERED, 0, SCATTERED),
        ([333], 0, [333]),
        (SCATTERED, 100, SCATTERED),  # the top of its scale
        (SCATTERED, [0, -9999] * 3, SCATTERED),
        ([333], 100, []),  # a real peak
        (SCATTERED, [91, 93, 95, 97, 99, 101], []),
        (range(0, 1500, 5), 0, []),  # a feeder that pauses
    ],
)
def test_scattered_dropouts_are_outages_and_peaks_are_not(rows, values, found):
    readings = pd.DataFrame({"flow": FLOW})
    readings.loc[rows, "flow"] = values
    assert np.flatnonzero(outages(readings).any(axis=1)).tolist() == found
