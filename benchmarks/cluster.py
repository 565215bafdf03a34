"""The speed-up from one single-threaded Dask worker to two, and what a fleet's shared steps cost. All on loopback.

python benchmarks/cluster.py [speed-up] [fleet]
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from common import seconds
from harness import services
from harness.commands import softgauge_command
from harness.tables import print_table
from softgauge.data import snapshots
from softgauge.maintenance import scaffold
from softgauge.registry.versions import Registry
from softgauge.storage.workspace import WorkspaceStorage

CHEAP = [f"--candidate={name}" for name in ("ridge", "kernel", "mlp", "lightgbm")]
CASES = {  # sensors, rows of each, and the search
    "one sensor, 40 trials": (1, 5000, ["--trials", 40, *CHEAP]),
    "four sensors, 8 trials each": (4, 3000, ["--trials", 8, *CHEAP]),
}


def plant(folder, settings, sensors, rows):
    workspace = scaffold.init(folder / "plant")
    workspace.cluster_file.write_text(settings)
    at = ("--workspace", workspace.root)
    for number in range(sensors):
        (file := folder / f"strand-{number}.toml").write_text('kind = "btp"')
        scaffold.add(workspace, file)
        softgauge_command("simulate", file.stem, "--rows", rows, "--seed", number, "-o", folder / "rows.parquet", *at)
        softgauge_command("ingest", file.stem, folder / "rows.parquet", *at)
    softgauge_command("promote", *at)  # creates the tables
    return WorkspaceStorage(workspace.root)


def timed(stores, dask, sensors, rows, search):
    """Seconds for the whole command and for its first search, and the models' errors."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = plant(Path(folder), stores.new_plant()[1] + f'scheduler = "{dask.address}"', sensors, rows)
        results = []
        whole = seconds(lambda: results.extend(softgauge_command("retrain", *search, "--workspace", workspace.root)))
        with Registry(workspace, "strand-0").artifact(1, "effort.json") as file:
            effort = json.loads(file.read_bytes())
        print(len(dask.workers), "workers:", whole, effort, file=sys.stderr)
        return whole, effort["seconds"], [round(result["scores"]["challenger"]["rmse"], 6) for result in results]


def speed_up():
    os.environ.update(services.LOGINS)
    with services.stores() as stores, services.dask(2) as dask:
        timed(stores, dask, 2, 1500, ["--trials", 6, *CHEAP])  # workers live long, so their imports are not counted
        two = {name: timed(stores, dask, *case) for name, case in CASES.items()}
        dask.workers.pop().kill()
        one = {name: timed(stores, dask, *case) for name, case in CASES.items()}
    rows = []
    for name, (sensors, *_) in CASES.items():
        assert one[name][2] == two[name][2], "the two did not do the same work"
        parts = {"the search": 1} if sensors == 1 else {}
        for part, place in (parts | {"the whole command": 0}).items():
            rows.append([f"{name}: {part}", one[name][place], two[name][place], one[name][place] / two[name][place]])
    print_table(["case", "one worker, s", "two, s", "speed-up"], rows)


def fleet():
    """Versioning looks at every file of every sensor, under one lock."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        workspace, made = scaffold.init(Path(folder) / "plant"), 0
        for files in (1_000, 10_000, 50_000):
            for number in range(made, made := files):
                (ingest := workspace.data / f"sensor-{number % 1000}/{number:08d}.plant").mkdir(parents=True)
                (ingest / "000001_0_0.parquet").write_text(str(number))
            snapshots.commit(workspace)
            taken = statistics.median(seconds(lambda: snapshots.take(workspace, "sensor-0")) for _ in range(3))
            listing = workspace.snapshots / snapshots.commit(workspace)
            rows.append([f"{files:,}", taken, listing.stat().st_size / 1e6])
    print_table(["files in data/", "to version it, s", "a version's listing, MB"], rows)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["speed-up", "fleet"]:
        {"speed-up": speed_up, "fleet": fleet}[name]()
