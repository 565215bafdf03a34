"""What the benchmarks share."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pandas as pd
import psutil

SINTER_BOXES = [f"box_{number}" for number in range(18, 28)]
SINTER_POSITIONS = [50.5, 53.5, 56.5, 59.5, 62.5, 65.5, 68.5, 71, 73, 75]
SINTER_SENSOR = f'kind = "btp"\n[windboxes]\ncolumns = {json.dumps(SINTER_BOXES)}\npositions = {SINTER_POSITIONS}\n'


def softgauge_command(*arguments):
    command = [sys.executable, "-m", "softgauge_flows", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def retrain_and_predict(sensor, known, scored, *search):
    """Through the command line, in a new workspace: learn from one table, and score another with the result."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        at = ("--workspace", root / "plant")
        known.to_parquet(root / "known.parquet")
        scored.to_parquet(root / "scored.parquet")
        (root / "own.toml").write_text(sensor)
        softgauge_command("init", root / "plant")
        softgauge_command("add", root / "own.toml", *at)
        softgauge_command("ingest", "own", root / "known.parquet", *at)
        (result,) = softgauge_command("retrain", "own", *search, *at)
        softgauge_command("predict", "own", root / "scored.parquet", "-o", root / "out.parquet", "--version", 1, *at)
        effort = json.loads(next(root.glob("plant/mlruns/**/effort.json")).read_text())
        spent = {"searched": effort["seconds"], "output": pd.read_parquet(root / "out.parquet")}
        return {"candidate": result["candidate"], "outcome": result["outcome"]} | spent


class Record:
    """Results by name. With a file, a long benchmark that was stopped goes on where it was."""

    def __init__(self, file):
        self.file = file
        self.results = json.loads(file.read_text()) if file and file.exists() else {}

    def once(self, name, measure, *arguments):
        if name not in self.results:
            began = time.perf_counter()
            self.results[name] = measure(*arguments) | {"seconds": time.perf_counter() - began}
            print(name, self.results[name], file=sys.stderr, flush=True)
            if self.file:
                self.file.write_text(json.dumps(self.results, indent=1))
        return self.results[name]


def watched(*arguments):
    """Seconds, and the peak memory in GB of the command and all its children, counting shared pages once."""
    began, highest = time.perf_counter(), 0
    command = psutil.Popen([sys.executable, "-m", "softgauge_flows", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.Error):
            highest = max(
                highest, sum(each.memory_full_info().pss for each in [command, *command.children(recursive=True)])
            )
        time.sleep(0.2)
    if command.returncode:
        sys.exit(f"{arguments[0]} failed.")
    return time.perf_counter() - began, highest / 1e9


@contextmanager
def serving(root, *options, **environment):
    """`softgauge serve` on a free port of loopback, and a client for it."""
    command = [sys.executable, "-m", "softgauge_flows", "serve", "--port", "0", "--json", "--workspace", root, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as server:
        try:
            with httpx.Client(
                base_url=json.loads(server.stdout.readline())["address"], timeout=60, trust_env=False
            ) as client:
                yield client
        finally:
            server.terminate()


def as_records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", date_unit="us"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while (asked := time.monotonic()) < deadline:
        if found := condition():
            return found
        time.sleep(min(0.2 + 5 * (time.monotonic() - asked), 2))  # asking must not starve what is awaited
    raise TimeoutError(f"still not so after {seconds} s")


def seconds(run):
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def print_table(header, rows):
    def text(cell):
        return (
            "–"
            if pd.isna(cell)
            else f"{cell:,.{0 if cell >= 100 else 3}{'f' if cell >= 100 else 'g'}}"
            if isinstance(cell, float)
            else str(cell)
        )

    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(text, row)) + " |")
    print(flush=True)


def bar_plot(table, label, file):
    """A panel for each row of `table`, a bar for each column."""
    from matplotlib.figure import Figure

    figure = Figure((2.2 * len(table) + 1.6, 0.25 * table.shape[1] + 1), layout="constrained")
    panels = figure.subplots(1, len(table), sharey=True, squeeze=False)[0]
    for panel, (title, row) in zip(panels, table.iterrows(), strict=True):
        colours = ["#0072b2" if name.startswith("softgauge") else "#aaaaaa" for name in row.index]
        panel.bar_label(panel.barh(row.index, row, color=colours), fmt="%.3g", padding=2, fontsize=8)
        panel.set(title=title, xlim=(0, 1.3 * row.max()))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(label, fontsize=10)
    figure.savefig(file, dpi=100)
