"""The first task of a retraining and of a health check."""

import logging

from softgauge.data import snapshots
from softgauge.ingestion import inbox, influxdb
from softgauge.ingestion.ingest import Arrival
from softgauge.ingestion.sent_labels import store_sent_labels
from softgauge.kinds.sensor_files import read_sensor
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.notices import notify

log = logging.getLogger("softgauge")


def collect(workspace: str, sensor: str) -> None:
    root = WorkspaceStorage.find(workspace)
    described = read_sensor(root, sensor)
    snapshots.catch_up(root)
    store_sent_labels(root, described)
    for refusal in inbox.collect(root, described):
        notify("data-refused", sensor, refusal)
    if described.settings.influxdb:
        pulled = influxdb.pull(root, described, arrival=Arrival(unattended=True))
        log.info("%s: InfluxDB gave %d new rows", sensor, pulled.rows_new)
        for remark in pulled.remarks():
            log.warning("%s: InfluxDB: %s", sensor, remark)
