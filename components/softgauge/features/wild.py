"""Finds spikes within a period. Averaged with the other readings, they would look like a real change."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from softgauge.core.arrays import Ints
from softgauge.core.rules import SENTINELS
from softgauge.features.faults import FEWEST, RECENT

DEVIATIONS = 20  # times the median distance from the period's median
SPREADS = 2  # times the spread of the recent periods, and of the readings within one
FEWEST_PERIODS = 5


def wild(readings: pd.DataFrame, period: Ints, impossible_steps: Mapping[str, float]) -> pd.DataFrame:
    """Readings far from both their own period and recent periods. `period` is each row's period number, from 0."""
    values, grouped = readings.to_numpy(dtype=float), readings.groupby(period)
    medians, spans = grouped.median(), (grouped.max() - grouped.min()).shift().rolling(RECENT, min_periods=1)
    middle, recent = medians.to_numpy(), medians.rolling(RECENT, min_periods=1)
    low, high = recent.quantile(0.1, "higher").to_numpy(), recent.quantile(0.9, "lower").to_numpy()
    spread = np.maximum(SPREADS * (high - low), [impossible_steps.get(str(name), 0.0) for name in readings])
    below, above = np.minimum(low, middle)[period] - values, values - np.maximum(high, middle)[period]
    excess = np.maximum(below, above)
    row, place = np.nonzero(excess > spread[period])
    own, excess, value = (period[row], place), excess[row, place], values[row, place]

    judged = np.isin(period, own[0])
    distance = pd.DataFrame(np.abs(values[judged] - middle[period[judged]])).groupby(period[judged])
    deviation = distance.median().reindex(medians.index).to_numpy()[own]
    # A dosing pump's pulses are far out in every period, and a set-point has no noise to measure its steps by.
    usual_span, periods, count = (each.to_numpy()[own] for each in (spans.median(), spans.count(), grouped.count()))
    has_noise = ((usual_span > 0) & (periods >= FEWEST_PERIODS)) | ((deviation > 0) & (count >= FEWEST))
    is_sentinel = np.isin(value, SENTINELS) & (excess > np.abs(value) / 2)
    wrong = (excess > DEVIATIONS * deviation) & (is_sentinel | (has_noise & ~(excess <= SPREADS * usual_span)))

    found = np.zeros(values.shape, dtype=bool)
    found[row[wrong], place[wrong]] = True
    return pd.DataFrame(found, index=readings.index, columns=readings.columns).loc[:, found.any(axis=0)]
