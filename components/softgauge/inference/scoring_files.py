"""Scores an export of any length in flat memory."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from softgauge.core.rows import nanoseconds
from softgauge.data import partitions
from softgauge.inference.predictor import Predictor
from softgauge.io.readers.times import utc_times

CELLS_AT_ONCE, MOST_ROWS_AT_ONCE = 3_000_000, 50_000
MARK_EVERY = 100  # rows


def score_pieces(predictor: Predictor, pieces: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """An export may be in any order, tag by tag or newest first, so a long one is put on disk and read back by time."""
    schema = predictor.schema
    at_once = max(min(CELLS_AT_ONCE // len(schema.known), MOST_ROWS_AT_ONCE), MARK_EVERY)
    pieces = (piece.iloc[start : start + at_once] for piece in pieces for start in range(0, len(piece), at_once))
    if len(first := list(islice(pieces, 2))) < 2:
        yield from (predictor.score(partitions.merge([piece], schema)) for piece in first)
        return
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as writer:
        draft, marks = partitions.Draft(Path(folder), writer), []
        for piece in chain([first.pop(0)], [first.pop()], pieces):
            draft.add(piece)
            marks.append(nanoseconds(predictor.bundle.kind.stamps(piece["time"].iloc[::MARK_EVERY])))
        # At the ends of periods, so that none is answered before it is whole.
        edges = np.unique(np.sort(np.concatenate(marks))[:: at_once // MARK_EVERY][1:])
        stream, tick = predictor.stream(), pd.Timedelta(microseconds=1)
        bounds: list[pd.Timestamp | None] = [None, *utc_times(edges), None]
        for after, until in pairwise(bounds):
            table = partitions.load(draft.written(), schema, after and after + tick, until)
            if len(table):
                yield from (answers.frame() for answers in stream.step(predictor.inputs(table)))
