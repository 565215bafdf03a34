"""Opens CSV, TSV, xlsx and Parquet files, finds the header, and hands on the rows below it in bounded pieces."""

import csv
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from charset_normalizer import from_bytes

from softgauge.core.arrays import Ints
from softgauge.core.settings import Source
from softgauge.errors import Refused, suggest
from softgauge.io.readers import names

Record = tuple[int, list[str]]  # its line, and its cells

HEAD_ROWS = 60  # the header is among them
MOST_COLUMNS = 20_000
PIECE_BYTES = 16 << 20
PIECE_CELLS = 2_000_000
LOOKS_LIKE_DATE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\d\d?:\d\d")
_LOOKS_LIKE_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]


@dataclass(frozen=True)
class Grid:
    """Some rows, by column. A text file's are all text."""

    columns: list[Any]  # Arrow arrays
    line: Ints
    broken: list[tuple[int, str]] = field(default_factory=list)  # lines that could not be split, and why

    @classmethod
    def of(cls, records: list[Record], width: int) -> Grid:
        columns = list(zip_longest(*(cells[:width] for _, cells in records), fillvalue=""))
        columns += [("",) * len(records)] * (width - len(columns))
        arrays = [pa.array([cell or None for cell in column], pa.string()) for column in columns]
        return cls(arrays, np.array([line for line, _ in records], dtype=np.int64))


class Sheet(ABC):
    header: list[str]
    above: list[str]  # the row over the header, where some exports put their tags
    encoding: str | None = None

    @abstractmethod
    def grids(self) -> Iterator[Grid]: ...


class TypedSheet(Sheet):
    """Parquet, or a frame in memory."""

    def __init__(self, header: list[str], batches: Iterable[Any]) -> None:
        self.header, self.above, self._batches = header, [], batches

    def grids(self) -> Iterator[Grid]:
        line = 1
        for batch in self._batches:
            yield Grid(list(batch.columns), np.arange(line, line + batch.num_rows))
            line += batch.num_rows


