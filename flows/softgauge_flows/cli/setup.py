"""Commands that make a workspace and its sensors."""

import shlex
import tomllib
from argparse import Namespace
from typing import Any

from softgauge.errors import Refused
from softgauge.ingestion import drafting
from softgauge.kinds import build_kind
from softgauge.kinds.sensor_files import read_sensor_file
from softgauge.maintenance import orphans, scaffold
from softgauge_flows.cli.answer import Answer, workspace_of
from softgauge_flows.cron import check_schedule


def init(arguments: Namespace) -> Answer:
    workspace = scaffold.init(arguments.folder)
    sensors = workspace.sensors()
    text = (
        f"Made a workspace in {workspace.root}, with the sensors {', '.join(sensors)}.\n"
        f"Next: cd {shlex.quote(str(arguments.folder))}, fit sensors/ to the plant, and ingest an export."
    )
    return Answer({"workspace": str(workspace.root), "sensors": sensors}, text)


def draft(arguments: Namespace) -> Answer:
    values: dict[str, Any] = {}
    for assignment in arguments.source:
        key, _, value = assignment.partition("=")
        if key.startswith("columns."):
            values.setdefault("columns", {})[key.removeprefix("columns.")] = value
        else:
            values[key] = value.split(",") if key in {"good", "missing"} else value
    source = build_kind({"kind": "btp", "source": values}).settings.source
    try:
        text = drafting.draft(arguments.kind, arguments.export, source, arguments.target)
    except Refused as refusal:
        hint = " To `draft`, give it as --source KEY=VALUE, or --source columns.OURS=THEIRS." * (
            "[source" in refusal.remedy
        )
        raise Refused(refusal.headline, refusal.remedy + hint) from None
    return Answer({"toml": text, "settings": tomllib.loads(text)}, text.rstrip())


def add(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    sensor = read_sensor_file(arguments.file)
    check_schedule(workspace, arguments.file)
    target, suite = workspace.sensor_file(sensor.name), workspace.suite_file(sensor.name)
    warnings = orphans.conflicts(workspace, sensor)
    if warnings and not target.exists():
        raise Refused(
            f"The name {sensor.name!r} still has an earlier sensor's data or models. {' '.join(warnings)}",
            f"Choose another name. To take them over all the same, copy the file to {target} and add that.",
        )
    scaffold.add(workspace, arguments.file)
    lines = [
        f"Added the {sensor.settings.kind} sensor {sensor.name}. Its limits are in {suite}.",
        *(f"Warning: {warning}" for warning in warnings),
        f"Next: softgauge ingest {sensor.name} FILE",
    ]
    data = {"sensor": sensor.name, "kind": sensor.settings.kind, "suite": str(suite), "warnings": warnings}
    return Answer(data, "\n".join(lines))
