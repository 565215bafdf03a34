"""Repeats contests, to count how often a promotion rule passes luck and how often a real gain."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from softgauge.core.sensor import Simulation
from softgauge.core.settings import Gate
from softgauge.data.simulation import wander
from softgauge.evaluation.comparison import Comparison, compare
from softgauge.evaluation.contest import ContestData, hold_contest
from softgauge.evaluation.gate import Measure, judge
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import prepared, starter_limits, stored_form
from softgauge.tuning.scheduler import Effort, tune
from softgauge.tuning.studies import StudyStorage
from softgauge.tuning.workers import Workers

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


class AgainstChampion(Measure):
    """The naive rule is far behind. Saying so once halves the time of a year of contests."""

    FAR_BEHIND = Comparison(ratio=0.1, typical=0.1, blocks=20, units=0)

    def against(self, rival):
        if rival == "naive":
            return self.FAR_BEHIND.model_copy(update={"units": len(self.unit)})
        return compare(self.losses["challenger"], self.losses[rival], self.unit)


def verdict_on(challenger, champion, earlier=0, first_look=None, fewest=FEWEST):
    squared = champion**2
    losses = {"challenger": challenger**2, "champion": squared, "naive": squared}
    overall = AgainstChampion(
        "all", np.arange(len(champion)), losses, errors={"challenger": challenger, "champion": champion}
    )
    return judge(overall, [], Gate(), sizes=(fewest, MOST), earlier_contests=earlier, first_look=first_look)


def gate(challenger, champion, earlier=0):
    return verdict_on(challenger, champion, earlier).decision == "pass"


def autoregressive(memory):
    return lambda random, rows: wander(random, rows, memory)


def single_contests(draw, rows, gain, contests, rules):
    random = np.random.default_rng(0)
    pairs = ((draw(random, rows) * (1 - gain), draw(random, rows)) for _ in range(contests))
    return np.mean([[rule(*pair) for rule in rules.values()] for pair in pairs], axis=0)


def night_of_promotion(champion, challengers, rows_a_night, nights, fewest=FEWEST):
    """Each night the version on trial is judged again, and a new one meets the newer half of the unseen rows.

    `champion` and each of `challengers` are errors on the same rows. None: no night promoted one.
    """
    tested, trial, evidence = 0, None, None
    for night, errors in zip(range(1, nights + 1), challengers, strict=False):
        end = night * rows_a_night
        if trial:
            own, since, earlier, first_look = trial
            verdict = verdict_on(own[since:end], champion[since:end], earlier, first_look, fewest)
            if verdict.decision == "pass":
                return night
            trial, evidence = (trial, verdict.evidence) if verdict.decision == "undecided" else (None, None)
        if (since := end - min(end // 2, MOST)) == end:
            continue
        verdict = verdict_on(errors[since:end], champion[since:end], tested, fewest=fewest)
        if verdict.decision == "pass":
            return night
        if verdict.goes_on_trial(evidence):
            trial, evidence = (errors, since, tested, end - since), verdict.evidence
        tested += verdict.tested
    return None


def stretches(series):
    """Each model's errors are the same series from a random start, so none is better."""

    def models(random, rows):
        twice = np.resize(series, len(series) + rows)
        while True:
            start = random.integers(len(series))
            yield twice[start : start + rows]

    return models


def nights_of_promotion(models, rows_a_night, nights, runs, gain=0.0, fewest=FEWEST):
    """`models` gives the champion's errors, and then each night's challenger's. Infinite: never."""
    random, found = np.random.default_rng(1), []
    for _ in range(runs):
        errors = models(random, rows_a_night * nights)
        found.append(night_of_promotion(next(errors) / (1 - gain), errors, rows_a_night, nights, fewest) or math.inf)
    return np.array(found)


def _labelled(sensor, seed, shuffled):
    settings, count, spacing = SMALL_SENSORS[sensor]
    kind = build_kind(settings)
    frame, target = kind.simulate(Simulation(count, seed)), settings.get("target") or kind.schema.labels[0]
    if shuffled:
        frame[target] = np.random.default_rng(seed).permutation(frame[target])
    frame[target] = frame[target].where(frame.index % spacing == 0)
    return settings, frame


def _trained(settings, frame, seed, candidates=("ridge", "lightgbm"), trials=4):
    """A first model from the real search, the naive rule, and the data of their contest."""
    kind, rows, labels, training_data = prepared(settings, frame)
    with tempfile.TemporaryDirectory() as folder:
        study_storage = StudyStorage.in_folder(Path(folder))
        winner, _ = tune(
            candidates, training_data, Effort(math.inf, trials), seed, study_storage, Workers.here(training_data)
        )
    bundles = training_data.bundles("small", starter_limits(kind), winner)
    predictors = dict(zip(("challenger", "naive"), map(Predictor, bundles), strict=True))
    return ContestData(kind, rows, labels, training_data.split, stored_form(kind, frame)), predictors


def first_contest(sensor, seed, shuffled, **search):
    return hold_contest(*_trained(*_labelled(sensor, seed, shuffled), seed, **search), 0).verdict


def first_models_passed(sensor, runs, shuffled, **search):
    return sum(first_contest(sensor, seed, shuffled, **search).decision == "pass" for seed in range(runs))


def passes_some_night(sensor, seed, nights, **search):
    """On shuffled labels, which grow from a fifth of the rows to all, with a trial and a new search each night."""
    settings, frame = _labelled(sensor, seed, shuffled=True)
    tested, trial, evidence = 0, None, None
    for count in np.linspace(len(frame) // 5, len(frame), nights).astype(int):
        data, predictors = _trained(settings, frame.head(count), seed, **search)
        if trial:
            split, *arguments = trial
            verdict = hold_contest(replace(data, split=split), *arguments).verdict
            if verdict.decision == "pass":
                return True
            trial, evidence = (trial, verdict.evidence) if verdict.decision == "undecided" else (None, None)
        verdict = hold_contest(data, predictors, tested).verdict
        if verdict.decision == "pass":
            return True
        if verdict.goes_on_trial(evidence):
            trial, evidence = (data.split, predictors, tested, verdict.evidence.units), verdict.evidence
        tested += verdict.tested
    return False
