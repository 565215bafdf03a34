"""Writes the reference pages of the command line and the Python API from the code."""

import inspect
import re
from pathlib import Path

import softgauge
from softgauge.api import results
from softgauge.inference.predictor import Predictor
from softgauge_flows.cli.app import COMMANDS, EXIT_STATUS, build_app, shown_default

FOLDER = Path(__file__).parents[1] / "docs/reference"
GENERATED = "<!-- Written from the code by scripts/write_reference.py. Change the code, and run that. -->"


def command_line() -> str:
    app = build_app()
    parts = ["# Command line", GENERATED, f"`softgauge COMMAND --help` prints the same text. {EXIT_STATUS}"]
    parts += ["Every command takes these two options, before or after its name:", _options(_arguments(app.meta))]
    for title, commands in COMMANDS.items():
        parts.append(f"## {title}")
        for command in commands:
            arguments = _arguments(app[command.__name__])
            shown = [_spelled(each) for each in arguments if each.required or each.field_info.is_positional]
            parts += [
                f"### {command.__name__}",
                f"`{' '.join(['softgauge', command.__name__, *shown])}`: {command.__doc__}",
            ]
            parts.append(_options([each for each in arguments if each.field_info.name != "sensor"]))
    return "\n\n".join(filter(None, parts)) + "\n"


def _arguments(command):
    return command.assemble_argument_collection(default_parameter=build_app().default_parameter).filter_by(show=True)


def _spelled(argument) -> str:
    if argument.field_info.is_positional:
        return argument.name if argument.required else f"[{argument.name}...]"
    return f"{'/'.join(sorted(argument.names, key=len))} {argument.parameter.metavar or ''}".strip()


def _options(arguments) -> str:
    lines = []
    for each in arguments:
        default = shown_default(each.field_info.default)
        lines.append(f"- `{_spelled(each)}`: {each.parameter.help}" + f" The default is `{default}`." * bool(default))
    return "\n".join(lines)


def python() -> str:
    parts = ["# Python API", GENERATED, _text(softgauge), "## Functions"]
    parts += [_call("softgauge", each) for each in (softgauge.init, softgauge.draft, softgauge.load)]
    for owner, name in ((softgauge.Workspace, "plant"), (softgauge.Sensor, "sensor")):
        members = {key: each for base in reversed(owner.__mro__) for key, each in vars(base).items() if key[0] != "_"}
        parts += [f"## {owner.__name__}", _text(owner), *(_call(name, each) for each in members.values())]
    parts += ["## Predictor", _text(Predictor)]
    parts += [_call("predictor", each) for each in (Predictor.predict, Predictor.step, Predictor.reset)]
    parts += ["## Results", "\n".join(map(_result, _result_types()))]
    return "\n\n".join(parts) + "\n"


def _call(owner: str, member) -> str:
    function = member.fget if isinstance(member, property) else inspect.unwrap(member)
    found = inspect.signature(function, annotation_format=inspect.Format.STRING)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values() if each.name != "self"]
    parameters = "" if isinstance(member, property) else str(inspect.Signature(bare))
    parameters = re.sub(r"<[^>]*>+", "…", parameters)  # a function as a default
    returned = f" → `{found.return_annotation}`" * (found.return_annotation != "None")
    return f"**`{owner}.{function.__name__}{parameters}`**{returned}\\\n{_text(function)}"


def _result_types() -> list[type]:
    from softgauge.inference.learning_status import LearningStatus
    from softgauge.ingestion.ingest import Ingested
    from softgauge.ingestion.undoing import Undone, Withdrawn
    from softgauge.monitoring.findings import Health
    from softgauge.pipeline.result import Result
    from softgauge.registry.records import Event

    own = [each for each in vars(results).values() if getattr(each, "__module__", None) == results.__name__]
    return [Ingested, Undone, Withdrawn, Result, Event, Health, LearningStatus, *own]


def _result(kind: type) -> str:
    names = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", ())
    fields = f" Fields: {', '.join(f'`{name}`' for name in names)}." * bool(names)
    return f"- **`{kind.__name__}`**." + f" {kind.__doc__}" * (kind.__module__ == results.__name__) + fields


def _text(thing) -> str:
    paragraphs = inspect.cleandoc(thing.__doc__).split("\n\n")
    return "\n\n".join(f"```pycon\n{each}\n```" if each.startswith(">>>") else each for each in paragraphs)


PAGES = {"command-line.md": command_line, "python.md": python}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (FOLDER / name).write_text(page(), encoding="utf-8")
