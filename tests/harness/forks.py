"""Processes forked from one that has imported the libraries, which saves each of them four seconds."""

import multiprocessing
import os
import tempfile
from pathlib import Path

forks = multiprocessing.get_context("forkserver")
# Neither Prefect nor softgauge_flows: they read the environment when they are imported.
forks.set_forkserver_preload(
    [
        "softgauge.registry.approval",
        "softgauge.pipeline.running",
        "softgauge.pipeline.report.plots",
        "softgauge.data.validation",
        "mlflow.pyfunc",
        "mlflow.store.tracking.sqlalchemy_store",
        "mlflow.store.model_registry.sqlalchemy_store",
        "dvc.repo",
        "matplotlib.backends.backend_agg",
        "pytest",
    ]
)


def write_to(folder):
    """From now on, this process's output and errors, and those of its children."""
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)


def run_command(arguments, environment, prepare=None):
    """Returns its exit status, output and errors. `prepare` is called in the new process first."""
    with tempfile.TemporaryDirectory() as name:
        process = forks.Process(target=_command, args=(arguments, environment, prepare, folder := Path(name)))
        process.start()
        process.join()
        return process.exitcode, (folder / "out").read_text(), (folder / "err").read_text()


def _command(arguments, environment, prepare, folder):
    write_to(folder)
    os.environ.clear()
    os.environ.update(environment)
    from softgauge_flows.cli import main

    if prepare:
        prepare()
    main(arguments)
