"""What a stream remembers of its rows: as they came, for screening, and as screened, for the model."""

import math
import time as clock
from collections.abc import Hashable

import numpy as np
import pandas as pd

from softgauge.core.arrays import Ints, Mask
from softgauge.core.rows import REPAIRED, Rows, RunIndex
from softgauge.core.sensor import Kind, Schema
from softgauge.core.settings import Settings
from softgauge.data.partitions import merge
from softgauge.data.screening import Screened
from softgauge.inference.fast_path import FastPath
from softgauge.inference.live_rows import LiveRows

MOST_UNFILED = 1000  # rows that have taken the fast path, before they join the table
MOST_MISDATED = 3  # rows
FAR_AHEAD_NS, FAR_AHEAD_PERIODS = 3600 * 10**9, 10
CLOCKS_DIFFER_NS = 86_400 * 10**9  # a wrong time zone does not make a row one from the future
NEVER = (-(2**63), 0)


class StreamBuffer:
    def __init__(self, kind: Kind[Settings], schema: Schema, fast_path: FastPath) -> None:
        self._kind, self._schema, self._fast_path = kind, schema, fast_path
        self.recent = fast_path.nothing()
        self.open_period: int | None = None  # the end of the last period, while more readings may belong to it
        self._table: pd.DataFrame | None = None
        self._unfiled: list[LiveRows] = []
        self._unfiled_rows = self._trimmed_to = 0
        self._calm_rows = math.inf
        # For each radar or loading, its last time and key. A series has only None.
        self._scored_until: dict[Hashable, tuple[int, int]] = {}
        self._forgotten_until = NEVER
        self._newest = NEVER[0]

    @property
    def is_calm(self) -> bool:
        """No repair or gap is recent enough to bear on the next row."""
        return self._calm_rows >= self._kind.settling_rows

    def late(self, rows: Rows) -> Mask:
        if not self._scored_until:
            return np.zeros(len(rows), dtype=bool)
        marks = zip(self._streams(rows), self._marks(rows), strict=True)
        return np.array([mark <= self._scored_until.get(stream, self._forgotten_until) for stream, mark in marks], bool)

    def close_period_before(self, time: int) -> None:
        if self.open_period is not None and time > self.open_period:
            self._scored_until[None], self.open_period = (self.open_period, 0), None

    def is_ahead_of(self, rows: Rows) -> bool:
        """Rows from the future are remembered, and these are not from there. A simulated stream may run on in it."""
        return self._newest > (future := start_of_future()) and bool((rows.time <= future).any())

    def drop_future(self) -> None:
        table, future = self.joined(pd.DataFrame()), start_of_future()
        table = table[Rows(table[self._schema.row_name]).time <= future]
        kept = Rows(table[self._schema.row_name].assign(time=self._kind.stamps(table["time"])))
        self._scored_until = dict(zip(self._streams(kept), self._marks(kept), strict=True))
        self._newest, self.open_period, self._calm_rows = NEVER[0], None, -1
        if self._forgotten_until[0] > future:
            self._forgotten_until = NEVER
        self._table, self._unfiled, self._unfiled_rows = table if len(table) else None, [], 0

    def drop_misdated(self, late: Rows) -> None:
        """A few rows far ahead of one that is new had a wrong time. Kept, they would make every later row late."""
        table = self.joined(pd.DataFrame())
        known, far = Rows(table[self._schema.row_name]), max(FAR_AHEAD_NS, FAR_AHEAD_PERIODS * self._kind.period_ns)
        streams, kept = np.array(self._streams(known), object), np.ones(len(known), dtype=bool)
        for stream, time in dict(zip(self._streams(late), late.time.tolist(), strict=True)).items():
            ahead, earlier = ((streams == stream) & side for side in (known.time >= time, known.time < time))
            if 0 < ahead.sum() <= MOST_MISDATED and known.time[ahead].min() > time + far and earlier.any():
                kept &= ~ahead
                self._scored_until[stream] = self._marks(known)[np.flatnonzero(earlier)[-1]]
        if not kept.all():
            self.open_period, self._calm_rows = None, -1
            self._keep(table[kept])

    def extend(self, new: LiveRows) -> LiveRows:
        """Returns the recent rows, ending in these."""
        if len(self.recent) > 1.25 * self._trimmed_to + 16:
            self.recent = self.recent.take(self._needed(self.recent))
            self._trimmed_to = len(self.recent)
        self.recent, self.open_period = self.recent.followed_by(new), None
        self._scored_until.update(zip(self._streams(new), self._marks(new), strict=True))
        self._newest = max(self._newest, int(new.time[-1]))
        self._unfiled.append(new)
        self._unfiled_rows += len(new)
        if self._unfiled_rows > MOST_UNFILED:
            self._keep(self.joined(pd.DataFrame()))
        return self.recent

    def joined(self, table: pd.DataFrame) -> pd.DataFrame:
        """All that is remembered, as it came, and then `table`."""
        earlier = [] if self._table is None else [self._table]
        if self._unfiled:
            schema = self._schema
            unfiled = LiveRows.joined(self._unfiled).table[list(schema.known)]
            earlier.append(
                unfiled.assign(**{key: unfiled[key].astype("int64") for key in schema.keys if key not in schema.text})
            )
        return merge([*earlier, table], self._schema) if earlier else table

    def replace(self, table: pd.DataFrame, screened: Screened, rows: Rows) -> None:
        if table.empty:
            return
        aligned, kept = Rows(screened.table[self._schema.row_name]), self._needed(rows)
        self._scored_until = dict(zip(self._streams(aligned), self._marks(aligned), strict=True))
        self._newest, self.open_period = max(self._newest, table["time"].iloc[-1].value), None
        if aligned.time[-1] > table["time"].iloc[-1].value:
            self.open_period = int(aligned.time[-1])
            self._scored_until[None] = self.open_period - self._kind.period_ns, 0
        fast_path = self._fast_path
        self.recent = LiveRows.of(
            Rows(rows.table.iloc[kept]), fast_path.columns, fast_path.texts, self._schema.input_dtype
        )
        self._trimmed_to = len(kept)
        troubled = ~screened.usable.to_numpy() | (screened.table[REPAIRED] != "").to_numpy()
        troubled[1:] |= np.diff(aligned.time) != self._kind.period_ns
        self._calm_rows = int(troubled[::-1].argmax()) if troubled.any() else math.inf
        self._keep(table)

    def _keep(self, table: pd.DataFrame) -> None:
        if (running := self._kind.settings.running) and self._schema.keys:  # it may be logged only when it changes
            table = table.assign(**{running.column: table[running.column].ffill()})
        kept = self._needed(Rows(table)) if self._schema.keys else self._kind.bearing_on_later_rows(table)
        self._table, self._unfiled, self._unfiled_rows = table.iloc[kept], [], 0
        streams = set(self._streams(Rows(self._table[self._schema.row_name])))
        for stream in self._scored_until.keys() - streams:
            self._forgotten_until = max(self._forgotten_until, self._scored_until.pop(stream))

    def _marks(self, rows: Rows) -> list[tuple[int, int]]:
        """By which a stream's rows are ordered: a wagon's points may share a time."""
        last_key = rows.column(self._schema.keys[-1]).tolist() if self._schema.keys else [0] * len(rows)
        return list(zip(rows.time.tolist(), last_key, strict=True))

    def _streams(self, rows: Rows) -> list[Hashable]:
        if not (keys := self._schema.keys):
            return [None] * len(rows)
        return list((rows.text(keys[0]) if keys[0] in self._schema.text else rows.column(keys[0])).tolist())

    def _needed(self, rows: Rows) -> Ints:
        """The last rows of the streams that were heard from last."""
        most_streams, most_rows = self._kind.memory
        if not self._schema.keys:
            return np.arange(len(rows))[-most_rows:]
        stream = pd.factorize(np.array(self._streams(rows)[::-1]))[0]
        return np.flatnonzero(((stream < most_streams) & (RunIndex(stream).position < most_rows))[::-1])


def start_of_future() -> int:
    return clock.time_ns() + CLOCKS_DIFFER_NS
