"""Repeats contests, to count how often a promotion rule passes luck and how often a real gain."""

import math
import tempfile
from pathlib import Path

import numpy as np

from softgauge.core.sensor import Simulation
from softgauge.core.settings import Gate
from softgauge.data.simulation import wander
from softgauge.evaluation.contest import ContestData, hold_contest
from softgauge.evaluation.gate import Measure, judge
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import prepared, starter_limits, stored_form
from softgauge.tuning.scheduler import Effort, tune
from softgauge.tuning.studies import StudyStorage
from softgauge.tuning.workers import Workers

NIGHTS = 30
FEWEST, MOST = 100, 4000  # rows in a forecast's holdout
_LAB = {"kind": "estimate", "period": "1h", "target": "y"}
# Settings, rows, and how many rows there are to a label.
SMALL_SENSORS = {
    "estimate": (_LAB, 1500, 4),
    "estimate, label_delay": (_LAB | {"label_delay": "4h"}, 1500, 4),
    "forecast": (_LAB | {"kind": "forecast"}, 1000, 1),
    "loading": ({"kind": "loading"}, 4000, 1),
    "loading, label_delay": ({"kind": "loading", "label_delay": "1min"}, 4000, 1),
}


def gate(challenger, champion, earlier=0):
    losses = {"challenger": challenger**2, "champion": champion**2, "naive": 100 * (champion**2 + challenger**2)}
    overall = Measure("all", np.arange(len(champion)), losses)
    return judge(overall, [], Gate(), sizes=(FEWEST, MOST), earlier_contests=earlier).decision == "pass"


def autoregressive(memory):
    return lambda random, rows: wander(random, rows, memory)


def single_contests(draw, rows, gain, contests, rules):
    random = np.random.default_rng(0)
    pairs = ((draw(random, rows) * (1 - gain), draw(random, rows)) for _ in range(contests))
    return np.mean([[rule(*pair) for rule in rules.values()] for pair in pairs], axis=0)


def months(draw, rows_a_night, runs, rules):
    """Each night a new, equally good challenger meets the newer half of what the champion has not seen."""
    random = np.random.default_rng(0)
    promoted = np.zeros((runs, len(rules)), dtype=bool)
    for run in promoted:
        champion = draw(random, NIGHTS * rows_a_night)
        for night in range(NIGHTS):
            unseen = (night + 1) * rows_a_night
            held = champion[unseen - min(unseen // 2, MOST) : unseen]
            challenger = draw(random, len(held))
            run[:] = [done or rule(challenger, held, night) for done, rule in zip(run, rules.values(), strict=True)]
    return promoted.mean(axis=0)


def first_contest(sensor, seed, shuffled, candidates=("ridge", "lightgbm"), trials=4):
    """The verdict on a small simulated sensor's first model, from the real search and contest."""
    settings, count, spacing = SMALL_SENSORS[sensor]
    kind = build_kind(settings)
    frame, target = kind.simulate(Simulation(count, seed)), settings.get("target") or kind.schema.labels[0]
    if shuffled:
        frame[target] = np.random.default_rng(seed).permutation(frame[target])
    frame[target] = frame[target].where(frame.index % spacing == 0)
    kind, rows, labels, training_data = prepared(settings, frame)
    with tempfile.TemporaryDirectory() as folder:
        study_storage = StudyStorage.in_folder(Path(folder))
        winner, _ = tune(
            candidates, training_data, Effort(math.inf, trials), seed, study_storage, Workers.here(training_data)
        )
    bundles = training_data.bundles(sensor, starter_limits(kind), winner)
    predictors = dict(zip(("challenger", "naive"), map(Predictor, bundles), strict=True))
    return hold_contest(
        ContestData(kind, rows, labels, training_data.split, stored_form(kind, frame)), predictors, 0
    ).verdict


def first_models_passed(sensor, runs, shuffled, **search):
    return sum(first_contest(sensor, seed, shuffled, **search).decision == "pass" for seed in range(runs))
