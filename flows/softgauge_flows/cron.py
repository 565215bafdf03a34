"""Checks a sensor's cron line with the parser that will run it."""

import os
from datetime import UTC, datetime
from pathlib import Path

from softgauge.core.settings import Schedule
from softgauge.errors import Refused
from softgauge.kinds.sensor_files import read_sensor_file
from softgauge.storage.workspace import WorkspaceStorage


def check_schedule(workspace: WorkspaceStorage, file: Path) -> None:
    if (line := read_sensor_file(file).settings.schedule.cron) == Schedule().cron:
        return  # which spares Prefect's import
    os.environ.setdefault("PREFECT_HOME", str(workspace.state("prefect")))  # or the import makes ~/.prefect
    from prefect._vendor.croniter.croniter import croniter
    from prefect.client.schemas.schedules import CronSchedule

    wrong, remedy = f"{file}: schedule.cron {line!r}", "Write minute, hour, day, month and weekday, like '0 3 * * *'."
    if len(line.split()) > 5:
        raise Refused(f"{wrong} has more than five fields, and Prefect would read the sixth as seconds.", remedy)
    try:
        CronSchedule(cron=line)
    except ValueError:
        raise Refused(f"{wrong} is not a cron line that Prefect can read.", remedy) from None
    try:
        croniter(line, datetime.now(UTC)).get_next()  # type: ignore[no-untyped-call]
    except ValueError:
        raise Refused(f"{wrong} names a day that never comes.", remedy) from None
