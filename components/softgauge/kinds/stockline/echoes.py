"""What each sweep says by itself. Every sweep is read once, however many windows and models use it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from softgauge.arrays import Floats, Ints, in_parts
from softgauge.kinds.stockline.bands import Bands
from softgauge.kinds.stockline.radar import radar_numbers
from softgauge.rows import Rows
from softgauge.stored import Network, Stored

SWEEPS_AT_ONCE = 512
LEAST_VARIANCE = 0.02  # bins²


@dataclass(frozen=True)
class Readings:
    """A row for each sweep. Places are in bins from the start of its radar's band."""

    slot: Ints
    chances: Floats  # of each bin being the burden's
    levels: Floats  # of each bin
    distortion: Floats  # a logit
    place: Floats
    precision: Floats


class Echoes(Stored):
    bands: Bands
    finder: Network
    digest: str  # of both, so that a blend's members know that they share them

    def read(self, rows: Rows) -> Readings:
        return rows.derived(("echoes", self.digest), lambda: self._read(rows))

    def _read(self, rows: Rows) -> Readings:
        sweeps, slot = self.bands.radars.sweeps(rows), self.bands.slots(radar_numbers(rows))
        parts = []
        for part in in_parts(np.arange(len(rows)), SWEEPS_AT_ONCE):
            band, summary = self.bands.channels(sweeps[part], slot[part])
            log_chances, distortion = self.finder(band, summary)
            parts.append((np.exp(log_chances), band[:, 0].copy(), distortion))
        chances, levels, distortion = map(np.concatenate, zip(*parts, strict=True))
        bins = np.arange(self.bands.width)
        place = chances @ bins
        variance = (chances * (bins - place[:, None]) ** 2).sum(axis=1) + LEAST_VARIANCE
        return Readings(slot, chances, levels, distortion, place, 1 / variance)
