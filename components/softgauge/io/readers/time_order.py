"""Puts a long export's rows in order of time, by an external merge sort."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

BLOCKS = 128  # to a piece that overlaps others in time. The merge holds one block of each such piece


class _Block(NamedTuple):
    first: pd.Timestamp
    place: int  # in the file


def by_time(pieces: Iterable[pd.DataFrame], folder: Path | None = None) -> Iterator[pd.DataFrame]:
    """Pieces of about the same size, each with all the rows of its span of time, in the order in which they came."""
    # The file has no name, so nobody else can write to it, and a killed process leaves nothing.
    with tempfile.TemporaryFile(dir=folder) as file:
        blocks, span, count, largest = list[_Block](), list[pd.Timestamp](), 0, 0
        for given in pieces:
            piece = given.set_axis(pd.RangeIndex(count, count := count + len(given)))
            first, last = piece["time"].min(), piece["time"].max()
            size = len(piece)
            if span and first < span[1] and last > span[0]:
                piece, size = piece.sort_values("time"), -(-size // BLOCKS)
            span, largest = [min([first, *span]), max([last, *span])], max(largest, len(piece))
            for start in range(0, len(piece), size):
                block = piece.iloc[start : start + size]
                blocks.append(_Block(block["time"].min(), file.tell()))
                pickle.dump(block, file)

        blocks.sort()
        waiting, fresh = list[pd.DataFrame](), 0
        for (_, place), following in zip(blocks, [*blocks[1:], None], strict=False):
            file.seek(place)
            waiting.append(pickle.load(file))
            fresh += len(waiting[-1])
            if following is None or 2 * fresh >= largest:
                rows, waiting, fresh = pd.concat(waiting), [], 0
                if following and (later := rows["time"] >= following.first).any():
                    rows, waiting = rows[~later], [rows[later]]
                if len(rows):
                    yield rows.sort_index()
