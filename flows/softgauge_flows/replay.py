"""Compares retraining policies on a sensor's stored history. It leaves the registry alone."""

import base64
from typing import Any

from prefect import flow

from softgauge import Workspace
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.runtime import recorded_tasks, show


@flow(flow_run_name="replay {sensor}", persist_result=False)
def replay(
    sensor: str,
    start: str,
    every: str = "30d",
    workspace: str | None = None,
    output: str | None = None,
    budget: float | None = None,
    trials: int | None = None,
    candidates: list[str] | None = None,
    seed: int | None = None,
) -> dict[str, dict[str, Any]]:
    """Each policy's MAE, RMSE and promotions, had the sensor been retrained `every` so often from `start` on."""
    root, search = WorkspaceStorage.find(workspace), {"budget": budget, "trials": trials, "seed": seed}
    with recorded_tasks() as tasks:
        return tasks.run(sensor, compare, str(root.root), sensor, start, every, search, candidates or [], output)


def compare(
    workspace: str,
    sensor: str,
    start: str,
    every: str,
    search: dict[str, Any],
    candidates: list[str],
    output: str | None,
) -> dict[str, dict[str, Any]]:
    plant = Workspace(workspace)
    scores = plant[sensor].replay(start, every=every, output=output, candidates=candidates, **search)
    picture = base64.b64encode(plant.storage.replay_plot(sensor).read_bytes()).decode()
    show(sensor, "replay", f"![Each policy's error over time](data:image/png;base64,{picture})")
    return scores
