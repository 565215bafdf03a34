"""What a command has to say, for a person and for `--json`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import softgauge

if TYPE_CHECKING:
    from softgauge.storage.workspace import WorkspaceStorage


@dataclass(frozen=True)
class Answer:
    data: Any
    text: str
    status: int = 0
    is_error: bool = False


def plant_of(arguments: Namespace) -> softgauge.Workspace:
    return softgauge.Workspace(getattr(arguments, "workspace", None))


def sensor_of(arguments: Namespace) -> softgauge.Sensor:
    return plant_of(arguments)[arguments.sensor]


def workspace_of(arguments: Namespace) -> WorkspaceStorage:
    return plant_of(arguments).storage


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


def _cell(value: object) -> str:
    text = "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)  # no terminal escapes
