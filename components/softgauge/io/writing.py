"""Writes a table for people and their tools."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from softgauge.errors import Refused
from softgauge.storage.files import written_whole

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


def check_destination(file: Path) -> None:
    if file.suffix.lower() not in {".csv", ".parquet"}:
        raise Refused(f"{file}: the output must end in .csv or .parquet.")
    if file.is_dir():
        raise Refused(f"{file} is a folder.")


def write_table(table: pd.DataFrame, file: Path) -> None:
    write_pieces([table], file)


def write_pieces(pieces: Iterable[pd.DataFrame], file: Path) -> None:
    """The file appears once all are written. They must have the same columns."""
    check_destination(file)
    is_parquet, writer = file.suffix.lower() == ".parquet", None
    with written_whole(file) as draft, ExitStack() as open_file:
        for piece in pieces:
            table = pa.Table.from_pandas(piece if is_parquet else _for_spreadsheets(piece), preserve_index=False)
            if writer is None:
                opened = (pyarrow.parquet.ParquetWriter if is_parquet else pyarrow.csv.CSVWriter)(draft, table.schema)
                writer = open_file.enter_context(opened)
            writer.write_table(table)


def _for_spreadsheets(table: pd.DataFrame) -> pd.DataFrame:
    """ISO times, and an apostrophe before text that a spreadsheet would run as a formula."""
    changed = {}
    for name in table.select_dtypes(exclude=["number", "bool"]).columns:
        column = table[name]
        if column.dtype.kind == "M":
            times = column.dt.tz_convert(None).to_numpy()
            whole = bool((times == times.astype("datetime64[s]")).all())
            changed[name] = pd.Series(np.datetime_as_string(times, "s" if whole else "us", "UTC"), index=table.index)
        else:
            text = column.astype("str")
            changed[name] = text.mask(text.str.startswith(_FORMULA_START), "'" + text)
    return table.assign(**changed).rename(columns=lambda name: "'" * name.startswith(_FORMULA_START) + name)
