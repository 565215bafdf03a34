"""A stored encoder and decoder: each sweep is encoded once, then read in a window of its radar's last sweeps."""

from typing import Literal

import numpy as np

from softgauge.candidates.attachments import Network
from softgauge.core.arrays import Floats, Ints, in_parts
from softgauge.core.rows import Rows
from softgauge.core.sensor import Estimate, Model
from softgauge.core.stored import Scale, Stored
from softgauge.kinds.stockline.radar import TINY, Radars, radar_numbers
from softgauge.kinds.stockline.track import quality_flags

AT_ONCE = 256


class SweepInput(Stored):
    radars: Radars
    view: Literal["sweep", "spectrum"]
    length: int  # T

    def __call__(self, rows: Rows, sweeps: Ints) -> tuple[Floats, Floats]:
        """Each sweep scaled to 0…1 on its own, which removes its amplitude, and its radar's one-hot code (Eq. 5)."""
        signal = self.radars.sweeps(rows)[sweeps]
        if self.view == "spectrum":
            signal = np.log1p(self.radars.magnitudes(signal))
        low, high = signal.min(axis=-1, keepdims=True), signal.max(axis=-1, keepdims=True)
        one_hot = radar_numbers(rows)[sweeps][..., None] == np.arange(1, self.radars.count + 1)
        return (signal - low) / (high - low + TINY), one_hot.astype(np.float32)

    def windows(self, rows: Rows, ends: Ints) -> tuple[Ints, Ints]:
        """(ends, T) rows, oldest first, and the step at which each end stands. A short run is padded after its end."""
        step = np.minimum(rows.history.position[ends], self.length - 1)
        return rows.history.back(ends, np.maximum(step[:, None] - np.arange(self.length), 0)), step


class EncoderDecoder(Model):
    format = "encoder-decoder/1"
    input: SweepInput
    trained_radars: list[int]
    depth_scale: Scale
    encoder: Network
    decoder: Network

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        if not len(asked):
            return Estimate(np.empty((0, 1)), flags=np.empty(0))
        windows, step = self.input.windows(rows, asked)

        def encode(sweeps: Ints) -> list[Floats]:
            parts = [self.encoder(*self.input(rows, part)) for part in in_parts(sweeps, AT_ONCE)]
            return [*map(np.concatenate, zip(*parts, strict=True))]

        encoded, logits = rows.per_row(self.encoder, np.unique(windows), encode)

        each = np.arange(len(asked))
        tracks = np.concatenate([self.decoder(encoded[windows[part]])[0] for part in in_parts(each, AT_ONCE)])
        distorted = (
            1 + np.tanh(np.diff(logits[windows[each, step]], axis=1)[:, 0] / 2)
        ) / 2  # softmax over two classes
        unknown = ~np.isin(radar_numbers(rows)[asked], self.trained_radars)
        depth = np.where(unknown, np.nan, self.depth_scale.undo(tracks[each, step]))
        return Estimate(depth[:, None], quality_flags(rows, asked, distorted, unknown), distorted)
