"""Moves the labels that were sent to `/step` into the sensor's table, once their rows have been ingested."""

from softgauge.core.sensor import SensorConfig
from softgauge.core.settings import Source
from softgauge.data import partitions
from softgauge.inference.step_log import StepLog
from softgauge.ingestion.changes import TableDiff
from softgauge.ingestion.ingest import Arrival, ingest
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage


def store_sent_labels(workspace: WorkspaceStorage, sensor: SensorConfig) -> None:
    """To be called before anything else changes the table, so that the later word on a label wins."""
    schema = sensor.kind.schema
    if not (schema.labels and workspace.served(sensor.name).is_dir()):
        return
    with workspace.lock("data"):
        if not (stored := partitions.partitions(workspace, sensor.name)):
            return
        until = partitions.newest_time(stored)
        with StepLog(workspace, sensor.name).handing_over_labels(schema, until) as (waiting, sent):
            if len(waiting):
                waiting = waiting[TableDiff.with_stored(waiting, stored, schema).old[schema.labels[0]].isna()]
            table = partitions.merge([waiting, sent], schema)[[*schema.row_name, schema.labels[0]]]
            if table.empty:
                return
            with scratch(workspace) as folder:
                marked = table.assign(simulated=1) if partitions.is_simulated(stored) else table
                marked.to_parquet(file := folder / "labels.parquet", index=False)
                ingest(workspace, sensor, [file], source=Source(), arrival=Arrival(force=True, pulled_from="/step"))
