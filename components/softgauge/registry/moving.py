"""MLflow stores absolute paths. These follow a workspace to another folder, or into a cluster."""

import logging
from pathlib import Path

import sqlalchemy

from softgauge.registry.run_files import RunFiles
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

log = logging.getLogger(__name__)

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
_MARKER = "location"  # beside the database, with the path that its rows hold
ROWS_AT_ONCE = 5000


def engine(uri: str) -> sqlalchemy.Engine:
    patience = {"timeout": 60} if uri.startswith("sqlite") else {}
    return sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=patience)


def is_a_workspaces(database: Path) -> bool:
    return (database.parent / _MARKER).exists()


def follow_folder(workspace: WorkspaceStorage) -> None:
    """In a moved or copied workspace, the old paths would read, and write, the old one."""
    marker, here = workspace.mlruns / _MARKER, workspace.artifact_uri
    before = marker.read_text(encoding="utf-8") if marker.exists() else None
    if before == here:
        return
    if before:
        with engine(workspace.mlflow_uri).begin() as database:
            _replace_paths(database, before, here)
    with written_whole(marker) as draft:
        draft.write_text(here, encoding="utf-8")


def copy_to_cluster(workspace: WorkspaceStorage, uri: str, artifact_uri: str) -> None:
    """Every version, run and file. The cluster's tables must be new; they are filled in one transaction."""
    log.info("Moving the registry in %s to the cluster", workspace.mlruns)
    follow_folder(workspace)
    if (artifacts := workspace.mlruns / "artifacts").exists():
        RunFiles(artifact_uri, workspace.cluster).log_artifacts(artifacts)
    with engine(workspace.mlflow_uri).connect() as source, engine(uri).begin() as target:
        (schema := sqlalchemy.MetaData()).reflect(target)
        for table in reversed(schema.sorted_tables):
            target.execute(table.delete())
        for table in schema.sorted_tables:
            for rows in source.execute(table.select()).mappings().partitions(ROWS_AT_ONCE):
                target.execute(table.insert(), [dict(row) for row in rows])
            if (counted := table.autoincrement_column) is not None:
                counter = sqlalchemy.func.pg_get_serial_sequence(table.name, counted.name)
                following = sqlalchemy.func.coalesce(sqlalchemy.func.max(counted), 0) + 1
                target.execute(sqlalchemy.select(sqlalchemy.func.setval(counter, following, False)))
        _replace_paths(target, workspace.artifact_uri, artifact_uri)


def _replace_paths(database: sqlalchemy.Connection, before: str, here: str) -> None:
    for table, column in _PATH_COLUMNS:
        statement = (
            f"UPDATE {table} SET {column} = :here || substr({column}, :n + 1) WHERE substr({column}, 1, :n) = :old"
        )
        database.execute(sqlalchemy.text(statement), {"here": here, "old": before, "n": len(before)})
