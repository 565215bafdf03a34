"""What a command has to say, for a person and for `--json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Answer:
    data: Any
    text: str
    status: int = 0
    is_error: bool = False


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Never wrapped or cut, since a cell may hold a path to copy."""
    from rich.cells import cell_len, set_cell_size  # a Chinese character takes two columns

    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    return "\n".join("  ".join(map(set_cell_size, line, widths, strict=True)).rstrip() for line in lines)


def _cell(value: object) -> str:
    text = "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)  # no terminal escapes
