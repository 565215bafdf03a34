"""Writes a table for people and their tools."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from softgauge.errors import Refused
from softgauge.workspace import written_whole

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")


def check_destination(file: Path) -> None:
    if file.suffix.lower() not in {".csv", ".parquet"}:
        raise Refused(f"{file}: the output must end in .csv or .parquet.")
    if file.is_dir():
        raise Refused(f"{file} is a folder.")


def write_table(table: pd.DataFrame, file: Path) -> None:
    check_destination(file)
    with written_whole(file) as draft:
        if file.suffix.lower() == ".parquet":
            table.to_parquet(draft, index=False)
        else:
            pyarrow.csv.write_csv(pa.Table.from_pandas(_for_spreadsheets(table), preserve_index=False), draft)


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
