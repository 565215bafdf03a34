"""Opens MLflow: the workspace's own SQLite file, or the server in MLFLOW_TRACKING_URI."""

from __future__ import annotations

import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from softgauge.errors import Fault
from softgauge.workspace import Workspace

T = TypeVar("T")

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def connect(workspace: Workspace) -> MlflowClient:
    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # the default waits for four minutes
    uri = os.environ.get("MLFLOW_TRACKING_URI") or workspace.mlflow_uri
    with workspace.lock("mlflow"):  # two processes must not both create the tables
        workspace.mlruns.mkdir(exist_ok=True)
        try:
            client = MlflowClient(tracking_uri=uri, registry_uri=uri)
            client.search_registered_models(max_results=1)
        except MlflowException as error:
            remedy = "Check that the server runs." if uri.startswith("http") else "Back up mlruns/ before any upgrade."
            raise Fault(f"MLflow cannot be opened: {error.message[:500]}", remedy) from error
        if (workspace.mlruns / "mlflow.db").exists():
            _follow_move(workspace)
    return client


def experiment_id(client: MlflowClient, workspace: Workspace, name: str) -> str:
    with workspace.lock("mlflow"):
        if (experiment := client.get_experiment_by_name(name)) is None:
            # A server chooses its own place. Left to itself, a local store would use the current directory.
            served = client.tracking_uri.startswith("http")
            location = None if served else f"{workspace.artifact_uri}/{name.replace('/', '.')}"
            return str(client.create_experiment(name, artifact_location=location, tags={"softgauge": "true"}))
        if experiment.lifecycle_stage != "active":  # deleted in the UI, with the runs behind versions and history
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)


def all_pages(search: Callable[..., Any], **arguments: Any) -> list[Any]:
    page = search(**arguments)
    found = list(page)
    while page.token:
        page = search(**arguments, page_token=page.token)
        found += page
    return found


def unless_missing(get: Callable[[], T]) -> T | None:
    try:
        return get()
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def _follow_move(workspace: Workspace) -> None:
    """MLflow stores absolute paths. In a moved or copied workspace they would read, and write, the old one."""
    marker, here = workspace.mlruns / "location", workspace.artifact_uri
    before = marker.read_text(encoding="utf-8") if marker.exists() else None
    if before == here:
        return
    if before:
        with closing(sqlite3.connect(workspace.mlruns / "mlflow.db", timeout=60)) as database, database:
            for table, column in _PATH_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:before) + 1) "
                    f"WHERE instr({column}, :before) = 1",
                    {"here": here, "before": before},
                )
    marker.write_text(here, encoding="utf-8")
