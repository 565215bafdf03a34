"""Rows of one export that have the same name."""

import numpy as np
import pandas as pd

from softgauge.core.arrays import Mask

SHARED_STAMP_SECONDS = 60  # where rows come faster than this, neighbours may share a stamp


def settle_repeats(table: pd.DataFrame, name: list[str]) -> tuple[pd.DataFrame, dict[str, Mask]]:
    """Returns the table with superseded cells carried forward, and the rows to set aside for each reason."""
    if np.all(np.diff(table["time"].array.asi8) > 0):
        return table, {}
    repeated = table[table.duplicated(name, keep=False)]
    if repeated.empty:
        return table, {}
    copies = repeated.duplicated()
    distinct = repeated[~copies]
    distinct = distinct[distinct.duplicated(name, keep=False)]

    group = distinct.groupby(name, sort=False).ngroup()
    values = distinct.drop(columns=name)
    disagree = (values.groupby(group).transform("nunique") > 1).any(axis=1)
    # A logger that is faster than its clock writes its repeats together. The autumn hour's come an hour apart.
    stream = [table[column] for column in name[1:]] or np.zeros(len(table))
    steps = table["time"].groupby(stream).diff().dt.total_seconds().abs()
    together = ((steps[distinct.index] == 0) | ~group.duplicated()).groupby(group).transform("all")
    is_fast = steps[steps > 0].median() <= SHARED_STAMP_SECONDS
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
