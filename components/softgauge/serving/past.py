"""What a stream remembers of its rows: as they came, for screening, and as screened, for the model."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from softgauge.arrays import Ints, Mask
from softgauge.data.partitions import merge
from softgauge.data.screening import Screened
from softgauge.rows import REPAIRED, History, Rows
from softgauge.sensor import Kind, Layout
from softgauge.serving.live_rows import LiveRows
from softgauge.serving.shortcut import Shortcut
from softgauge.settings import Settings

MOST_UNFILED = 1000  # rows that have taken the shortcut, before they join the table
LATE_STEPS = 5  # in a row, each later than the last, show a clock that was put back


class Past:
    def __init__(self, kind: Kind[Settings], layout: Layout, shortcut: Shortcut) -> None:
        self._kind, self._layout, self._shortcut = kind, layout, shortcut
        self.recent = shortcut.nothing()
        self.open_period: int | None = None  # the end of the last period, while more readings may belong to it
        self._table: pd.DataFrame | None = None
        self._unfiled: list[LiveRows] = []
        self._unfiled_rows = self._trimmed_to = 0
        self._calm_rows = math.inf
        self._scored_until: dict[Hashable, int] = {}  # for each radar or loading; a series has only None
        self._late_times: list[int] = []

    @property
    def is_calm(self) -> bool:
        """No repair or gap is recent enough to bear on the next row."""
        return self._calm_rows >= self._kind.settling_rows

    def late(self, time: Ints, keys: Mapping[str, np.ndarray]) -> Mask:
        if not self._scored_until:
            return np.zeros(len(time), dtype=bool)
        if not keys:
            return time <= self._scored_until[None]
        streams = keys[self._layout.keys[0]].tolist()
        return time <= np.array([self._scored_until.get(stream, -(2**63)) for stream in streams], dtype=np.int64)

    def clock_was_put_back(self, given: Rows, late: Mask) -> bool:
        """Otherwise one row with a wrong time, far ahead, would make every later row late."""
        if not (len(given) and late.all()):
            self._late_times = []
            return False
        rising = not self._late_times or given.time[0] > self._late_times[-1]
        self._late_times = [*self._late_times * bool(rising), int(given.time[-1])]
        return len(self._late_times) >= LATE_STEPS

    def extend(self, new: LiveRows) -> LiveRows:
        """Returns the recent rows, ending in these."""
        if len(self.recent) > 1.25 * self._trimmed_to + 16:
            self.recent = self.recent.take(self._needed(self.recent))
            self._trimmed_to = len(self.recent)
        self.recent, self.open_period, self._late_times = self.recent.followed_by(new), None, []
        self._scored_until.update(zip(self._streams(new), new.time.tolist(), strict=True))
        self._unfiled.append(new)
        self._unfiled_rows += len(new)
        if self._unfiled_rows > MOST_UNFILED:
            self._keep(self.joined(pd.DataFrame()))
        return self.recent

    def joined(self, table: pd.DataFrame) -> pd.DataFrame:
        """All that is remembered, as it came, and then `table`."""
        earlier = [] if self._table is None else [self._table]
        if self._unfiled:
            layout = self._layout
            unfiled = LiveRows.joined(self._unfiled).table[list(layout.known)]
            earlier.append(unfiled.astype({key: "int64" for key in layout.keys if key not in layout.text}))
        return merge([*earlier, table], self._layout) if earlier else table

    def replace(self, table: pd.DataFrame, screened: Screened, rows: Rows) -> None:
        if table.empty:
            return
        aligned, kept = Rows(screened.table[self._layout.row_name]), self._needed(rows)
        self._scored_until = dict(zip(self._streams(aligned), aligned.time.tolist(), strict=True))
        self.open_period = None
        if aligned.time[-1] > table["time"].iloc[-1].value:
            self.open_period = int(aligned.time[-1])
            self._scored_until[None] = self.open_period - self._kind.period_ns
        shortcut = self._shortcut
        self.recent = LiveRows.of(
            Rows(rows.table.iloc[kept]), shortcut.columns, shortcut.texts, self._layout.input_dtype
        )
        self._trimmed_to = len(kept)
        troubled = ~screened.usable.to_numpy() | (screened.table[REPAIRED] != "").to_numpy()
        troubled[1:] |= np.diff(aligned.time) != self._kind.period_ns
        self._calm_rows = int(troubled[::-1].argmax()) if troubled.any() else math.inf
        self._keep(table)

    def _keep(self, table: pd.DataFrame) -> None:
        kept = self._needed(Rows(table)) if self._layout.keys else self._kind.bearing_on_later_rows(table)
        self._table, self._unfiled, self._unfiled_rows = table.iloc[kept], [], 0
        streams = set(self._streams(Rows(self._table[self._layout.row_name])))
        self._scored_until = {stream: time for stream, time in self._scored_until.items() if stream in streams}

    def _streams(self, rows: Rows) -> list[Hashable]:
        if not (keys := self._layout.keys):
            return [None] * len(rows)
        return list((rows.text(keys[0]) if keys[0] in self._layout.text else rows.column(keys[0])).tolist())

    def _needed(self, rows: Rows) -> Ints:
        """The last rows of the streams that were heard from last."""
        most_streams, most_rows = self._kind.memory
        if not self._layout.keys:
            return np.arange(len(rows))[-most_rows:]
        stream = pd.factorize(np.array(self._streams(rows)[::-1]))[0]
        return np.flatnonzero(((stream < most_streams) & (History(stream).position < most_rows))[::-1])
