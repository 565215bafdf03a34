"""What every call of the API shares: its errors, its progress, and how it takes tables and times."""

from __future__ import annotations

import logging
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Protocol

from softgauge.core.failures import explained
from softgauge.errors import Refused
from softgauge.storage.workspace import WorkspaceStorage

if TYPE_CHECKING:
    import pandas as pd

type Table = pd.DataFrame | str | Path
type Time = datetime | str


class _InWorkspace(Protocol):
    storage: WorkspaceStorage


def own_errors[Owner: _InWorkspace, **P, R](
    method: Callable[Concatenate[Owner, P], R],
) -> Callable[Concatenate[Owner, P], R]:
    """A full disk, or a tool's server that is down, becomes a Fault that names the cause."""

    @wraps(method)
    def call(owner: Owner, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return method(owner, *arguments, **keywords)
        except Exception as error:
            known = explained(error, owner.storage.root)
            if known is None or known is error:
                raise
            raise known from error

    return call


@contextmanager
def showing_progress(wanted: bool) -> Iterator[None]:
    """On stderr, for the length of a call. A program that has set up logging gets it there instead."""
    logger = logging.getLogger("softgauge")
    if not wanted or logger.hasHandlers():
        yield
        return
    handler, level = logging.StreamHandler(sys.stderr), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def as_files(tables: Sequence[Table]) -> Iterator[tuple[list[Path], dict[Path, str]]]:
    """A DataFrame takes the same way in as any export. Yields the files, and what to call those that we wrote."""
    import pandas as pd
    import pyarrow.parquet

    from softgauge.io.readers.files import as_arrow

    files, called = [], {}
    with tempfile.TemporaryDirectory() as folder:
        for number, table in enumerate(tables):
            if isinstance(table, pd.DataFrame):
                if len(twice := table.columns[table.columns.duplicated()]):
                    raise Refused(f"The DataFrame has more than one column named {twice[0]}.")
                pyarrow.parquet.write_table(as_arrow(table), file := Path(folder, f"{number}.parquet"))
                called[file] = "the DataFrame"
            elif isinstance(table, str | Path):
                file = Path(table).expanduser()
            else:
                raise Refused(f"Give a DataFrame or a file's path, not this {type(table).__name__}.")
            files.append(file)
        yield files, called


def as_names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else [*names]


def instant(time: Time, zone: str = "UTC") -> pd.Timestamp:
    from softgauge.io.readers.times import read_time

    return read_time(time if isinstance(time, str) else time.isoformat(), zone)


def check_output(storage: WorkspaceStorage, file: Path) -> None:
    from softgauge.io.writing import check_destination

    check_destination(file)
    if file.resolve().is_relative_to(storage.data.resolve()):
        raise Refused(f"{file} is inside data/, which only `softgauge ingest` may write.", "Choose another folder.")
