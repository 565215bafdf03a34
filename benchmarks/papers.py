"""What the three reproductions share. The last fifth of the rows is the test, and a fifth of the rest validates."""

import argparse
import math
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import loky
import numpy as np

from common import Record
from harness.tables import print_table
from softgauge.core.early_stopping import UPDATES_PER_STEP
from softgauge.testing.in_memory import prepared
from softgauge.tuning import scheduler, workers
from softgauge.tuning.early_stopping import Searching
from softgauge.tuning.fitting import Plan, TrainingData
from softgauge.tuning.folds import Recency
from softgauge.tuning.split import plan_split
from softgauge.tuning.studies import StudyStorage


class Timed(Searching):
    """Notes the processor time of the updates alone, without the checks between them."""

    cpu = updates = 0

    def steps(self, most):
        for step in super().steps(most):
            self.cpu, self.updates = self.cpu - time.process_time(), UPDATES_PER_STEP * step
            yield step

    def keeps(self, check):
        self.cpu += time.process_time()
        return super().keeps(check)


@dataclass
class Problem:
    settings: dict
    frame: object

    def __post_init__(self):
        self.kind, self.rows, self.labels, self.training_data = prepared(
            self.settings | {"gate": {"max_holdout": 10**9}}, self.frame
        )
        self.stoppings = {}
        self.test = self.training_data.split.holdout(self.rows, self.labels)
        self.truth = self.labels.values[self.test]

    def training(self):
        (fold,) = self.training_data.folds(Plan(Recency(), 0, 1, rolling=True))
        return self.training_data.training(fold, 0, self._stopping)

    def _stopping(self, stage):
        self.stoppings[stage] = Timed(math.inf, math.inf, math.inf, {})
        return self.stoppings[stage]

    def fit(self, name, fit, **params):
        """Returns the model, and its network's updates and their processor time."""
        model = fit(self.training(), self.training_data.candidates[name].defaults | params)
        stopping = self.stoppings["network"]
        return model, {
            "cpu": stopping.cpu,
            "updates": stopping.updates,
            "kept": UPDATES_PER_STEP * stopping.length.kept,
        }

    def errors(self, model):
        return model.predict(self.rows, self.test).values - self.truth

    def search_by_count(self, trials):
        """The default search on the rows before the test, less its own holdout, and the processor time that it took."""
        kind = self.kind
        rows, labels = self.training_data.rows, self.training_data.labels
        training_data = TrainingData.of(kind, rows, labels, plan_split(rows, labels, kind.default_holdout, None))
        began = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            effort, here = scheduler.Effort(math.inf, trials), workers.Workers.here(training_data)
            winner, _ = scheduler.tune(
                list(training_data.candidates), training_data, effort, 0, StudyStorage.in_folder(Path(folder)), here
            )
        model = training_data.refit(winner)
        return model, time.process_time() - began


def variant(architecture, **settings):
    return lambda config: architecture(replace(config, **settings))


def rmse(errors):
    return float(np.sqrt(np.nanmean(np.square(errors))))


def arguments_and_record(description, *positional):
    parser = argparse.ArgumentParser(description=description)
    for name in positional:
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--record", type=Path, help="keeps each result, so that a stopped run can go on")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    return arguments, Record(arguments.record)


def side_by_side(record, measure, names):
    """Each in a fresh single-threaded process, one for each core."""

    def alone(name):
        with loky.ProcessPoolExecutor(1, env=workers.ONE_THREAD, initializer=workers.suit_to_fitting) as process:
            return process.submit(measure, name).result()

    with ThreadPoolExecutor(workers.cores()) as threads:
        return dict(zip(names, threads.map(lambda name: record.once(str(name), alone, name), names), strict=True))


def first_to_reach(record, measure, error):
    """The cheapest search, of 1, 2, 3… trials, whose test error is no higher."""
    for trials in (1, 2, 3, 4, 8, 16, 32):
        if (found := side_by_side(record, measure, [trials])[trials])["error"] <= error:
            break
    return found | {"trials": trials}


def print_costs(name, plain, fast, recipe_examples, reached):
    """`plain` and `fast` are runs of one network; each has its `error`, and the examples in a `batch`."""
    rates = [run["updates"] * run["batch"] / run["cpu"] for run in (plain, fast)]
    print_table(
        [name, "examples a second", "CPU (s)", "error"],
        [
            ["plain", rates[0], plain["cpu"], plain["error"]],
            ["as built here", rates[1], fast["cpu"], fast["error"]],
            ["ratio", rates[1] / rates[0], fast["cpu"] / plain["cpu"], fast["error"] / plain["error"]],
        ],
    )
    recipe = recipe_examples / rates[0]
    print_table(
        ["the recipe's CPU (s)", "trials to reach its error", "their error", "their CPU (s)", "times less"],
        [[recipe, reached["trials"], reached["error"], reached["cpu"], recipe / reached["cpu"]]],
    )
