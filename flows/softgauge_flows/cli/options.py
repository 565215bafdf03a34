"""The options that commands share, and how a typed word becomes a value.

Cyclopts' own conversion would round `approve nox 1.6` to version 2, and read `--target none` as no target.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

type Reader = Callable[[str], Any]


def option(placeholder: str, help: str, read: Reader = str, **more: Any) -> Parameter:
    """Takes one value. `--flag` alone is True, where the type allows it."""

    def convert(_: Any, tokens: Sequence[Token]) -> Any:
        return True if tokens[-1].implicit_value is True else read(tokens[-1].value)

    return Parameter(metavar=placeholder, help=help, converter=convert, **more)


def repeated(placeholder: str, help: str) -> Parameter:
    def convert(_: Any, tokens: Sequence[Token]) -> tuple[str, ...]:
        return tuple(token.value for token in tokens)

    return Parameter(metavar=placeholder, help=f"{help} You can repeat it.", converter=convert)


def described(help: str, **more: Any) -> Parameter:
    return Parameter(help=help, **more)


def number(kind: type[int] | type[float], low: float = -math.inf, high: float = math.inf) -> Reader:
    wanted = "a whole number" if kind is int else "a number"
    wanted += f" from {low} to {high:,}" if high < math.inf else f" of {low} or more" if low > -math.inf else ""

    def read(text: str) -> float:
        try:
            if low <= (value := kind(text)) <= high and abs(value) != math.inf:
                return value
        except ValueError:
            pass
        raise ValueError(f"{text!r} is not {wanted}.")

    return read


read_seed = number(int, 0, 2**31 - 1)

SensorName = Annotated[str, described("The sensor's name.")]
SensorNames = Annotated[str, described("The sensors' names. The default is all of them.")]
Version = Annotated[int, option("VERSION", "The model version's number.", number(int))]
Output = Annotated[Path, option("FILE", "The .csv or .parquet file to write.", Path, alias="-o")]
Reason = Annotated[str, option("TEXT", "Why. It is recorded in the history.")]
By = Annotated[str | None, option("NAME", "Who decided, if not the system user. It is recorded as self-declared.")]
