"""The workspaces that commands are struck in, and how each must end."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from harness.faults import promises
from harness.faults.promises import SENSOR
from harness.faults.striking import apart, run

TRIALS = 4


@dataclass(frozen=True)
class Scene:
    name: str
    start: Path
    command: list
    # After the same command with no fault:
    steps: list[str]
    seconds: float
    rows: list
    history: list
    champion: int | None


def build(folder):
    """Takes one plant through its life, keeping a copy from before each command."""
    root, notes, scenes = folder / "disk/plant", folder, []
    root.parent.mkdir()

    def done(*arguments):
        ended = run(arguments, root, notes)
        assert ended.status == 0, ended.said
        return ended

    def scene(name, *command):
        shutil.copytree(root, start := folder / name)
        ended = done(*command)
        promises.nothing_is_left_running(root)
        after = promises.rows(root), promises.history_agrees(root), apart(promises.champion_loads, root)
        scenes.append(Scene(name, start, [*command], ended.steps, ended.seconds, *after))

    def settings(approval):
        search = f'[search]\ntrials = {TRIALS}\nworkers = 1\ncandidates = ["ridge"]'
        (root / f"sensors/{SENSOR}.toml").write_text(f'kind = "loading"\napproval = "{approval}"\n{search}\n')

    done("init", root)
    first, second = folder / "first.csv", folder / "second.csv"
    done("simulate", SENSOR, "-o", first, "--rows", 4000)
    done("simulate", SENSOR, "-o", second, "--rows", 6000, "--seed", 1, "--start", "2026-02-01", "--drift", 1)
    overlapping = pd.concat([pd.read_csv(first, dtype=str).tail(500), pd.read_csv(second, dtype=str)])
    overlapping.to_csv(second, index=False)

    settings("auto")
    scene("first ingest", "ingest", SENSOR, first)
    scene("first retrain", "retrain", SENSOR)  # creates both databases, and approves itself
    settings("manual")
    scene("ingest", "ingest", SENSOR, second)
    scene("retrain", "retrain", SENSOR)
    scene("approve", "approve", SENSOR, 2)
    scene("rollback", "rollback", SENSOR)
    scene("undo", "ingest", SENSOR, "--undo", 1)  # the second export repeated 500 of its rows
    assert len(scenes[6].rows) == 6500
    assert [(len(each.rows), each.champion) for each in scenes[1::2]] == [(4000, 1), (10_000, 1), (10_000, 1)]
    assert scenes[4].champion == 2
    return scenes


def strike(scene, blow, disk, notes):
    """Raises if a promise is broken. Returns whether the blow stopped the command."""
    shutil.copytree(scene.start, root := disk / "plant")
    rows, champion = promises.rows(root), apart(promises.champion_loads, root)  # which settles it in its new place
    older_trials = promises.finished_trials(root)

    struck = run(scene.command, root, notes, blow)
    promises.nothing_is_left_running(root)
    if blow.how == "full disk" and struck.status:
        assert "disk" in str(struck.answer), f"the cause is not named: {struck.said}"
    assert promises.rows(root) in ([rows, scene.rows] if struck.status else [scene.rows]), "rows are lost or doubled"
    assert apart(promises.champion_loads, root) in {champion, scene.champion}  # while the disk is still full
    (disk / "ballast").unlink(missing_ok=True)
    finished = [trial for trial in promises.finished_trials(root) if trial not in older_trials]

    assert (status := run(["status"], root, notes)).status == 0, status.said
    history = promises.history_agrees(root)
    assert history == scene.history[: len(history)]
    assert struck.status or history == scene.history, "it reported success"
    if scene.name != "rollback" or history != scene.history:  # a second rollback would be another decision
        again = run(scene.command, root, notes)
        assert again.status == 0 or "already undone" in again.said, again.said
        promises.nothing_is_left_running(root)

    assert promises.rows(root) == scene.rows
    assert promises.history_agrees(root) == scene.history
    assert apart(promises.champion_loads, root) == scene.champion
    if "retrain" in scene.name:
        trials = apart(promises.registered_trials, root, scene.history[-1][1])
        assert len(trials) == TRIALS
        assert all(trial in trials for trial in finished), "a finished trial was run again"
        assert blow.how != "kill" or not promises.unended_runs(root)
    assert (doctor := run(["doctor"], root, notes)).status == 0, doctor.said
    return struck.status != 0
