"""Checks a sensor's cron line with the parser that will run it."""

import os
from datetime import UTC, datetime
from pathlib import Path

from softgauge.core.settings import Schedule
from softgauge.errors import Refused
from softgauge.kinds.sensor_files import read_sensor_file
from softgauge.maintenance.scaffold import CRON_REMEDY, check_cron_fields
from softgauge.storage.workspace import WorkspaceStorage


def check_schedule(workspace: WorkspaceStorage, file: Path) -> None:
    if (line := read_sensor_file(file).settings.schedule.cron) == Schedule().cron:
        return  # which spares Prefect's import
    os.environ.setdefault("PREFECT_HOME", str(workspace.state("prefect")))  # or the import makes ~/.prefect
    from prefect._vendor.croniter.croniter import croniter
    from prefect.client.schemas.schedules import CronSchedule

    check_cron_fields(file, line)
    wrong, remedy = f"{file}: schedule.cron {line!r}", CRON_REMEDY
    try:
        CronSchedule(cron=line)
    except ValueError:
        raise Refused(f"{wrong} is not a cron line that Prefect can read.", remedy) from None
    try:
        croniter(line, datetime.now(UTC)).get_next()  # type: ignore[no-untyped-call]
    except ValueError:
        raise Refused(f"{wrong} names a day that never comes.", remedy) from None
