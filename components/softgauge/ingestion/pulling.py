"""Pulls a sensor's new rows from InfluxDB, or through a plug-in's connector."""

from dataclasses import replace

import pandas as pd

from softgauge.core.sensor import SensorConfig
from softgauge.core.settings import ConnectorSettings, duration
from softgauge.data import partitions, snapshots
from softgauge.ingestion.ingest import Arrival, Ingested, ingest
from softgauge.ingestion.journal import Journal
from softgauge.io.connectors import build_connector
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage


def pull(
    workspace: WorkspaceStorage,
    sensor: SensorConfig,
    dry_run: bool = False,
    since: pd.Timestamp | None = None,
    arrival: Arrival = Arrival(),  # noqa: B008  It is frozen.
) -> Ingested:
    """The answer takes the same way in as any export."""
    connector = build_connector(sensor.settings)
    snapshots.catch_up(workspace)
    since = since or _resume_at(Journal(workspace, sensor.name), sensor, connector.settings, connector.name)
    with scratch(workspace) as folder:
        fetched, done = connector.fetch(since, folder), Ingested(sensor=sensor.name)
        if fetched.file:
            source = sensor.settings.source.model_copy(update=fetched.source)
            done = ingest(
                workspace, sensor, [fetched.file], dry_run, source, replace(arrival, pulled_from=connector.name)
            )
    done.empty_measurements = list(fetched.empty)
    return done


def _resume_at(journal: Journal, sensor: SensorConfig, server: ConnectorSettings, name: str) -> pd.Timestamp | None:
    """Early enough for the values that had not reached the server at the last pull: a label takes its delay."""
    start = sensor.settings.instant(server.start) if server.start else None
    if not journal.stored:
        return start
    # Where the last pull ended, since a file may have brought later rows of other columns.
    pulled = [pd.Timestamp(export.last) for export in journal.exports if export.name == name]
    reached = min(max(pulled) if pulled else partitions.newest_time(journal.stored), pd.Timestamp.now("UTC"))
    since = reached - duration(server.overlap) - pd.Timedelta(seconds=sensor.kind.label_delay_s or 0)
    return max(since, start or since)