class TextSheet(Sheet):
    def __init__(self, records: Callable[[], Iterator[Record]], knows: Callable[[str], bool]) -> None:
        self.records = records
        head = list(islice(records(), HEAD_ROWS))
        self.score, place = max(
            ((_header_score(cells, knows), -n) for n, (_, cells) in enumerate(head)), default=((), 0)
        )
        self.header_line, self.header = head[-place] if head else (0, [])
        self.above = head[-place - 1][1] if place else []
        self.first_rows = [cells for _, cells in head[1 - place :] if any(cells)]

    def grids(self) -> Iterator[Grid]:
        below = (record for record in self.records() if record[0] > self.header_line)
        while piece := list(islice(below, PIECE_CELLS // len(self.header))):
            yield Grid.of(piece, len(self.header))


class CsvSheet(TextSheet):
    def __init__(self, file: Path, encoding: str, delimiter: str, knows: Callable[[str], bool]) -> None:
        self._file, self.encoding, self._delimiter = file, encoding, delimiter
        super().__init__(self._records, knows)

    def _records(self) -> Iterator[Record]:
        with self._file.open(encoding=self.encoding, newline="") as text:
            reader = csv.reader(text, delimiter=self._delimiter, skipinitialspace=True)
            for cells in reader:
                yield reader.line_num, [cell.strip().lstrip("\ufeff") for cell in cells]

    def even_grids(self) -> Iterator[Grid]:
        """As `grids`, many times faster, for a file whose rows should all be as long."""
        width, uneven = self._width(), []

        def note(row: Any) -> str:
            uneven.append((row.number, row.actual_columns, row.text))
            return "skip"

        columns = [str(place) for place in range(width)]
        reader = pyarrow.csv.open_csv(
            self._file,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # or it could not number the lines
                block_size=PIECE_BYTES,
                skip_rows=self.header_line,
                column_names=columns,
                encoding=self.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(columns, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        last = self.header_line
        for batch in reader:
            lines = np.arange(last + 1, last + 1 + batch.num_rows + len(uneven))
            lines = np.setdiff1d(lines, [number for number, _, _ in uneven], assume_unique=True)[: batch.num_rows]
            last = lines[-1] if len(lines) else last
            yield Grid(list(batch.columns), lines)
        uneven = [row for row in uneven if re.search(r"\d", row[2])]  # the rest are spaces, or a closing remark
        if uneven and (final := uneven[-1])[0] > last and final[1] < width and re.match(r"\W*\d|.*\d:\d\d", final[2]):
            raise Refused(
                f"line {final[0]}, the last, has {final[1]} cells of {width}: the export was cut short.",
                "Export it again.",
            )
        broken = [(number, f"has {count} cells, where the others have {width}") for number, count, _ in uneven]
        yield Grid([pa.array([], pa.string())] * width, np.arange(0), broken)

    def _width(self) -> int:
        named = max(place for place, name in enumerate(self.header) if name) + 1
        widths = Counter(len(cells) for cells in self.first_rows if len(cells) >= named)
        width = widths.most_common(1)[0][0] if widths else len(self.header)
        if any(any(cells[len(self.header) :]) for cells in self.first_rows if len(cells) == width):
            raise Refused(
                f"its rows have {width} cells, and its header {len(self.header)}.",
                "If numbers have decimal commas, separate the columns with semicolons.",
            )
        self.header = (self.header + [""] * width)[:width]
        return width


def read_ahead[Piece](pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Arrow parses the next piece, without the GIL, while the caller converts this one."""

    def following() -> Piece | None:
        return next(pieces, None)

    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(following)
        while (piece := coming.result()) is not None:
            coming = thread.submit(following)
            yield piece


def as_arrow(frame: pd.DataFrame) -> Any:
    """An index counts as columns if it has names, or holds times."""
    if isinstance(frame.index, pd.DatetimeIndex) and not frame.index.name:
        frame = frame.rename_axis("time")
    if any(frame.index.names):
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    arrays = [pa.array(column.astype("str") if column.dtype == object else column) for _, column in frame.items()]
    return pa.table(arrays, names=list(map(str, frame.columns)))


def open_sheet(file: Path, source: Source, knows: Callable[[str], bool]) -> Sheet:
    """`knows` says whether a name is one that the sensor expects."""
    suffix = file.suffix.lower()
    if suffix == ".parquet":
        stored = pyarrow.parquet.ParquetFile(
            file, buffer_size=1 << 16, pre_buffer=False
        )  # page by page, not by row group
        header = stored.schema_arrow.names
        return TypedSheet(header, stored.iter_batches(4 * PIECE_CELLS // max(len(header), 1)))
    if suffix in {".xlsx", ".xlsm", ".xls"}:
        sheets: list[TextSheet] = [TextSheet(records, knows) for records in _worksheets(file, source)]
    elif suffix in {".csv", ".tsv", ".txt"}:
        encoding = source.encoding or _encoding(file)
        sheets = [CsvSheet(file, encoding, delimiter, knows) for delimiter in ",;\t|"]
    else:
        raise Refused("only .csv, .tsv, .txt, .xlsx, .xls and .parquet files can be read.")
    sheet = max(sheets, key=lambda sheet: sheet.score)
    if not any(sheet.header):
        raise Refused("it is empty.")
    if len(sheet.header) > MOST_COLUMNS:
        raise Refused(f"it has {len(sheet.header):,} columns, and the limit is {MOST_COLUMNS:,}.")
    return sheet


@contextmanager
def explained(file: Path | str) -> Iterator[None]:
    """Puts the file's name on each refusal, and the parsers' errors into the user's terms."""
    from python_calamine import CalamineError

    set_encoding = "Set `encoding` under [source] in the sensor file, such as 'cp1252', 'gb18030' or 'utf-16'."
    try:
        yield
    except Refused as refusal:
        raise Refused(f"{file}: {refusal.headline}", refusal.remedy) from None
    except UnicodeError as error:
        raise Refused(f"{file} is not {getattr(error, 'encoding', 'readable')} text.", set_encoding) from None
    except OSError as error:
        raise Refused(f"{file} cannot be read: {error.strerror or error}.") from None
    except (pa.ArrowException, csv.Error, CalamineError) as error:
        remedy = set_encoding if "UTF8" in str(error) else "Was the export cut short?"
        raise Refused(f"{file} cannot be parsed: {str(error)[:200]}.", remedy) from None


def _encoding(file: Path) -> str:
    with file.open("rb") as content:
        head = content.read(1 << 16) + content.readline(1 << 20)
        head += content.read(len(head) % 2)
    # Bytes that are valid UTF-8 are UTF-8, however odd the text looks to the library.
    matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0)
    if not matches or any("utf_8" in match.could_be_from_charset for match in matches):
        return "utf_8"
    if matches[0].encoding == "utf_16":
        return "utf_16"
    # Rows of numbers would drown the few words that tell. Where both read well, as `°C` does, it is the Western one.
    words = b"\n".join(line for line in head.splitlines() if not line.isascii())
    matches = from_bytes(words, cp_isolation=[match.encoding for match in matches], threshold=1.0) or matches
    return min(matches, key=lambda match: (match.chaos, match.encoding != "cp1252")).encoding


def _header_score(cells: list[str], knows: Callable[[str], bool]) -> tuple[int, ...]:
    """Titles, export details and units lose to the row with the most names that mean something."""
    named = [cell for cell in cells[:MOST_COLUMNS] if cell]
    if len(named) < 2 or any(LOOKS_LIKE_DATE.match(cell) for cell in named[:3]):
        return (-1, len(named))
    common = {*names.TIME, *names.TAG, *names.VALUE}
    known = sum(knows(cell) or names.short(cell) in common for cell in named[:100])
    return (known, sum(not _LOOKS_LIKE_NUMBER.fullmatch(cell) for cell in named))


def _worksheets(file: Path, source: Source) -> list[Callable[[], Iterator[Record]]]:
    from python_calamine import CalamineWorkbook

    def text(value: Any) -> str:
        if isinstance(value, float):
            return str(int(value)) if value.is_integer() else repr(value).replace(".", source.decimal or ".")
        return value.isoformat() if isinstance(value, date) else str(value).strip()

    def records_of(rows: list[list[Any]]) -> Callable[[], Iterator[Record]]:
        return lambda: ((line, [text(value) for value in row]) for line, row in enumerate(rows, 1))

    with file.open("rb") as content:
        book = CalamineWorkbook.from_filelike(content)
    if source.sheet and source.sheet not in book.sheet_names:
        raise Refused(f"it has no sheet {source.sheet!r}.", suggest(source.sheet, book.sheet_names))
    chosen = [source.sheet] if source.sheet else book.sheet_names
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False) for name in chosen
    }
    timed = [
        name
        for name, rows in sheets.items()
        if any(names.find(list(map(str, row)), names.TIME) is not None for row in rows[:HEAD_ROWS])
    ]
    if len(timed) > 1:  # reading only one of them would drop the others without a word
        raise Refused(f"the sheets {', '.join(timed)} all hold timed rows.", "Name one as `sheet` under [source].")
    return [records_of(rows) for rows in sheets.values()]
