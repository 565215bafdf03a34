"""Compares retraining policies on a sensor's stored history. It leaves the registry alone."""

import base64
from pathlib import Path
from typing import Any

from prefect import flow

from softgauge.core.settings import duration
from softgauge.io.readers.times import read_time
from softgauge.io.writing import write_table
from softgauge.pipeline import replay_summary
from softgauge.pipeline.replay import walk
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
    root = WorkspaceStorage.find(workspace)
    walked = walk(root, sensor, read_time(start), duration(every), search, candidates)
    if output:
        write_table(replay_summary.predictions(walked), Path(output))
    replay_summary.plot(walked, root.replay_plot(sensor))
    picture = base64.b64encode(root.replay_plot(sensor).read_bytes()).decode()
    show(sensor, "replay", f"![Each policy's error over time](data:image/png;base64,{picture})")
    return replay_summary.scores(walked)
