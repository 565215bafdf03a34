"""A sensor with one input, and rows that are easy to follow."""

import numpy as np
import pandas as pd

from softgauge.data import partitions
from softgauge.kinds.sensor_files import read_sensor

SENSOR = 'kind = "estimate"\nperiod = "1h"\ntarget = "y"\n'


def hours(count, start="2026-03-01"):
    values = np.arange(count, dtype=float)
    return pd.DataFrame({"time": pd.date_range(start, periods=count, freq="h", tz="UTC"), "y": values, "u": -values})


def stored(plant, sensor="lab"):
    schema = read_sensor(plant.workspace, sensor).kind.schema
    return partitions.load(partitions.partitions(plant.workspace, sensor), schema)
