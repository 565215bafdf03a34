"""What the benchmarks share."""

import json
import socket
import subprocess
import sys
import time

from softgauge.contest.fitting import Material
from softgauge.contest.split import plan_split
from softgauge.data.partitions import merge
from softgauge.data.screening import screen
from softgauge.data.suite import limits_of
from softgauge.exports.reading import Reader
from softgauge.kinds import build_kind
from softgauge.sensor import Simulation

SINTER_BOXES = [f"box_{number}" for number in range(18, 28)]
SINTER_POSITIONS = [50.5, 53.5, 56.5, 59.5, 62.5, 65.5, 68.5, 71, 73, 75]
SINTER_SENSOR = f'kind = "btp"\n[windboxes]\ncolumns = {json.dumps(SINTER_BOXES)}\npositions = {SINTER_POSITIONS}\n'


def stored_form(kind, frame):
    return merge(Reader(kind.layout, kind.settings.source).frame(frame), kind.layout)


def starter_limits(kind):
    return limits_of({"expectations": kind.rules()})


def prepared(settings, frame=None, **simulation):
    """The steps up to the split, in memory: the kind, its rows and labels, and what a candidate may see."""
    kind = build_kind(settings)
    table = stored_form(kind, kind.simulate(Simulation(**simulation)) if frame is None else frame)
    rows = screen(kind, table, starter_limits(kind), two_sided=True).rows()
    labels = kind.label(rows)
    return kind, rows, labels, Material.of(rows, labels, plan_split(rows, labels, kind.holdout_units, None))


def softgauge_command(*arguments):
    command = [sys.executable, "-m", "softgauge_flows", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def seconds(run):
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    print(flush=True)
