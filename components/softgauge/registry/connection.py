"""Opens MLflow: a cluster's database, the server in MLFLOW_TRACKING_URI, or the workspace's own SQLite file."""

import logging
import os
import socket
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from softgauge.core.host import quietly
from softgauge.core.redaction import redacted
from softgauge.errors import Fault, Refused
from softgauge.registry import moving, schemas, timeouts
from softgauge.registry.client import Client, MlflowException
from softgauge.registry.run_files import RunFiles
from softgauge.storage.cluster import Cluster
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

log = logging.getLogger(__name__)

_FOUNDING, _FOUNDER = "registry-begun-by", "registry-made-by"  # in a cluster's blob store
_SUPERSEDED = "mlflow-before-cluster.db"
_creating_tables = threading.Lock()  # Alembic keeps the migration in progress in a global


@quietly("mlflow", "alembic")
def connect(workspace: WorkspaceStorage) -> Client:
    uri = registry_uri(workspace)
    if workspace.cluster and workspace.mlflow_database.exists():
        from softgauge.data import snapshots

        snapshots.catch_up(workspace)  # the data goes first, since the versions that are about to move name it
    with workspace.lock("mlflow"):  # two processes must not both create the tables
        workspace.mlruns.mkdir(exist_ok=True)
        if workspace.cluster:
            _join_cluster(workspace, uri)
        elif uri == workspace.mlflow_uri and not workspace.mlflow_database.exists():
            _check_is_first(workspace)
            # MLflow cannot finish tables that it left half made.
            with written_whole(workspace.mlflow_database) as draft:
                _create_tables(f"sqlite:///{draft}", workspace.artifact_uri)
        schemas.check_registry(uri, is_ours=uri == workspace.mlflow_uri or bool(workspace.cluster))
        if workspace.mlflow_database.exists():
            moving.follow_folder(workspace)
    return _open(uri, workspace.cluster)


def registry_uri(workspace: WorkspaceStorage) -> str:
    if workspace.database:
        return workspace.database.sqlalchemy_url("mlflow")
    named = os.environ.get("MLFLOW_TRACKING_URI", "")
    # Set for MLflow's own client, it would have a copy decide for the original, or one plant load another's models.
    if named.startswith("sqlite:///") and moving.is_a_workspaces(file := Path(named.removeprefix("sqlite:///"))):
        if file.resolve() != workspace.mlflow_database.resolve():
            _warn_once(workspace, named)
        return workspace.mlflow_uri
    return named or workspace.mlflow_uri


@cache
def _warn_once(workspace: WorkspaceStorage, named: str) -> None:
    log.warning("MLFLOW_TRACKING_URI names another workspace's registry, and is ignored.")


def experiment_id(client: Client, workspace: WorkspaceStorage, name: str) -> str:
    with workspace.lock("mlflow"):
        if (experiment := client.get_experiment_by_name(name)) is None:
            # A server chooses its own place. Left to itself, a database would use the current directory.
            served = client.tracking_uri.startswith("http")
            location = None if served else f"{(workspace.cluster or workspace).artifact_uri}/{name.replace('/', '.')}"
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


def unless_missing[T](get: Callable[[], T]) -> T | None:
    try:
        return get()
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise


def files_of(client: Client, run_id: str) -> RunFiles:
    """The client's own methods remember a run's folder by its id alone, and would mix up a workspace and its copy."""
    return RunFiles(client.get_run(run_id).info.artifact_uri, client.cluster, client.tracking_uri)


def _open(uri: str, cluster: Cluster | None = None) -> Client:
    from mlflow.utils.rest_utils import http_request

    if not uri.startswith("http"):
        with _creating_tables:  # as MLflow does in a new database
            (client := Client(uri, cluster)).search_registered_models(max_results=1)
        return client
    try:
        client = Client(uri)
        # The client's own requests take no timeout.
        http_request(client._tracking_client.store.get_host_creds(), "/version", "GET", **timeouts.as_arguments())
        client.search_registered_models(max_results=1)
    except MlflowException as error:
        raise Fault(
            f"The MLflow server at {uri} cannot be used: {redacted(error.message)[:400]}",
            "Check that it runs, and that MLFLOW_TRACKING_URI names it.",
        ) from error
    return client


def _check_is_first(workspace: WorkspaceStorage) -> None:
    """With a new, empty registry, the next model would meet no champion."""
    if (workspace.mlruns / _SUPERSEDED).exists():
        raise Fault("This workspace's registry has moved to a cluster, and cluster.toml is missing.", "Put it back.")
    if any(workspace.mlruns.glob("artifacts/*/*")):
        raise Fault(
            f"{workspace.mlflow_database} is missing, though the files of its versions are there.",
            f"Restore it from a backup. To start again with no versions, move {workspace.mlruns} away.",
        )


def _create_tables(uri: str, artifact_uri: str) -> None:
    """A client would place the default experiment in the current directory."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with _creating_tables:
        SqlAlchemyStore(uri, artifact_uri).engine.dispose()


def _join_cluster(workspace: WorkspaceStorage, uri: str) -> None:
    """The first machine makes the registry, and brings its own along."""
    from mlflow.store.db.utils import _get_schema_version

    assert workspace.cluster is not None
    assert workspace.database is not None
    own, name = workspace.mlflow_database, f"{socket.gethostname()}:{workspace.root}".encode()
    founder = workspace.blobs.get(_FOUNDER)
    if own.exists():
        schemas.check_registry(workspace.mlflow_uri)
    if founder is None and (workspace.blobs.get(_FOUNDING) or not _get_schema_version(moving.engine(uri))):
        workspace.blobs.put(_FOUNDING, name)
        workspace.database.empty("mlflow")  # of what an interrupted attempt left
        _create_tables(uri, workspace.cluster.artifact_uri)
        if own.exists():
            moving.copy_to_cluster(workspace, uri, workspace.cluster.artifact_uri)
        workspace.blobs.put(_FOUNDER, name)
    elif founder != name and own.exists() and _open(workspace.mlflow_uri).search_registered_models(max_results=1):
        raise Refused(
            "This workspace has models of its own, and the cluster has a registry already.",
            f"To use the cluster's, move {own} away. To keep these, give cluster.toml another database.",
        )
    if own.exists():  # so that nothing goes on serving from it
        own.replace(own.with_name(_SUPERSEDED))
