"""A sinter strand: each slice of bed travels over the wind boxes while its heat front burns downward."""

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats
from softgauge.core.sensor import Simulation
from softgauge.data.simulation import lagged, spoil, wander
from softgauge.kinds.btp.boxes import Windboxes

TRAVEL_MIN = 40  # from ignition to burn-through, at the usual speed
RUN_IN_MIN = 120  # simulated before the first row, so that the strand is full


def simulate_strand(simulation: Simulation, period: pd.Timedelta, boxes: Windboxes) -> pd.DataFrame:
    random, positions = np.random.default_rng(simulation.seed), boxes.places
    wanted = RUN_IN_MIN + np.arange(simulation.rows) * (period / pd.Timedelta("1min"))
    minutes = np.arange(int(wanted[-1]) + 2)
    count = len(minutes)
    drift = np.r_[np.zeros(RUN_IN_MIN), simulation.drift_over(count - RUN_IN_MIN)]

    def varying(usual: float, spread: float, memory: float) -> Floats:
        return usual + spread * lagged(wander(random, count, memory), 0.6)

    process = {
        "speed_mpm": varying(1.75, 0.016, 0.97),
        "bed_depth_mm": varying(700, 7, 0.85),
        "moisture_pct": varying(7.0, 0.25, 0.85) + 0.4 * drift,
        "suction_kpa": varying(15.0, 0.35, 0.93),
        "ignition_c": varying(1100, 15, 0.9),
    }
    # Laid down with each slice, and carried with it. The mix's permeability is the part that no instrument sees.
    permeability = varying(1.0, 0.02, 0.8) + 0.03 * drift
    ease = permeability * (1 - 0.06 * (process["moisture_pct"] - 7.0)) * (700 / process["bed_depth_mm"]) ** 1.5
    draught = np.cumsum((process["suction_kpa"] / 15.0) ** (0.55 + 0.6 * drift))
    travelled = np.cumsum(process["speed_mpm"] / 1.75)

    # Each box's distance from ignition, in minutes of travel, with the usual peak a quarter from the fitted boxes' end.
    last = positions[-boxes.fit :]
    peak_at = last[-1] - 0.25 * np.ptp(last)
    distance = TRAVEL_MIN + (positions - peak_at) / np.ptp(last) * 18
    early = positions < last[0]
    distance[early] = np.interp(positions[early], [positions[0], last[0]], [0.5, distance[-len(last)]])
    lit = np.interp(travelled[:, None] - distance, travelled, minutes)  # (minutes, boxes): when that slice was lit
    burnt = np.interp(lit, minutes, ease) * (draught[:, None] - np.interp(lit, minutes, draught)) / TRAVEL_MIN

    # Wet bed holds the exhaust near 65 °C until the front nears the grate; past it, the cake cools.
    heat = np.interp(lit, minutes, 350 + 0.4 * (process["ignition_c"] - 1100) + varying(0, 14, 0.98) - 25 * drift)
    front = heat * np.exp(-0.5 * ((burnt - 1) / np.where(burnt < 1, 0.14, 0.13)) ** 2)
    leaks = 1 + 0.025 * np.random.default_rng(0).standard_normal(len(positions))  # fixed for the plant, so not seeded
    exhaust = lagged((65 + 26 * np.exp(-burnt / 0.08) + front) * leaks, 0.55)  # thermocouples sit in heavy sheaths
    exhaust += (0.25 + exhaust / 500) * wander(random, exhaust.shape, 0.7)

    sides = ((box, side, name) for box, (_, names) in enumerate(boxes.boxes) for side, name in enumerate(names))
    readings = {name: exhaust[:, box] * (1 - 0.03 * side) for box, side, name in sides} | process
    table = pd.DataFrame({name: np.interp(wanted, minutes, values) for name, values in readings.items()})
    table = table.round(dict.fromkeys(table.columns, 2) | {"speed_mpm": 3})
    table.insert(0, "time", pd.date_range(simulation.start, periods=simulation.rows, freq=period))
    return spoil(table, boxes.thermocouples, simulation, wild=3276.7)
