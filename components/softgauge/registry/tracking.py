"""One retraining as an MLflow run, with its trials nested inside."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from softgauge.registry.client import Metric, Param
from softgauge.registry.connection import all_pages, experiment_id, files_of
from softgauge.registry.versions import Registry
from softgauge.storage.files import flush


class Run:
    def __init__(self, registry: Registry, run_id: str) -> None:
        self.client, self.id = registry.client, run_id

    @classmethod
    def start_or_resume(cls, registry: Registry, search: str, tags: Mapping[str, str]) -> Run:
        """Continue the run of an interrupted `search`. The caller holds the sensor's lock, so no other is alive."""
        client = registry.client
        experiment = experiment_id(client, registry.workspace, registry.sensor)
        resumed = None
        for run in all_pages(client.search_runs, experiment_ids=[experiment], filter_string="status = 'RUNNING'"):
            if run.data.tags.get("role") in {"retraining", "trial"}:
                client.set_terminated(run.info.run_id, "KILLED")
        for run in client.search_runs(
            [experiment], f"tags.search = '{search}' and status != 'FINISHED'", max_results=1
        ):
            client.update_run(resumed := run.info.run_id, status="RUNNING")
        name = f"retrain {time.strftime('%Y-%m-%d %H:%M', time.gmtime())}"
        all_tags = {**tags, "role": "retraining", "search": search}
        return cls(registry, resumed or client.create_run(experiment, run_name=name, tags=all_tags).info.run_id)

    def log(self, params: Mapping[str, Any], metrics: Mapping[str, float | None]) -> None:
        _log(self.client, self.id, params, [(name, value, 0) for name, value in metrics.items()])

    def log_trial(
        self,
        name: str,
        state: str,
        seconds: float,
        params: Mapping[str, Any],
        rmse: float | None,
        curve: Mapping[int, float],
    ) -> None:
        experiment = self.client.get_run(self.id).info.experiment_id
        tags = {"mlflow.parentRunId": self.id, "role": "trial", "state": state}
        began = int((time.time() - seconds) * 1000)
        trial = self.client.create_run(experiment, start_time=began, run_name=name, tags=tags).info.run_id
        points = [("validation_rmse", rmse, 0), *(("learning_curve", error, step) for step, error in curve.items())]
        _log(self.client, trial, params, points)
        self.client.set_terminated(trial, {"complete": "FINISHED", "pruned": "KILLED"}.get(state, "FAILED"))

    def log_folder(self, folder: Path) -> None:
        files_of(self.client, self.id).log_artifacts(folder)

    def flush_files(self) -> None:
        """MLflow leaves them in memory, where a power cut would empty the files of a version that it has recorded."""
        if (uri := self.client.get_run(self.id).info.artifact_uri).startswith("file:"):
            for file in Path.from_uri(uri).rglob("*"):
                if file.is_file():
                    flush(file)

    def end(self, succeeded: bool) -> None:
        """Once: a finished run that was marked as failed would be resumed, with its parameters already fixed."""
        if self.client.get_run(self.id).info.status == "RUNNING":
            self.client.set_terminated(self.id, "FINISHED" if succeeded else "FAILED")


def _log(client: Any, run_id: str, params: Mapping[str, Any], points: list[tuple[str, float | None, int]]) -> None:
    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, step) for name, value, step in points if value is not None]
    client.log_batch(run_id, metrics, [Param(name, str(value)) for name, value in params.items()])
