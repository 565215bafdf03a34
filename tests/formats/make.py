"""Freezes what this release stores, for later releases to open. Run it once for each new format; never redo an old one.

PYTHONPATH=tests python tests/formats/make.py /srv/plant

The folder must be new. MLflow records its path, so choose one that may be published. All the data is simulated.
"""

import json
import shutil
import sys
import tarfile
from pathlib import Path

from fitted import BRIEF, PLANTS, export, trained
from plant import Plant
from softgauge.inference import storage
from softgauge.inference.bundle import FORMAT
from softgauge.kinds import build_kind
from softgauge.registry import requirements
from softgauge.testing.in_memory import stored_form

# Each model format and each learner at least once.
CANDIDATES = {
    "btp": ["ridge", "dsted"],
    "forecast": ["kernel", "mlp", "lightgbm"],
    "estimate": ["ridge", "sctcn-lightgbm"],
    "loading": ["ridge", "sctcn-lightgbm"],
    "stockline": ["ridge", "cnn-lstm"],
}


def live(plant):
    """Two champions in turn, a rollback, an undo, a withdrawal, and what the commands then say."""
    for name in ("btp", "stockline"):
        plant.workspace.sensor_file(name).unlink()
        plant.workspace.suite_file(name).unlink()
    plant.feed("loading", rows=4000)
    plant.run("approve", "loading", plant.retrain("loading").version, "--by", "shift A")
    plant.feed("loading", rows=6000, seed=1, start="2026-02-01", drift=1)
    plant.run("approve", "loading", plant.retrain("loading", ["ridge", "lightgbm"]).version, "--by", "shift B")
    plant.run("rollback", "loading", "--by", "shift A", "--reason", "a trial of the way back")
    plant.feed("loading", rows=100, seed=4, start="2026-02-20")
    plant.run("ingest", "loading", "--undo")
    first = plant.table("export", "loading")["time"][0].isoformat()
    plant.run("ingest", "loading", "--withdraw", first, "--whole-row", "--reason", "a trial")
    wagons = plant.save(plant.simulate("loading", rows=100, seed=2), "wagons.csv")
    return {
        "stored_rows": len(plant.table("export", "loading")),
        "audit": plant.run("audit", "loading"),
        "rows": {version: len(plant.table("export", "loading", "--version", version)) for version in (1, 2)},
        "predictions": {
            version: plant.table("predict", "loading", wagons, "--version", version)["prediction"].tolist()
            for version in (1, 2)
        },
    }


def bundles(folder):
    for plant, names in CANDIDATES.items():
        examples = stored_form(build_kind(PLANTS[plant][0]), export(plant)).tail(60)
        for name in names:
            storage.save(trained(plant, name)[0], folder / f"{plant}-{name}", examples)


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if Path(member.name).name in {".softgauge", "reports", "tmp"} else member


if __name__ == "__main__":
    BRIEF.update(width=8, rounds=3)  # to keep the archive small
    (folder := Path(sys.argv[1])).mkdir()
    # Otherwise the models would name the checkout that this runs in.
    requirements.own_requirement = list
    (folder / "expected.json").write_text(json.dumps(live(Plant.new(folder / "plant"))))
    bundles(folder / "bundles")
    with tarfile.open(Path(__file__).with_name(f"{FORMAT}.tar.xz"), "x:xz") as archive:
        for name in ("plant", "bundles", "wagons.csv", "expected.json"):
            archive.add(folder / name, name, filter=anonymous)
    shutil.rmtree(folder)
