"""The parts of `gc` and `doctor` that concern Prefect and Dask."""

import os
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial

from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows import prefect_store
from softgauge_flows.embedded import prefect_api


def forget_prefect_runs(workspace: WorkspaceStorage, before: datetime, dry_run: bool) -> dict[str, int]:
    """Returns how many records went, by kind."""
    # A server in PREFECT_API_URL may hold other plants' runs, and is its owner's to clean.
    if not prefect_store.migrated_to(workspace) or os.environ.get("PREFECT_API_URL"):
        return {}
    with prefect_api(workspace):
        from softgauge_flows.prefect_records import forget_records
        from softgauge_flows.runtime import forget_runs

        return {"runs in Prefect": forget_runs(before, dry_run), **forget_records(workspace, before, dry_run)}


def prefect_checks(workspace: WorkspaceStorage) -> Iterator[tuple[str, Callable[[], None]]]:
    from softgauge_flows.cron import check_schedule

    for sensor in workspace.sensors():
        yield f"{sensor}: settings", partial(check_schedule, workspace, workspace.sensor_file(sensor))
    yield "Prefect database", partial(prefect_store.check, workspace)
    if workspace.cluster and workspace.cluster.scheduler:
        from softgauge_flows.fan_out import check_workers

        yield "Dask", partial(check_workers, workspace.cluster.scheduler)
