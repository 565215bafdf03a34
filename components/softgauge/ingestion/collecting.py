"""Brings in all that has come unattended: labels sent to `/step`, the inbox's files, and the historian's rows."""

import logging
from collections.abc import Callable

from softgauge.core.sensor import SensorConfig
from softgauge.data import snapshots
from softgauge.ingestion import inbox, pulling
from softgauge.ingestion.ingest import Arrival
from softgauge.ingestion.sent_labels import store_sent_labels
from softgauge.storage.workspace import WorkspaceStorage

log = logging.getLogger(__name__)


def collect(workspace: WorkspaceStorage, sensor: SensorConfig, on_refusal: Callable[[str], None]) -> None:
    snapshots.catch_up(workspace)
    store_sent_labels(workspace, sensor)
    for refusal in inbox.collect(workspace, sensor):
        on_refusal(refusal)  # now: a pull that fails must not hide it
    if sensor.settings.has_connector:
        pulled = pulling.pull(workspace, sensor, arrival=Arrival(unattended=True))
        log.info("%s: the historian gave %d new rows", sensor.name, pulled.rows_new)
        for remark in pulled.remarks():
            log.warning("%s: the historian: %s", sensor.name, remark)
