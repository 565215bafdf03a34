"""Commands that make a workspace and its sensors."""

import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any

import softgauge
from softgauge.errors import Refused
from softgauge_flows.cli.answer import Answer
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.options import described, option, repeated


def init(folder: Annotated[Path, described("A new or empty folder.")], /, *, context: Context) -> Answer:
    """Make a workspace, with the starter sensors stockline, btp and loading."""
    workspace = softgauge.init(folder)
    sensors = [*workspace]
    text = (
        f"Made a workspace in {workspace.root}, with the sensors {', '.join(sensors)}.\n"
        f"Next: cd {shlex.quote(str(folder))}, fit sensors/ to the plant, and ingest an export."
    )
    return Answer({"workspace": str(workspace.root), "sensors": sensors}, text)


def draft(
    kind: Annotated[str, described("One of estimate, forecast, stockline, btp and loading, or a plug-in's kind.")],
    export: Annotated[Path, described("A file of the plant's data.")],
    lab: Annotated[Path | None, described("The lab's values, if they are in a file of their own.")] = None,
    /,
    *,
    target: Annotated[str | None, option("COLUMN", "The column to estimate or forecast.")] = None,
    source: Annotated[
        tuple[str, ...],
        repeated("KEY=VALUE", "A key of the sensor file's [source] table, which says how to read the export."),
    ] = (),
    context: Context,
) -> Answer:
    """Print a first sensor file, worked out from an export."""
    values: dict[str, Any] = {}
    for assignment in source:
        key, _, value = assignment.partition("=")
        if key.startswith("columns."):
            values.setdefault("columns", {})[key.removeprefix("columns.")] = value
        else:
            values[key] = value.split(",") if key in {"good", "missing"} else value
    try:
        text = softgauge.draft(kind, export, *filter(None, [lab]), target=target, source=values)
    except Refused as refusal:
        hint = " To `draft`, give it as --source KEY=VALUE, or --source columns.OURS=THEIRS." * (
            "[source" in refusal.remedy
        )
        raise Refused(refusal.headline, refusal.remedy + hint) from None
    return Answer({"toml": text, "settings": tomllib.loads(text)}, text.rstrip())


def add(file: Annotated[Path, described("The sensor file, NAME.toml.")], /, *, context: Context) -> Answer:
    """Check a sensor file and add it to the workspace, with starter data checks and a retraining schedule."""
    from softgauge_flows.cron import check_schedule

    plant, name = context.plant, file.stem
    check_schedule(plant.storage, file)
    added, kind = plant.add_file(file), plant[name].config.settings.kind
    lines = [
        f"Added the {kind} sensor {name}. Its limits are in {added.suite}.",
        *(f"Warning: {warning}" for warning in added.warnings),
        f"Next: softgauge ingest {name} FILE",
    ]
    data = {"sensor": name, "kind": kind, "suite": str(added.suite), "warnings": added.warnings}
    return Answer(data, "\n".join(lines))
