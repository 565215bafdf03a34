"""Checks MLflow's databases before MLflow opens them: it would migrate them in place, with no message or backup."""

import os
import re
from functools import cache
from pathlib import Path

import sqlalchemy

from softgauge.errors import Fault
from softgauge.registry import moving
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

_LOGINS = "basic_auth.db"  # MLflow's own name for it


def check_registry(uri: str, is_ours: bool = True) -> None:
    from mlflow.store.db.db_types import DATABASE_ENGINES
    from mlflow.store.db.utils import _get_schema_version, _has_mlflow_tables

    if re.split("[+:]", uri)[0] not in DATABASE_ENGINES:
        return
    try:
        engine = moving.engine(uri)
        if not is_ours and (_is_unmade(engine) or not _has_mlflow_tables(engine)):
            return  # a new database, in which MLflow has nothing to migrate
        found = _get_schema_version(engine)
    except sqlalchemy.exc.DatabaseError as error:
        remedy = (
            "Restore it from a backup." if is_ours else "Check that MLFLOW_TRACKING_URI names it, and that it runs."
        )
        raise Fault(f"MLflow's database cannot be read: {error.orig}.", remedy) from error
    _compare("MLflow's database", found, _registry_revision(), f"mlflow db upgrade '{uri}'")


def has_logins(workspace: WorkspaceStorage) -> bool:
    """Without importing MLflow's server, which takes seconds."""
    return (workspace.mlruns / _LOGINS).exists() or bool(os.environ.get("MLFLOW_AUTH_CONFIG_PATH"))


def check_logins(workspace: WorkspaceStorage) -> None:
    """The database of the users and permissions of `up`'s MLflow server."""
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory
    from mlflow.server.auth.db.utils import _get_alembic_config

    engine = _logins_engine(workspace)
    if _is_unmade(engine):
        return
    uri = engine.url.render_as_string(hide_password=False)
    try:
        with engine.connect() as database:
            versions = MigrationContext.configure(database, opts={"version_table": "alembic_version_auth"})
            found = versions.get_current_revision()
            if found is None and not sqlalchemy.inspect(database).has_table("users"):
                return
    except sqlalchemy.exc.DatabaseError as error:
        raise Fault(
            f"MLflow's login database, {engine.url}, cannot be read: {error.orig}.", "Restore it from a backup."
        ) from error
    needed = ScriptDirectory.from_config(_get_alembic_config(uri)).get_current_head()
    _compare("MLflow's login database", found, needed, f"python -m mlflow.server.auth db upgrade --url '{uri}'")


def create_logins(workspace: WorkspaceStorage) -> None:
    """Whole, or a first start that was killed would leave what looks like an older schema."""
    from mlflow.server.auth.db.utils import migrate

    if _is_unmade(engine := _logins_engine(workspace)):
        with written_whole(Path(engine.url.database or "")) as draft:
            migrate(moving.engine(f"sqlite:///{draft}"), "head")


def _logins_engine(workspace: WorkspaceStorage) -> sqlalchemy.Engine:
    from mlflow.server.auth.config import read_auth_config

    url = sqlalchemy.make_url(read_auth_config().database_uri)
    if url.get_backend_name() == "sqlite":  # the server runs in mlruns/
        url = url.set(database=str(workspace.mlruns / (url.database or "")))
    return moving.engine(url.render_as_string(hide_password=False))


def _is_unmade(engine: sqlalchemy.Engine) -> bool:
    return engine.name == "sqlite" and not Path(engine.url.database or "").exists()


@cache
def _registry_revision() -> str:
    from mlflow.store.db.utils import _get_latest_schema_revision

    return str(_get_latest_schema_revision())


def _compare(database: str, found: str | None, needed: str | None, upgrade: str) -> None:
    if found != needed:
        raise Fault(
            f"{database} has schema {found}, and the installed MLflow needs {needed}.",
            f"If that is newer, back the database up and run `{upgrade}`. If older, upgrade MLflow.",
        )
