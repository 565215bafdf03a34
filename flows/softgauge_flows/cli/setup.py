"""Commands that make a workspace and its sensors."""

import shlex
from argparse import Namespace

from softgauge import scaffold
from softgauge_flows.cli.answer import Answer, workspace_of


def init(arguments: Namespace) -> Answer:
    workspace = scaffold.init(arguments.folder)
    sensors = workspace.sensors()
    text = (
        f"Made a workspace in {workspace.root}, with the sensors {', '.join(sensors)}.\n"
        f"Next: cd {shlex.quote(str(arguments.folder))}, fit sensors/ to the plant, and ingest an export."
    )
    return Answer({"workspace": str(workspace.root), "sensors": sensors}, text)


def add(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    sensor = scaffold.add(workspace, arguments.file)
    suite = workspace.suite_file(sensor.name)
    text = (
        f"Added the {sensor.settings.kind} sensor {sensor.name}. Its limits are in {suite}.\n"
        f"Next: softgauge ingest {sensor.name} FILE"
    )
    return Answer({"sensor": sensor.name, "kind": sensor.settings.kind, "suite": str(suite)}, text)
