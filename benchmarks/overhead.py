"""What a run costs before any learning, beside the same five tools with their defaults. Also `up`'s start and memory.

python benchmarks/overhead.py [--repeats N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from common import seconds
from harness.commands import free_port, softgauge_command
from harness.tables import print_table


def runs(root, repeats):
    (plain := root / "plain").mkdir()
    at, search = ("--workspace", root / "plant"), ("--candidate", "ridge", "--trials", 1)
    softgauge_command("simulate", "loading", "--rows", 1000, "-o", root / "rows.csv", *at)
    softgauge_command("ingest", "loading", root / "rows.csv", *at)

    def defaults(seed):
        script, home = Path(__file__).with_name("five_tools.py").resolve(), {"PREFECT_HOME": str(plain / "prefect")}
        subprocess.run([sys.executable, script], cwd=plain, env=os.environ | home, check=True, capture_output=True)

    def retrain(seed):
        softgauge_command("retrain", *search, "--seed", seed, *at)

    cases = {
        "the five tools, with their defaults": defaults,
        "`retrain` of one trial, with its contest, report and version": retrain,
        "`retrain` with no new data": retrain,
        "`status`": lambda seed: softgauge_command("status", *at),
    }
    # In turn, so that all meet the same machine. The first round creates the databases, and is dropped.
    times = [[seconds(lambda: run(seed)) for run in cases.values()] for seed in range(repeats + 1)][1:]  # noqa: B023
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    print_table(
        ["run", "seconds", "ratio"], [[name, t, t / medians[0]] for name, t in zip(cases, medians, strict=True)]
    )


def up(root):
    ports = ["--prefect-port", str(free_port()), "--mlflow-port", str(free_port())]
    command = [sys.executable, "-m", "softgauge_flows", "up", *ports, "--workspace", root]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        ready = seconds(process.stdout.readline)
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        memory = sum(member.memory_full_info().pss for member in family)
        process.terminate()
    print(f"`up` in a new workspace: ready in {ready:.1f} s, {len(family)} processes, {memory / 1e6:.0f} MB (PSS).")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("plant", "new"):
            softgauge_command("init", Path(folder) / name)
        runs(Path(folder), parser.parse_args().repeats)
        up(Path(folder) / "new")


if __name__ == "__main__":
    main()
