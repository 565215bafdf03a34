"""A program with settings of its own that uses softgauge. It prints nothing but what softgauge changed of them."""

import logging
import os
import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import threadpoolctl

from softgauge.core.host import quietly
from softgauge.core.privacy import TELEMETRY_OFF

FOLDERS = {"first": 1, "second": 2}  # with the seeds of their rows
OWN_LOGGERS = {"root": 20, "asyncio": 20, "aiohttp": 0, "alembic": 20, "sqlalchemy.engine": 40, "softgauge": 30}


def settings(loggers):
    os.umask(umask := os.umask(0o22))
    found = {
        **{name: value for name, value in os.environ.items() if name not in TELEMETRY_OFF},
        "process": (Path.cwd(), umask, sys.stdout, sys.stderr, [*sys.path]),
        "logging": (logging.getLogRecordFactory(), [*logging.lastResort.filters], warnings.showwarning),
        "random": (hash(random.getstate()), str(np.random.get_bit_generator().state)),
    }
    for each in map(logging.getLogger, loggers):
        handlers = (handler for handler in each.handlers if not isinstance(handler, logging.NullHandler))
        found[each.name] = each.level, each.propagate, [(handler, [*handler.filters]) for handler in handlers]
    return found


def with_tools():
    import mlflow
    import optuna
    from great_expectations.data_context.data_context.context_factory import project_manager

    return settings([*OWN_LOGGERS, "mlflow", "optuna", "dvc", "great_expectations"]) | {
        "MLflow": (mlflow.get_tracking_uri(), mlflow.active_run(), mlflow.tracking.fluent._active_experiment_id),
        "Optuna": optuna.logging.get_verbosity(),
        "GX": id(project_manager.get_current_project()),
        "warnings": [*warnings.filters],
        "threads": {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
    }


def compare(before, after):
    for name in before.keys() | after.keys():
        if before.get(name) != after.get(name):
            print(f"{name}: {before.get(name)} became {after.get(name)}")


def steps(plant, name, seed):
    """Yields after each step, and last the predictions."""
    sensor = plant.add(name, kind="loading")
    yield
    sensor.ingest(rows := sensor.simulate(1000, seed=seed))
    yield
    result = sensor.retrain(candidates=["ridge"], trials=2, workers=1, progress=False)
    yield
    sensor.approve(result.version, force=True, reason="a test")
    yield
    assert Path(result.report).is_relative_to(plant.root)
    assert len([*plant.root.glob(f"mlruns/artifacts/{name}/**/MLmodel")]) == 1
    yield sensor.predict(rows[:50])["prediction"]


def in_step(folder, seed, both):
    import softgauge

    try:
        for last in steps(plant := softgauge.init(folder), "threaded", seed):  # noqa: B007
            both.wait()
    except Exception:
        both.abort()
        raise
    return plant, last


logging.basicConfig()
for name, level in OWN_LOGGERS.items():
    logging.getLogger(name).setLevel(level)
random.seed(1)

# The tools are imported on the way. Their own loggers and warning classes are theirs to set up.
before = settings(OWN_LOGGERS)
with ThreadPoolExecutor(2) as threads:
    running = [threads.submit(in_step, *each, both) for both in [threading.Barrier(2)] for each in FOLDERS.items()]
plants, threaded = zip(*(each.result() for each in running), strict=True)
compare(before, settings(OWN_LOGGERS))
assert not threaded[0].equals(threaded[1])

assert sys.modules["optuna"].logging.get_verbosity() == logging.INFO
with quietly("great_expectations"):
    context = sys.modules["great_expectations"].get_context(mode="ephemeral")
before = with_tools()
*_, in_turns = zip(*map(steps, plants, ["in-turns"] * 2, FOLDERS.values(), strict=True), strict=True)
compare(before, with_tools())
for one, other in zip(threaded, in_turns, strict=True):
    pd.testing.assert_series_equal(one, other)
