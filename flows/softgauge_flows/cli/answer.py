"""What a command has to say, for a person and for `--json`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softgauge.errors import Refused

if TYPE_CHECKING:
    from softgauge.storage.workspace import WorkspaceStorage


@dataclass(frozen=True)
class Answer:
    data: Any
    text: str
    status: int = 0
    is_error: bool = False


def check_output(workspace: WorkspaceStorage, file: Path) -> None:
    from softgauge.io.writing import check_destination

    check_destination(file)
    if file.resolve().is_relative_to(workspace.data.resolve()):
        raise Refused(f"{file} is inside data/, which only `softgauge ingest` may write.", "Choose another folder.")


def workspace_of(arguments: Namespace) -> WorkspaceStorage:
    from softgauge.storage.workspace import WorkspaceStorage

    return WorkspaceStorage.find(getattr(arguments, "workspace", None))


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


def _cell(value: object) -> str:
    text = "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)  # no terminal escapes
