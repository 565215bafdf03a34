"""Locates the echo in each single sweep. Every sweep is processed once, however many windows and models use it."""

from dataclasses import dataclass

import numpy as np

from softgauge.candidates.attachments import Network
from softgauge.core.arrays import Floats, Ints, Mask, in_parts
from softgauge.core.rows import Rows
from softgauge.core.stored import Stored
from softgauge.kinds.stockline.bands import FAINT_LEVEL, Bands
from softgauge.kinds.stockline.radar import radar_numbers

SWEEPS_AT_ONCE = 512
LEAST_VARIANCE = 0.02  # bins²


@dataclass(frozen=True)
class Readings:
    """A row for each sweep. Positions are in bins from the start of its radar's band."""

    slot: Ints
    chances: Floats  # each bin's probability of holding the burden's echo
    levels: Floats  # of each bin
    distortion: Floats  # a logit
    place: Floats
    precision: Floats
    is_faint: Mask


class Echoes(Stored):
    bands: Bands
    finder: Network
    digest: str  # a hash of `bands` and `finder`, so that a blend's members share cached results

    def read(self, rows: Rows) -> Readings:
        return rows.derived(("echoes", self.digest), lambda: self._read(rows))

    def _read(self, rows: Rows) -> Readings:
        def compute(unread: Ints) -> list[np.ndarray]:
            parts = [self._read_part(rows, part) for part in in_parts(unread, SWEEPS_AT_ONCE)]
            return [*map(np.concatenate, zip(*parts, strict=True))]

        return Readings(*rows.per_row(self.digest, np.arange(len(rows)), compute))

    def _read_part(self, rows: Rows, part: Ints) -> list[np.ndarray]:
        slot, bins = self.bands.slots(radar_numbers(rows)[part]), np.arange(self.bands.width)
        band, summary = self.bands.channels(self.bands.radars.sweeps(rows)[part], slot)
        log_chances, distortion = self.finder(band, summary)
        chances = np.exp(log_chances)
        place = chances @ bins
        variance = (chances * (bins - place[:, None]) ** 2).sum(axis=1) + LEAST_VARIANCE
        is_faint = band[np.arange(len(part)), 0, chances.argmax(axis=1)] < FAINT_LEVEL
        return [slot, chances, band[:, 0].copy(), distortion, place, 1 / variance, is_faint]
