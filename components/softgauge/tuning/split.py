"""Cuts labelled rows by time, in whole units, before any window is cut or any value fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from softgauge.core.arrays import Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor import Labels
from softgauge.errors import Refused

FIRST_HOLDOUT_SHARE = 0.2
VALIDATION_SHARE = 0.2
ENOUGH_TO_JUDGE = 150  # units


class NothingUnseen(Exception):
    """Every labelled row is one that a rival was fitted on."""


@dataclass(frozen=True)
class Split:
    """Where the newest validation rows begin, and the holdout. Times are nanoseconds since 1970, UTC."""

    validation_from: int
    holdout_from: int

    def holdout(self, rows: Rows, labels: Labels) -> Ints:
        return np.flatnonzero(labels.scored & (unit_starts(rows, labels) >= self.holdout_from))

    def before_holdout(self, rows: Rows, labels: Labels) -> tuple[Rows, Labels]:
        """All that a candidate may see. The holdout is cut off, not masked, so that it cannot leak."""
        count = int(np.searchsorted(rows.time, self.holdout_from))
        labels = labels.head(count)
        known = labels.known_at < self.holdout_from
        flags = None if labels.flags is None else np.where(known, labels.flags, np.nan)
        values = np.where(known[:, None], labels.values, np.nan)
        return Rows(rows.table.iloc[:count]), replace(labels, values=values, flags=flags, scored=labels.scored & known)


def unit_starts(rows: Rows, labels: Labels) -> Ints:
    return pd.Series(rows.time).groupby(labels.unit).transform("min").to_numpy()


def plan_split(
    rows: Rows,
    labels: Labels,
    sizes: tuple[int, int],
    champion_until: int | None,
    others_until: Sequence[int] = (),
    learns: bool = False,
) -> Split:
    """`sizes` bounds the holdout, in units. Each `until` is the time before which a rival was fitted and tuned.

    A model that `learns` goes on doing so through the holdout, so a long one costs it little.
    """
    fewest, most = sizes
    row_starts = unit_starts(rows, labels)
    starts = np.unique(row_starts[labels.scored])
    if champion_until is None:
        count = max(int(FIRST_HOLDOUT_SHARE * len(starts)), min(fewest, len(starts) // 3))
        if learns:
            count = max(count, min(len(starts) // 2, ENOUGH_TO_JUDGE))
    else:
        count = int((starts >= champion_until).sum()) // 2  # the challenger learns from the other half
    count = min(count, most, *(int((starts >= until).sum()) for until in others_until))
    if count == 0 and (champion_until is not None or others_until):
        raise NothingUnseen

    earlier = np.unique(row_starts[labels.scored & (labels.known_at < starts[-count])]) if count else starts[:0]
    checked = min(int(VALIDATION_SHARE * len(earlier)), most)
    if checked == 0:
        raise Refused(
            f"Only {labels.scored.sum()} rows have a label, in {len(starts)} units: too few to train, tune and judge.",
            "Ingest more labelled data.",
        )
    return Split(validation_from=int(earlier[-checked]), holdout_from=int(starts[-count]))
