"""Commands that make a workspace and its sensors."""

import shlex
import tomllib
from argparse import Namespace
from typing import Any

import softgauge
from softgauge.errors import Refused
from softgauge_flows.cli.answer import Answer, plant_of
from softgauge_flows.cron import check_schedule


def init(arguments: Namespace) -> Answer:
    workspace = softgauge.init(arguments.folder)
    sensors = [*workspace]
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
    try:
        text = softgauge.draft(arguments.kind, arguments.export, target=arguments.target, source=values)
    except Refused as refusal:
        hint = " To `draft`, give it as --source KEY=VALUE, or --source columns.OURS=THEIRS." * (
            "[source" in refusal.remedy
        )
        raise Refused(refusal.headline, refusal.remedy + hint) from None
    return Answer({"toml": text, "settings": tomllib.loads(text)}, text.rstrip())


def add(arguments: Namespace) -> Answer:
    plant, name = plant_of(arguments), arguments.file.stem
    check_schedule(plant.storage, arguments.file)
    added, kind = plant.add_file(arguments.file), plant[name].config.settings.kind
    lines = [
        f"Added the {kind} sensor {name}. Its limits are in {added.suite}.",
        *(f"Warning: {warning}" for warning in added.warnings),
        f"Next: softgauge ingest {name} FILE",
    ]
    data = {"sensor": name, "kind": kind, "suite": str(added.suite), "warnings": added.warnings}
    return Answer(data, "\n".join(lines))
