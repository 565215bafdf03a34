"""A small simulated plant of every kind, and each candidate fitted to it once."""

from contextlib import nullcontext

from short_training import short_echo_finder
from softgauge.testing import Case, in_memory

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


class Brief(Case):
    def trained(self, name, training_data=None):
        with short_echo_finder() if self.settings["kind"] == "stockline" else nullcontext():
            return super().trained(name, training_data)


class Unreferenced(Brief):
    def export(self, seed=0):
        return super().export(seed).drop(columns=["depth_m", "distorted"])


CASES = {
    plant: (Unreferenced if plant.endswith("derived") else Brief)(
        settings,
        rows,
        candidates=["ridge", "cnn-lstm"] if "-" in plant else [],
        params=BRIEF,
        # The echo finder rounds differently when stored, or in another batch, and that can flip one tree's split.
        tolerances={"lightgbm": 5e-3} if plant == "stockline" else {},
        name=plant,
    )
    for plant, (settings, rows) in PLANTS.items()
}


def export(plant, seed=0):
    return CASES[plant].export(seed)


def fit(kind, training_data, name):
    return in_memory.fit(training_data, "ridge" if name == "naive" else name, BRIEF)[name == "naive"]


def trained(plant, name):
    return CASES[plant].trained(name), CASES[plant].training_data.split
