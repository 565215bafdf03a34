"""Three loading plants whose belt scales drift. They share no code with the kind's own simulator, or its physics."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

TRUCKS = np.array(["0100017", "0100025", "2300410", "2300428", "7700031", "7700049"])


@dataclass(frozen=True)
class Plant:
    table: pd.DataFrame
    noise: float  # of the weighed mass, in tonnes: no model can do better

    @property
    def settings(self):
        points = int(self.table["point"].max())
        return {"kind": "loading", "points": points, "wagon_t": round(0.7 * points, 1)}


def wandering_gain(rows, seed):
    """The gain moves a little from each wagon to the next. The height follows the point's own mass."""
    random, shape = np.random.default_rng(seed), (rows // 100, 100)
    gain = 1 + 0.016 * _autoregressive(random, shape[:1], 0.9)[:, None]
    truck = random.integers(len(TRUCKS), size=shape[0])
    flow = np.clip(0.272 + 0.012 * _autoregressive(random, shape, 0.9), 0.23, 0.31)
    duration = 2.5 + 0.12 * _autoregressive(random, shape, 0.5)
    length = random.uniform(0.116, 0.124, shape)
    landing = 0.65 * flow + 0.35 * _earlier(flow, 1)
    mass = gain * landing * duration * np.linspace(0.985, 1.015, len(TRUCKS))[truck, None]
    height = 0.45 * (mass - 0.68) + random.normal(0, 0.02, shape)
    return _plant(random, truck, length, duration, flow, height, mass, noise=0.01)


def new_offset(rows, seed):
    """The zero is set anew for each wagon, whose coal has its own density. The winch steers by the heap's height."""
    random, shape = np.random.default_rng(seed), (rows // 60, 60)
    offset, density = random.normal(0, 0.004, shape[0]), random.normal(1, 0.004, shape[0])
    truck = random.integers(len(TRUCKS), size=shape[0])
    width = np.array([1.01, 0.99, 1.0, 1.02, 0.98, 1.0])[truck]
    flow = np.clip(0.27 + random.normal(0, 0.008, (shape[0], 1)) + 0.008 * _autoregressive(random, shape, 0.7), 0, 0.31)
    length = random.uniform(0.118, 0.122, shape)
    duration, mass, height = np.empty((3, *shape))
    heap, trim = np.zeros((2, shape[0]))
    for point in range(shape[1]):
        duration[:, point] = np.minimum((0.68 - trim) / flow[:, point] + random.normal(0, 0.08, shape[0]), 3)
        mass[:, point] = (flow[:, point] + offset) * duration[:, point]
        depth = 2.2 * (mass[:, point] / 0.68 * 0.12 / length[:, point] / density / width - 1)
        heap = 0.8 * heap + 0.2 * depth
        height[:, point] = heap + random.normal(0, 0.015, shape[0])
        trim = 0.8 * trim + 0.05 * height[:, point]
    return _plant(random, truck, length, duration, flow, height, mass, noise=0.007)


def creeping_gain(rows, seed):
    """The gain creeps point by point. A noisy gauge sees the three points before, on a pile that is arched."""
    random, shape = np.random.default_rng(seed), (rows // 125, 125)
    gain = 0.98 + 0.02 * _autoregressive(random, (shape[0] * shape[1],), 0.999).reshape(shape)
    truck = random.integers(len(TRUCKS), size=shape[0])
    flow = random.uniform(0.25, 0.3, shape)
    duration = 2.5 + 0.15 * np.sin(np.arange(shape[1]) / 9 + random.uniform(0, 7, (shape[0], 1)))
    length = random.uniform(0.115, 0.125, shape)
    fed = flow * duration
    mass = gain * (0.5 * fed + 0.3 * _earlier(fed, 1) + 0.2 * _earlier(fed, 2))
    behind = sum(_earlier(mass, lag) for lag in (1, 2, 3)) / 3
    arch = 0.08 * np.sin(np.linspace(0, np.pi, shape[1])) - 0.05
    height = 0.15 * np.tanh((behind - 0.67) / 0.25) + arch + 0.025 * random.standard_t(5, shape)
    return _plant(random, truck, length, duration, flow, height, mass, noise=0.012)


PLANTS = {"wandering gain": wandering_gain, "new offset": new_offset, "creeping gain": creeping_gain}


def _autoregressive(random, shape, kept):
    """Along the last axis, with a variance of 1."""
    values = random.standard_normal(shape)
    for step in range(1, shape[-1]):
        values[..., step] = kept * values[..., step - 1] + np.sqrt(1 - kept**2) * values[..., step]
    return values


def _earlier(values, lag):
    return values[:, np.maximum(np.arange(values.shape[1]) - lag, 0)]


def _plant(random, truck, length, duration, flow, height, mass, noise):
    wagons, points = mass.shape
    speed, flow = (length / duration).round(3), flow.round(3)
    readings = {
        "length_m": length.round(3),
        "speed_mps": speed,
        "flow_tps": flow,
        "duration_s": duration.round(2),
        "height_m": height.clip(-0.2, 0.2).round(2),
        "speed_adj": (speed - _earlier(speed, 1)).round(3),
        "flow_adj": (flow - _earlier(flow, 1)).round(3),
        "mass_t": random.normal(mass, noise).round(3),
    }
    wagon, point = np.divmod(np.arange(mass.size), points)
    names = {
        "time": pd.Timestamp("2026-01-05", tz="UTC") + pd.to_timedelta(600 * wagon + 3 * point, unit="s"),
        "loading": np.char.add("W", np.arange(wagons).astype(str))[wagon],
        "truck": TRUCKS[truck][wagon],
        "point": point + 1,
    }
    return Plant(pd.DataFrame(names | {name: values.ravel() for name, values in readings.items()}), noise)
