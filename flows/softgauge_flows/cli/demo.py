"""Two rounds of the whole pipeline on simulated plants."""

import logging
import shlex
import sys
from pathlib import Path
from shutil import which
from typing import TYPE_CHECKING, Any

from softgauge_flows.cli.answer import Answer
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.decisions import status_of
from softgauge_flows.cli.training import exit_status, prefect_for, run_retraining, summarise

if TYPE_CHECKING:
    from softgauge import Sensor

log = logging.getLogger("softgauge")

SENSORS = ["btp", "loading", "stockline"]
BUDGET = 10.0
ROUNDS: dict[str, dict[str, Any]] = {
    "Round 1 of 2: three new plants": {"seed": 1, "start": "2026-01-01", "faults": 0.005},
    "Round 2 of 2: the plants have drifted": {"seed": 2, "start": "2026-01-08", "drift": 1.0, "faults": 0.005},
}


def demo(*, context: Context) -> Answer:
    """Simulate three plants and retrain twice. The first models are approved, and the second are left to you."""
    from softgauge.maintenance.demo import approve_first, claim

    plant, rounds = context.plant, []
    claim(plant.storage, SENSORS)
    with prefect_for(plant):
        for number, (title, simulation) in enumerate(ROUNDS.items()):
            log.info("\n== %s ==", title)
            for sensor in SENSORS:
                _feed(plant[sensor], simulation)
            rounds.append(results := run_retraining(plant, SENSORS, budget=BUDGET))
            for result in results:
                if number == 0 and result.outcome == "challenger" and result.version:
                    approve_first(plant.storage, result.sensor, result.version)
                    log.info("%s: approved version %d", result.sensor, result.version)

    status = status_of(plant, SENSORS)
    text = "\n\n".join(
        ["\n== The second contest (simulated data) ==", summarise(rounds[-1]), status.text, _next_steps(plant.root)]
    )
    data = {
        "rounds": [[result.model_dump(mode="json") for result in results] for results in rounds],
        "status": status.data,
    }
    return Answer(data, text, exit_status([result for results in rounds for result in results]))


def _feed(sensor: Sensor, simulation: dict[str, Any]) -> None:
    done = sensor.ingest(sensor.simulate(**simulation))
    log.info("%s: simulated %s rows, %s of them new", sensor.name, f"{done.rows_read:,}", f"{done.rows_new:,}")


def _next_steps(root: Path) -> str:
    programs = Path(sys.executable).parent
    activate = [] if which("softgauge") else [f". {shlex.quote(str(programs / 'activate'))}"]
    enter = [] if root == Path.cwd() else [f"cd {shlex.quote(str(root))}"]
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
