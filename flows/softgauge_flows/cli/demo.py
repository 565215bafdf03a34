"""Two rounds of the whole pipeline on simulated plants."""

import logging
import shlex
import sys
from argparse import Namespace
from pathlib import Path
from shutil import which
from typing import Any

from softgauge import Sensor
from softgauge.data import partitions
from softgauge.errors import Refused
from softgauge.registry.approval import Decider, approve
from softgauge.registry.ledger import open_ledger
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.cli.answer import Answer, plant_of, workspace_of
from softgauge_flows.cli.decisions import status_of
from softgauge_flows.cli.training import exit_status, run_retraining, summarise
from softgauge_flows.embedded import prefect_api

log = logging.getLogger("softgauge")

SENSORS = ["btp", "loading", "stockline"]
BUDGET = 10.0
_OWN_WORKSPACE = "Make it a workspace of its own with `softgauge init DIR`."
ROUNDS: dict[str, dict[str, Any]] = {
    "Round 1 of 2: three new plants": {"seed": 1, "start": "2026-01-01", "faults": 0.005},
    "Round 2 of 2: the plants have drifted": {"seed": 2, "start": "2026-01-08", "drift": 1.0, "faults": 0.005},
}


def demo(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    _claim(workspace)
    rounds = []
    with prefect_api(workspace):
        for number, (title, plant) in enumerate(ROUNDS.items()):
            log.info("\n== %s ==", title)
            for sensor in SENSORS:
                _feed(workspace, sensor, plant)
            results = run_retraining(workspace, SENSORS, budget=BUDGET)
            rounds.append(results)
            for result in results:
                if number == 0 and result.outcome == "challenger" and result.version:
                    with open_ledger(workspace, result.sensor) as ledger:
                        approve(
                            ledger, result.version, Decider("softgauge demo", "automatic"), "The demo's first round."
                        )
                    log.info("%s: approved version %d", result.sensor, result.version)

    status = status_of(plant_of(arguments), SENSORS)
    text = "\n\n".join(
        ["\n== The second contest (simulated data) ==", summarise(rounds[-1]), status.text, _next_steps(workspace)]
    )
    data = {
        "rounds": [[result.model_dump(mode="json") for result in results] for results in rounds],
        "status": status.data,
    }
    return Answer(data, text, exit_status([result for results in rounds for result in results]))


def _claim(workspace: WorkspaceStorage) -> None:
    for sensor in SENSORS:
        workspace.require(sensor)
    if workspace.cluster:
        raise Refused("The demo would put simulated models in a cluster's registry.", _OWN_WORKSPACE)
    with workspace.lock("data"):
        stored = {folder.name: partitions.partitions(workspace, folder.name) for folder in workspace.data.glob("*")}
        if real := sorted(name for name, own in stored.items() if own and not partitions.is_simulated(own)):
            raise Refused(
                f"This workspace holds plant data ({', '.join(real)}), and the demo would mix in simulated models.",
                _OWN_WORKSPACE,
            )
        workspace.demo_marker.touch()


def _feed(workspace: WorkspaceStorage, name: str, plant: dict[str, Any]) -> None:
    sensor = Sensor(workspace, name)
    done = sensor.ingest(sensor.simulate(**plant))
    log.info("%s: simulated %s rows, %s of them new", name, f"{done.rows_read:,}", f"{done.rows_new:,}")


def _next_steps(workspace: WorkspaceStorage) -> str:
    programs = Path(sys.executable).parent
    activate = [] if which("softgauge") else [f". {shlex.quote(str(programs / 'activate'))}"]
    enter = [] if workspace.root == Path.cwd() else [f"cd {shlex.quote(str(workspace.root))}"]
    steps = [
        *activate,
        *enter,
        "softgauge up                                                      # both UIs, and the schedules",
        "softgauge simulate btp -o .softgauge/new.csv --seed 3 --drift 1   # then score it:",
        "softgauge predict btp .softgauge/new.csv -o .softgauge/forecast.csv",
        "softgauge audit btp                                               # who approved what, and when",
        "softgauge init ../my-plant                                        # a workspace for real data",
    ]
    return "Next steps:\n  " + "\n  ".join(steps)
