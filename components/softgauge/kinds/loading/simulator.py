"""Wagons drawn under a chute: a mass balance, with coal that reaches the wagon later than the belt scale."""

import numpy as np
import pandas as pd

from softgauge.core.sensor import Simulation
from softgauge.data.simulation import spoil, wander
from softgauge.kinds.loading.deviations import ADJUSTING, LOADING, MASS, scaled_table

FLEET = ("0622220", "0622347", "1570113", "1573902", "4861275", "4920058")
VISITOR_SHARE = 0.1
CHUTE_LAG_S = 2.2
WEIGHING_NOISE_T = 0.008  # no model can do better than this
SHUNTING_S = 90


def simulate_wagons(simulation: Simulation, points: int, scale: float) -> pd.DataFrame:
    random = np.random.default_rng(simulation.seed)
    wagons = -(-simulation.rows // points)
    shape = (points, wagons)
    drift = simulation.drift_over(wagons)

    length = np.clip(0.120 + 0.0016 * random.standard_normal(shape), 0.115, 0.125)
    flow = np.clip(0.268 + 0.008 * wander(random, wagons, 0.8) + 0.015 * wander(random, shape, 0.8), 0.215, 0.305)
    # The winch aims at 0.69 t a point from the flow that it last saw, and is not exact.
    seen_flow = np.vstack([flow[:1], flow[:-1]])
    speed = length * seen_flow / 0.69 * (1 + 0.05 * wander(random, shape, 0.6))
    duration = np.clip(length / speed, 1.5, 3.0)
    speed = length / duration

    visitor = random.random(wagons) < VISITOR_SHARE
    member = random.integers(len(FLEET), size=wagons)
    truck = np.where(visitor, random.integers(5_000_000, 10_000_000, wagons).astype(str), np.array(FLEET)[member])
    # Side walls differ in how much they let spill. That is fixed for each truck, so it is not seeded.
    kept = 0.99 + 0.006 * np.where(visitor, random.standard_normal(wagons), np.linspace(-1.4, 1.4, len(FLEET))[member])
    scale_gain = 1.02 + 0.003 * wander(random, wagons, 0.7) - 0.04 * drift  # the belt scale goes out of calibration
    lag = CHUTE_LAG_S * (1 + 0.6 * drift)  # wet coal clings

    mass, height = np.empty(shape), np.empty(shape)
    in_chute, heap = 0.85 * lag * flow[0] * scale_gain, np.zeros(wagons)
    for point in range(points):
        inflow = flow[point] * scale_gain
        after = lag * inflow + (in_chute - lag * inflow) * np.exp(-duration[point] / lag)
        fallen, in_chute = in_chute + inflow * duration[point] - after, after
        mass[point] = fallen * kept * (1 - 0.5 * np.maximum(heap - 0.04, 0))  # a high heap sheds coal
        heap = 0.7 * heap + 0.4 * (mass[point] * 0.120 / length[point] - 0.69)
        height[point] = heap
    mass, flow = mass * scale, flow * scale
    mass += WEIGHING_NOISE_T * random.standard_normal(shape)
    height += 0.02 * random.standard_normal(shape)

    speed, flow = speed.round(3), (flow + 0.002 * random.standard_normal(shape)).round(3)
    changes = [np.diff(reading, axis=0, prepend=reading[:1]) for reading in (speed, flow)]
    readings = dict(
        zip((*LOADING, *ADJUSTING, MASS), (length, speed, flow, duration, height, *changes, mass), strict=True)
    )
    elapsed = np.cumsum((duration + SHUNTING_S * (np.arange(points) == 0)[:, None]).T.ravel()).round(2)
    time = simulation.start + pd.to_timedelta(elapsed, unit="s").round("ms")
    table = pd.DataFrame(
        {
            "time": time,
            "loading": time[::points].strftime("L%Y%m%d-%H%M%S").repeat(points),
            "truck": truck.repeat(points),
            "point": np.tile(np.arange(1, points + 1), wagons),
        }
    )
    for column, values in readings.items():
        places, low, high = scaled_table(scale)[column]
        table[column] = np.clip(values.T.ravel(), low, high).round(places) + 0.0  # no negative zeros
    return spoil(table.head(simulation.rows), [*LOADING, "height_m", MASS], simulation, wild=9.999)
