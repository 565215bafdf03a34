"""Commands that make a workspace and its sensors."""

import shlex
import tomllib
from argparse import Namespace
from typing import Any

from softgauge import drafting, scaffold
from softgauge.errors import Refused
from softgauge.kinds import build_kind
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
    check_schedule(workspace, arguments.file)
    sensor = scaffold.add(workspace, arguments.file)
    suite = workspace.suite_file(sensor.name)
    text = (
        f"Added the {sensor.settings.kind} sensor {sensor.name}. Its limits are in {suite}.\n"
        f"Next: softgauge ingest {sensor.name} FILE"
    )
    return Answer({"sensor": sensor.name, "kind": sensor.settings.kind, "suite": str(suite)}, text)
