"""A small simulated plant of every kind, and each candidate fitted to it once."""

from functools import cache

from common import prepared, starter_limits
from softgauge.core.sensor import Simulation
from softgauge.kinds import build_kind
from softgauge.tuning.blending import Finished, blend
from softgauge.tuning.fitting import Bounds, Member, Plan
from softgauge.tuning.folds import Recency

SMALL_RADARS = {
    "kind": "stockline",
    "window": 12,
    "search": {"budget": 1},
    "radars": {"count": 3, "samples": 256, "search_m": [1.5, 11]},
}
PLANTS = {
    "btp": ({"kind": "btp", "window": 12}, 700),
    "forecast": ({"kind": "forecast", "period": "6min", "target": "T [°C], top", "horizon": 2, "window": 12}, 700),
    "estimate": ({"kind": "estimate", "period": "1h", "target": "y", "label_delay": "6h", "window": 12}, 700),
    "loading": ({"kind": "loading", "points": 30, "wagon_t": 18}, 900),
    "stockline": (SMALL_RADARS, 1200),
    "stockline-derived": (SMALL_RADARS, 1800),
    "stockline-spectra": (SMALL_RADARS | {"radars": SMALL_RADARS["radars"] | {"signal": "spectrum"}}, 1200),
}
BRIEF = {"updates": 20, "width": 16, "length": 0.1, "rounds": 20}  # networks need not be good here


def export(plant, seed=0):
    return _simulated(plant, seed).copy()


@cache
def _simulated(plant, seed):
    settings, rows = PLANTS[plant]
    frame = build_kind(settings).simulate(Simulation(rows, seed, faults=0.02))
    return frame.drop(columns=["depth_m", "distorted"]) if plant.endswith("derived") else frame


def fit(kind, training_data, name):
    if name == "naive":
        return bundles(kind, training_data, "ridge")[1]
    return bundles(kind, training_data, name)[0]


def bundles(kind, training_data, name):
    params = {key: BRIEF.get(key, default) for key, default in training_data.candidates[name].defaults.items()}
    plan = Plan(Recency(), 0, 1, rolling=True)
    attempt = training_data.try_out(name, params, plan, Bounds())
    member = Member(candidate=name, params=params, lengths=attempt.lengths)
    winner = blend(training_data, plan, [Finished(member, attempt.residuals, attempt.corrected, attempt.degraded[0])])
    return training_data.bundles("test", starter_limits(kind), winner)


@cache
def trained(plant, name):
    kind, _, _, training_data = prepared(PLANTS[plant][0], export(plant))
    return fit(kind, training_data, name), training_data.split
