"""A plant with lab values, and the test on it that docs/benchmarks.md describes."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import softgauge

SETS = {  # period, label_delay
    "vapour_pressure": (None, "6h"),
    "olefins": (None, "6h"),
    "polymer": (None, "2h"),
    "silicon": (None, "30min"),
    "pipeline_ethane": ("30min", "24h"),
    "debutanizer_lab": ("6min", "48min"),
    "turbine_lab": ("1h", "4h"),
}
SENSOR = "lab"


@dataclass
class LabSet:
    process: pd.DataFrame
    lab: pd.DataFrame  # time and y
    period: str | None
    delay: str

    @classmethod
    def read(cls, folder, name):
        tables = (
            pd.read_csv(folder / "labs" / name / file, parse_dates=["time"]) for file in ("process.csv", "lab.csv")
        )
        return cls(*tables, *SETS[name])

    @property
    def fitted(self):
        return int(0.6 * len(self.lab))

    @property
    def table(self):
        return self.process.merge(self.lab, how="outer", on="time")

    @cached_property
    def known(self):
        """How many labels are known by each one's time."""
        return (self.lab["time"] + pd.Timedelta(self.delay)).searchsorted(self.lab["time"], side="right")

    @cached_property
    def truth(self):
        return self.lab["y"].to_numpy()[self.fitted :]

    @cached_property
    def last_label(self):
        return self.lab["y"].to_numpy()[self.known[self.fitted :] - 1]

    def mae(self, estimates, among=slice(None)):
        return float(np.abs(estimates - self.truth[among]).mean())

    def train(self, root, search, **settings):
        """A sensor in a new workspace that has seen all that is earlier than the first test label, and its result."""
        settings = {"period": self.period, "label_delay": self.delay} | settings
        sensor = softgauge.init(root).add(SENSOR, kind="estimate", target="y", **settings)
        end = self.lab["time"].iloc[self.fitted]
        sensor.ingest(*(table[table["time"] < end] for table in (self.process, self.lab)))
        run = sensor.retrain(**search, progress=False)
        if run.version is None:
            sys.exit(str(run))
        return sensor, run

    def score(self, answers):
        """Each test label meets the newest answer at or before its time. A blank one counts as the last known label."""
        # The row of a label that came by itself is no answer, unless it holds an estimate.
        answers = answers[answers["prediction"].notna() | answers["time"].isin(self.process["time"])]
        newest = answers.iloc[answers["time"].searchsorted(self.lab["time"].iloc[self.fitted :], side="right") - 1]
        estimates, lower, upper = newest[["prediction", "lower", "upper"]].to_numpy(float).T
        return {
            "mae": self.mae(np.where(np.isnan(estimates), self.last_label, estimates)),
            "labels": len(estimates),
            "missing": int(np.isnan(estimates).sum()),
            "covered": int(((lower <= self.truth) & (self.truth <= upper)).sum()),
        }

    def ours(self, root, search, **settings):
        sensor, run = self.train(root, search, **settings)
        scores = self.score(sensor.predict(self.table, version=run.version))
        return scores | {"outcome": run.outcome, "candidate": run.candidate, "version": run.version}

    def theirs(self, python, peer, seed, most=None):
        """With `most`, the peer meets that many labels, evenly spread, and its MAE is scaled as the last label's is."""
        count = len(self.truth)
        among = np.linspace(0, count - 1, min(most or count, count)).round().astype(int)
        inputs = pd.merge_asof(self.lab[["time"]], self.process.ffill(), on="time").drop(columns="time")
        with tempfile.TemporaryDirectory() as folder:
            task, out = Path(folder, "task.npz"), Path(folder, "out.npz")
            x, y = inputs.to_numpy(float), self.lab["y"].to_numpy(float)
            np.savez(task, x=x, y=y, known=self.known, fitted=self.fitted, asked=self.fitted + among)
            command = [python, Path(__file__).parent / "peers/labs.py", peer, task, str(seed), out]
            if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
                sys.exit(done.stderr[-3000:])
            found = dict(np.load(out))
        if "unavailable" in found:
            raise Unavailable(f"{peer} is not available: {found['unavailable']}")
        scale = self.mae(self.last_label) / self.mae(self.last_label[among], among)
        return {"mae": scale * self.mae(found["estimates"], among), "cpu_each": float(found["seconds"]) / len(among)}


class Unavailable(Exception):
    """A pretrained peer could not be downloaded."""


def add_search_options(parser):
    parser.add_argument("--budget", type=float, default=45, help="seconds for each search")
    parser.add_argument("--trials", type=int, help="a number of trials, in place of the budget")


def search_of(arguments, seed):
    return {"seed": seed} | ({"trials": arguments.trials} if arguments.trials else {"budget": arguments.budget})


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean(skipna=False))
