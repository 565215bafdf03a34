"""Where Prefect keeps its records: in the workspace, or in its cluster's database."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from softgauge.errors import Fault
from softgauge.storage.workspace import WorkspaceStorage

_MIGRATED, _CREATING = "prefect/migrated-to", "prefect/creating"


def sqlite_file(workspace: WorkspaceStorage) -> Path:
    return workspace.state("prefect") / "prefect.db"


def store_settings(workspace: WorkspaceStorage) -> dict[str, str]:
    settings = {
        "PREFECT_HOME": str(workspace.state("prefect")),
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",  # several runs may share the file
        "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "60",
    }
    if database := workspace.database:
        settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = database.url.replace("://", "+asyncpg://", 1)
        settings["PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS_SEARCH_PATH"] = f"{database.schema('prefect')},public"
    return settings


def migrated_to(workspace: WorkspaceStorage) -> str | None:
    """The release of Prefect that last set the database up."""
    found = workspace.blobs.get(_MIGRATED) if workspace.cluster or sqlite_file(workspace).exists() else None
    return found.decode() if found else None


def check(workspace: WorkspaceStorage) -> None:
    from packaging.version import Version

    from softgauge.maintenance.doctor import check_sqlite

    afresh = f"Delete {sqlite_file(workspace).parent}, which holds only the record of runs. `up` deploys again."
    if sqlite_file(workspace).exists():
        check_sqlite(sqlite_file(workspace), afresh)
    if (found := migrated_to(workspace)) and Version(found) > Version(version("prefect")):
        raise Fault(
            f"Prefect {found} has migrated the database, and {version('prefect')} is installed.",
            "Install the newer one." + f" Or: {afresh}" * (not workspace.cluster),
        )


@contextmanager
def migrating(workspace: WorkspaceStorage) -> Iterator[bool]:
    """Around a server's start. Yields whether it must migrate the database, which no other server does meanwhile."""
    if migrated_to(workspace) == version("prefect"):
        yield False
        return
    blobs, file = workspace.blobs, sqlite_file(workspace)
    with workspace.lock("prefect"):
        if not workspace.cluster and (not file.exists() or blobs.get(_CREATING) is not None):
            blobs.remove(_MIGRATED)
            blobs.put(_CREATING, b"")
            for half_made in file.parent.glob(f"{file.name}*"):  # Prefect could not finish its tables
                half_made.unlink()
        yield True
        blobs.remove(_CREATING)
        blobs.put(_MIGRATED, version("prefect").encode())
