"""Rows of one export that have the same name."""

import numpy as np
import pandas as pd

from softgauge.core.arrays import Mask

SHARED_STAMP_SECONDS = 60  # where rows come faster than this, neighbours may share a stamp
MOST_STREAMS = 100_000  # followed from piece to piece. Where keys count wagons, each row is a stream of its own
FOLLOWS = "~follows"


class Pace:
    """How an export's rows follow each other, as it was written. A stream is the rows with the same keys and tag."""

    def __init__(self) -> None:
        self._latest: list[pd.DataFrame] = []
        self._short_steps = self._long_steps = 0

    @property
    def is_fast(self) -> bool:
        return self._short_steps > self._long_steps

    def follow(self, piece: pd.DataFrame, name: list[str]) -> pd.DataFrame:
        """Adds FOLLOWS: whether a row has the stamp of the one before it in its stream."""
        names = pd.concat([*self._latest, piece[name]], ignore_index=True)
        times = names.groupby(name[1:], sort=False)["time"] if name[1:] else names["time"]
        steps = np.abs(times.diff().dt.total_seconds().to_numpy()[len(names) - len(piece) :])
        self._latest = [names.loc[times.tail(1).index[-MOST_STREAMS:]]]
        self._short_steps += int(((steps > 0) & (steps <= SHARED_STAMP_SECONDS)).sum())
        self._long_steps += int((steps > SHARED_STAMP_SECONDS).sum())
        return piece.assign(**{FOLLOWS: steps == 0})


def has_repeats(table: pd.DataFrame, name: list[str]) -> bool:
    return not np.all(np.diff(table["time"].array.asi8) > 0) and bool(table.duplicated(name).any())


def settle_repeats(
    table: pd.DataFrame, name: list[str], follows: pd.Series, is_fast: bool
) -> tuple[pd.DataFrame, dict[str, Mask]]:
    """Returns the table with superseded cells carried forward, and the rows to set aside for each reason."""
    repeated = table[table.duplicated(name, keep=False)]
    copies = repeated.duplicated()
    distinct = repeated[~copies]
    distinct = distinct[distinct.duplicated(name, keep=False)]

    group = distinct.groupby(name, sort=False).ngroup()
    values = distinct.drop(columns=name)
    disagree = (values.groupby(group).transform("nunique") > 1).any(axis=1)
    # A logger that is faster than its clock writes its repeats together. The autumn hour's come an hour apart.
    together = (follows[distinct.index] | ~group.duplicated()).groupby(group).transform("all")
    conflicting = disagree & ~(together & is_fast)
    superseded = group.duplicated(keep="last") & ~conflicting

    if len(values.columns):
        table = table.copy()
        table.loc[distinct.index, values.columns] = values.groupby(group).ffill()
    reasons = {
        "repeats an earlier row": repeated.index[copies],
        "a later row has the same time, and its values stand": distinct.index[superseded],
        "another row has the same time but other values (if clocks went back, set `timezone`)": distinct.index[
            conflicting
        ],
    }
    return table, {reason: table.index.isin(rows) for reason, rows in reasons.items()}
