"""Where Prefect keeps its records: in the workspace, or in its cluster's database."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from softgauge.errors import Fault
from softgauge.storage.workspace import Workspace

_MIGRATED, _CREATING = "prefect/migrated-to", "prefect/creating"


def sqlite_file(workspace: Workspace) -> Path:
    return workspace.state("prefect") / "prefect.db"


def store_settings(workspace: Workspace) -> dict[str, str]:
    settings = {
        "PREFECT_HOME": str(workspace.state("prefect")),
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",  # several runs may share the file
        "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "60",
    }
    if database := workspace.database:
        settings["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = database.url.replace("://", "+asyncpg://", 1)
        settings["PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS_SEARCH_PATH"] = f"{database.schema('prefect')},public"
    return settings


def migrated_to(workspace: Workspace) -> str | None:
    """The release of Prefect that last set the database up."""
    found = workspace.shelf.get(_MIGRATED) if workspace.cluster or sqlite_file(workspace).exists() else None
    return found.decode() if found else None


def check(workspace: Workspace) -> None:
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
def migrating(workspace: Workspace) -> Iterator[bool]:
    """Around a server's start. Yields whether it must migrate the database, which no other server does meanwhile."""
    if migrated_to(workspace) == version("prefect"):
        yield False
        return
    shelf, file = workspace.shelf, sqlite_file(workspace)
    with workspace.lock("prefect"):
        if not workspace.cluster and (not file.exists() or shelf.get(_CREATING) is not None):
            shelf.remove(_MIGRATED)
            shelf.put(_CREATING, b"")
            for half_made in file.parent.glob(f"{file.name}*"):  # Prefect could not finish its tables
                half_made.unlink()
        yield True
        shelf.remove(_CREATING)
        shelf.put(_MIGRATED, version("prefect").encode())
