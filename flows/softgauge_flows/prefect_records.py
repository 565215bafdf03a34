"""Deletes what Prefect keeps beside its runs. Its API leaves a deleted run's artifacts, and cannot delete events."""

from datetime import datetime

from sqlalchemy import DateTime, column, delete, exists, func, or_, select, table

from softgauge.registry.moving import engine
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.prefect_store import sqlite_file

ROWS_AT_ONCE = 2000  # so that the server never waits long for SQLite's lock

_TIME = DateTime(timezone=True)
_RUNS = table("flow_run", column("id"), column("end_time", _TIME))
_ARTIFACTS, _LOGS = (
    table(name, column("id"), column("flow_run_id"), column("created", _TIME)) for name in ("artifact", "log")
)
_LATEST = table("artifact_collection", column("id"), column("latest_id"))  # a copy of each key's newest artifact
_EVENTS, _RESOURCES = (table(name, column("id"), column("occurred", _TIME)) for name in ("events", "event_resources"))


def forget_records(workspace: WorkspaceStorage, before: datetime, dry_run: bool) -> dict[str, int]:
    """Earlier events, and the earlier artifacts and logs of no run that stays. Returns how many, by kind."""
    stays = or_(_RUNS.c.end_time.is_(None), _RUNS.c.end_time > before)
    old = {
        **{
            each: (each.c.created < before) & ~exists().where(_RUNS.c.id == each.c.flow_run_id, stays)
            for each in (_ARTIFACTS, _LOGS)
        },
        _LATEST: ~exists().where(_ARTIFACTS.c.id == _LATEST.c.latest_id),
        **{each: each.c.occurred < before for each in (_RESOURCES, _EVENTS)},
    }
    url = workspace.database.sqlalchemy_url("prefect") if workspace.database else f"sqlite:///{sqlite_file(workspace)}"
    with engine(url).execution_options(isolation_level="AUTOCOMMIT").connect() as database:
        counts = {
            kind: database.execute(select(func.count()).select_from(each).where(old[each])).scalar_one()
            for kind, each in {"artifacts in Prefect": _ARTIFACTS, "events in Prefect": _EVENTS}.items()
        }
        for each, is_old in () if dry_run else old.items():
            some = select(each.c.id).where(is_old).limit(ROWS_AT_ONCE).correlate(None)
            while database.execute(delete(each).where(each.c.id.in_(some))).rowcount:
                pass
    return counts
