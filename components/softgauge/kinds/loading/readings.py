"""A point's readings as arrays, worked out once for all the models that read them."""

import numpy as np

from softgauge.core.arrays import Floats, Texts
from softgauge.core.rows import Rows
from softgauge.kinds.loading.deviations import ADJUSTING, LOADING


def truck_numbers(rows: Rows) -> Texts:
    return rows.derived("trucks", lambda: rows.text("truck"))


def readings(rows: Rows) -> Floats:
    return rows.derived("readings", lambda: np.ascontiguousarray(rows.matrix(LOADING + ADJUSTING)))


def flow_times_time(rows: Rows) -> Floats:
    return rows.derived("flow × time", lambda: rows.column("flow_tps") * rows.column("duration_s"))


def mean_fed(rows: Rows) -> Floats:
    """Of flow × time, over the wagon's points so far."""

    def compute() -> Floats:
        return np.asarray(rows.history.running_sums(flow_times_time(rows)) / (rows.history.position + 1))

    return rows.derived("mean fed", compute)
