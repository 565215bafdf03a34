"""Keeps the demo's simulated models apart from a real plant's."""

from softgauge.data import partitions
from softgauge.errors import Refused
from softgauge.registry.approval import Decider, approve
from softgauge.registry.ledger import open_ledger
from softgauge.storage.workspace import WorkspaceStorage

_OWN_WORKSPACE = "Make it a workspace of its own with `softgauge init DIR`."


def claim(workspace: WorkspaceStorage, sensors: list[str]) -> None:
    for sensor in sensors:
        workspace.require(sensor)
    if workspace.cluster:
        raise Refused("The demo would put simulated models in a cluster's registry.", _OWN_WORKSPACE)
    with workspace.lock("data"):
        stored = {folder.name: partitions.partitions(workspace, folder.name) for folder in workspace.data.glob("*")}
        if real := sorted(name for name, own in stored.items() if own and not partitions.is_simulated(own)):
            raise Refused(
                f"This workspace holds plant data ({', '.join(real)}), and the demo would mix in simulated models.",
                _OWN_WORKSPACE,
            )
        workspace.demo_marker.touch()


def approve_first(workspace: WorkspaceStorage, sensor: str, version: int) -> None:
    with open_ledger(workspace, sensor) as ledger:
        approve(ledger, version, Decider("softgauge demo", "automatic"), "The demo's first round.")
