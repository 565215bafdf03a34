"""Turns an export, or a frame, into a kind's table: the one way in for `ingest` and for `predict`."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from softgauge.data.times import read_times
from softgauge.errors import Refused, name_some
from softgauge.sensor import Layout
from softgauge.settings import Source

SIMULATED = "simulated"  # the column by which `softgauge simulate` marks its files
MOST_COLUMNS = 20_000
# Beyond this share, words in a column of numbers are a format that we misread, not a sensor's bad spell.
MOST_UNREADABLE = 0.5


@dataclass(frozen=True)
class Reading:
    table: pd.DataFrame  # sorted by time and keys, each row named once
    set_aside: pd.DataFrame  # row (1 is the first below the header) and reason
    simulated: bool
    unreadable_cells: dict[str, int] = field(default_factory=dict)
    ignored_columns: list[str] = field(default_factory=list)


def read_export(file: Path, layout: Layout, source: Source, needed: Sequence[str] = ()) -> Reading:
    try:
        return conform(_parse(file, layout, source), layout, source, needed)
    except Refused as refusal:
        raise Refused(f"{file}: {refusal.headline}", refusal.remedy) from None


def conform(frame: pd.DataFrame, layout: Layout, source: Source, needed: Sequence[str] = ()) -> Reading:
    """Name, type and order the columns. `needed` are inputs that a model wants beyond the layout's."""
    if any(frame.index.names):
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    frame = _named(frame, source, [*layout.required, *needed]).reset_index(drop=True)
    known = dict.fromkeys([*layout.required, *needed, *layout.labels])
    extra = [name for name in frame.columns if name not in known and name != SIMULATED]
    time, problem = read_times(frame["time"], source.timezone)

    columns: dict[str, pd.Series] = {"time": time}
    unreadable: dict[str, int] = {}
    narrow = set(layout.inputs)
    for name in [*list(known)[1:], *(extra if layout.open_ended else ())]:
        if name not in frame:
            continue
        if name in layout.text:
            columns[name] = _text(frame[name])
            continue
        numbers, words = _numbers(frame[name], layout.input_dtype if name in narrow else "float64")
        if len(words) > MOST_UNREADABLE * (len(words) + numbers.count()):
            if name not in known and not words.astype("str").str.fullmatch(r"[-+]?[\d.]+,\d+").any():
                continue
            raise Refused(
                f"column {name!r} holds text such as {words.iloc[0]!r} (row {words.index[0] + 1}), not numbers.",
                "Export plain numbers with a decimal point.",
            )
        columns[name] = numbers
        if len(words):
            unreadable[name] = len(words)
    table = pd.DataFrame(columns)

    for key in layout.keys:
        unnamed = table[key].isna() if key in layout.text else ~((table[key] % 1 == 0) & (table[key].abs() < 2**31))
        problem = problem.mask(unnamed & (problem == ""), f"{key} is blank or not valid")
    problem = _mark_repeats(table, layout, problem)
    kept = table[problem == ""].astype({key: "int64" for key in layout.keys if key not in layout.text})
    return Reading(
        table=kept.sort_values(layout.row_name, ignore_index=True),
        set_aside=pd.DataFrame({"row": table.index + 1, "reason": problem})[problem != ""],
        simulated=SIMULATED in frame and bool((pd.to_numeric(frame[SIMULATED], errors="coerce") == 1).any()),
        unreadable_cells=unreadable,
        ignored_columns=[name for name in extra if name not in table],
    )


def _parse(file: Path, layout: Layout, source: Source) -> pd.DataFrame:
    if file.suffix.lower() not in {".csv", ".parquet"}:
        raise Refused("only .csv and .parquet files can be read.")
    try:
        if file.suffix.lower() == ".parquet":
            return pd.read_parquet(file)
        with file.open(encoding=source.encoding, newline="") as text:
            header = [name.removeprefix("\ufeff") for name in next(csv.reader(text), [])]
        _check_header(header)
        # Read as text, so that 0622220 keeps its zero and a time keeps its offset.
        as_text = {_fold(source.columns.get(name, name)) for name in ("time", *layout.text)}
        table = pyarrow.csv.read_csv(
            file,
            read_options=pyarrow.csv.ReadOptions(encoding=source.encoding, block_size=16 << 20),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types={name: pa.string() for name in header if _fold(name) in as_text}, strings_can_be_null=True
            ),
        )
        frame: pd.DataFrame = table.to_pandas()
        return frame
    except UnicodeError:
        raise Refused(
            f"it is not {source.encoding} text.", "Set `encoding` under [source] in the sensor file, such as 'cp1252'."
        ) from None
    except OSError as error:
        raise Refused(f"cannot be read: {error.strerror or error}.") from None
    except (pa.ArrowException, csv.Error) as error:
        raise Refused(
            f"cannot be parsed: {str(error)[:200]}.",
            "A CSV file needs one header row, commas, and as many cells in each row. Was the export cut short?",
        ) from None


def _check_header(header: Sequence[str]) -> None:
    if not header:
        raise Refused("its first line is empty, where the header should be.")
    if len(header) > MOST_COLUMNS:
        raise Refused(f"it has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}.")


def _fold(name: str) -> str:
    return name.strip().casefold()


def _named(frame: pd.DataFrame, source: Source, required: Sequence[str]) -> pd.DataFrame:
    ours = {_fold(name): name for name in required} | {_fold(theirs): name for name, theirs in source.columns.items()}
    frame = frame.rename(columns=lambda theirs: ours.get(_fold(str(theirs)), str(theirs).strip()))
    frame = frame.loc[:, frame.columns != ""]  # a written-out index, or a trailing comma
    if frame.columns.has_duplicates:
        raise Refused(f"more than one column is named {name_some(frame.columns[frame.columns.duplicated()])}.")
    if missing := [source.columns.get(name, name) for name in dict.fromkeys(required) if name not in frame]:
        raise Refused(
            f"it lacks the column{'s' * (len(missing) > 1)} {name_some(missing)}; it has {name_some(frame.columns)}.",
            "Separate columns with commas, and map the plant's names under [source.columns] in the sensor file.",
        )
    return frame


def _text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")  # whole numbers that a blank turned into floats
    text = column.astype("str").str.strip()
    return text.mask(text == "")


def _numbers(column: pd.Series, dtype: str) -> tuple[pd.Series, pd.Series]:
    """Return the column as finite numbers or NaN, and the cells that held something else."""
    words = column.iloc[:0]
    if column.dtype.kind not in "fiub":
        text = _text(column)
        column = pd.to_numeric(text, errors="coerce")
        words = text[column.isna() & text.notna()]
    elif column.dtype == np.float32 and dtype == "float64":
        column = column.astype("str")  # by its shortest spelling: widened directly, 0.85 would break a limit of 0.85
    with np.errstate(over="ignore"):
        values = column.astype(np.dtype(dtype)).to_numpy()
    return pd.Series(np.where(np.isfinite(values), values, np.nan), index=column.index), words


def _mark_repeats(table: pd.DataFrame, layout: Layout, problem: pd.Series) -> pd.Series:
    named = table.loc[problem == "", layout.row_name]
    repeated = table.loc[named.index[named.duplicated(keep=False)]]
    copies = repeated.duplicated()
    distinct = repeated[~copies]
    problem = problem.copy()
    problem.loc[repeated.index[copies]] = "repeats an earlier row"
    # Neither can be trusted: this is what the autumn hour looks like when the time zone is not set.
    conflicting = distinct.index[distinct.duplicated(layout.row_name, keep=False)]
    problem.loc[conflicting] = f"another row has the same {' and '.join(layout.row_name)} but other values"
    return problem
