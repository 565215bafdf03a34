"""Strikes ingest and its undo, retrain, approve and rollback at each of their writes, and at random moments.

cd tests && python -m harness.faults [--sample N] [--seed N] [--jobs N] [--only TEXT]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness.faults import scenes
from harness.faults.striking import Blow
from harness.tables import print_table

# In a mount namespace of our own, a small disk in memory can be filled without harm to anyone.
OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]
RANDOM_BLOWS = 6  # for each scene


def blows(built, chance):
    planned, seen = [], set()
    for scene in sorted(built, key=lambda scene: scene.name.startswith("first")):
        steps = [step for step in scene.steps if (scene.command[0], step) not in seen]
        seen |= {(scene.command[0], step) for step in steps}
        planned += [(scene, Blow(how, step)) for step in steps for how in ("kill", "full disk")]
        for how in ("kill", "full disk", "power cut") * (RANDOM_BLOWS // 3):
            planned.append((scene, Blow(how, seconds=round(chance.uniform(0.05, scene.seconds), 2))))
    return planned


def sample(planned, size, chance):
    """From each scene in turn, so that a small one still meets every command."""
    chance.shuffle(planned)
    drawn, turns = Counter(), []
    for scene, _ in planned:
        drawn[scene.name] += 1
        turns.append(drawn[scene.name])
    return [fault for _, fault in sorted(zip(turns, planned, strict=True), key=lambda pair: pair[0])][:size]


@contextmanager
def small_disk(is_mounted):
    with tempfile.TemporaryDirectory() as folder:
        (disk := Path(folder) / "disk").mkdir()
        if is_mounted:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", disk], check=True)
        try:
            yield disk, Path(folder)
        finally:
            if is_mounted:
                subprocess.run(["umount", "--lazy", disk], check=True)


def attempt(scene, blow):
    with small_disk(blow.how == "full disk") as (disk, notes):
        try:
            outcome = "stopped" if scenes.strike(scene, blow, disk, notes) else "outlived"
        except Exception:
            outcome = "BROKEN"
            traceback.print_exc()
    print(f"{outcome}: {scene.name}, {blow.how} at {blow.step or blow.seconds}", file=sys.stderr, flush=True)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", default="", help="text in the scene's name or the blow")
    parser.add_argument("--own-mounts", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.own_mounts and not subprocess.run([*OWN_MOUNTS, "true"], check=False).returncode:
        os.execvp("unshare", [*OWN_MOUNTS, sys.executable, "-m", __package__, *sys.argv[1:], "--own-mounts"])

    chance = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as jobs:
        planned = [
            fault
            for fault in blows(scenes.build(Path(folder)), chance)
            if arguments.only in f"{fault[0].name} {fault[1]}"
        ]
        if not arguments.own_mounts:
            print("This user may not mount a disk, so none is filled.", file=sys.stderr)
            planned = [(scene, blow) for scene, blow in planned if blow.how != "full disk"]
        planned = sample(planned, arguments.sample, chance)
        print(len(planned), "faults", file=sys.stderr)
        outcomes = list(jobs.map(attempt, *zip(*planned, strict=True)))

    counts = Counter()
    for (scene, blow), outcome in zip(planned, outcomes, strict=True):
        counts.update([(scene.command[0], blow.how), (scene.command[0], outcome)])
    columns = ["kill", "full disk", "power cut", "stopped", "outlived", "BROKEN"]
    commands = ["ingest", "retrain", "approve", "rollback"]
    print_table(["command", *columns], [[name, *(counts[name, column] for column in columns)] for name in commands])
    sys.exit("BROKEN" in outcomes)


if __name__ == "__main__":
    main()
