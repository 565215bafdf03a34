"""The first task of a retraining and of a health check."""

from softgauge.catalog import read_sensor
from softgauge.data import inbox
from softgauge.workspace import Workspace
from softgauge_flows.notices import notify


def collect(workspace: str, sensor: str) -> None:
    root = Workspace.find(workspace)
    for refusal in inbox.collect(root, read_sensor(root, sensor)):
        notify("data-refused", sensor, refusal)
