"""The stretch of each radar's spectrum where its burden has been, as the channels that the echo finder reads."""

from functools import cache, cached_property
from typing import Self

import numpy as np

from softgauge.core.arrays import Complex, Floats, Ints, sample
from softgauge.core.rows import Rows
from softgauge.core.stored import Numbers, Stored
from softgauge.kinds.stockline.radar import TINY, Radars, radar_numbers

MARGIN_M = 1.6  # to either side of the depths seen
CLEAR_BINS = 4  # from the echo
FAINT_LEVEL = float(np.log1p(2 * 0.3))  # in the first channel: 0.3 of the usual echo
COARSE_BANDS = 8
MEASURED_SWEEPS = 1500  # of each radar
_TAPS, _TAPER = np.array([[-1, 0, 1], [0.5, 1, 0.5]], dtype=np.float32)[:, :, None, None]  # Hann's, in the spectrum


class Bands(Stored):
    """Each array has a row for each radar in `numbers`."""

    radars: Radars
    numbers: list[int]
    starts: list[int]
    background: Numbers  # what each bin holds while the burden is elsewhere
    echo: Numbers  # the usual height of the burden's echo
    usual: Numbers  # the echo's usual position, in bins from the start
    coarse: Numbers  # the usual log level of the whole spectrum, in a few wide bands

    @classmethod
    def of(cls, radars: Radars, rows: Rows, train_rows: Ints, depth: Floats) -> Self:
        radar, margin = radar_numbers(rows)[train_rows], MARGIN_M / radars.metres_per_bin
        own = {int(number): train_rows[radar == number] for number in np.unique(radar)}
        nearest, farthest = np.transpose([np.quantile(radars.to_bins(depth[t]), [0.001, 0.999]) for t in own.values()])
        width = min(int((farthest - nearest).max() + 2 * margin) + 1, radars.bins - 3)
        starts = np.clip((nearest + farthest - width) / 2, 1, radars.bins - width - 2).astype(int)
        found = []
        for start, sweeps in zip(starts, (sample(t, MEASURED_SWEEPS) for t in own.values()), strict=True):
            spectra, place = radars.magnitudes(radars.sweeps(rows)[sweeps]), radars.to_bins(depth[sweeps]) - start
            band, bins = spectra[:, start : start + width], np.arange(width)
            clear = np.abs(bins - place[:, None]) > CLEAR_BINS
            seen = clear.sum(axis=0) >= min(20, clear.sum(axis=0).max())
            level = np.sqrt((band**2 * clear).sum(axis=0) / np.maximum(clear.sum(axis=0), 1))
            echo = np.median(np.where(clear, 0, band).max(axis=1))
            floor = 1e-3 * echo + TINY
            background = np.interp(bins, bins[seen], level[seen]) + floor
            found.append((background, echo + floor, np.median(place), _coarse(spectra).mean(axis=0)))
        measured = dict(
            zip(("background", "echo", "usual", "coarse"), map(np.array, zip(*found, strict=True)), strict=True)
        )
        return cls(radars=radars, numbers=list(own), starts=starts.tolist(), **measured)

    @property
    def width(self) -> int:
        return int(self.background.shape[1])

    @cached_property
    def start(self) -> Ints:
        return np.array(self.starts)

    def slots(self, radar: Ints) -> Ints:
        """Each radar's row in the arrays, or −1 for one that training lacked."""
        matches = radar[:, None] == np.array(self.numbers)
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)

    def channels(self, sweeps: Floats, slot: Ints) -> tuple[Floats, Floats]:
        """(sweeps, channels, width), and (sweeps, COARSE_BANDS) for noise and bursts outside the band."""
        each, bins = np.arange(len(sweeps))[:, None], self.start[slot, None] + np.arange(self.width + 1)
        echo, background = (self.echo[slot, None].astype(np.float32), self.background[slot].astype(np.float32))
        phases = []
        if self.radars.signal == "spectrum":
            spectra = self.radars.magnitudes(sweeps)
        else:
            plain, tapered = self.radars.transforms(sweeps)
            spectra = np.abs(tapered) + np.float32(TINY)
            # How neighbouring bins agree in phase tells one clean reflector from several, which magnitudes blur.
            plain, tapered = plain[each, bins] / echo, tapered[each, bins] / echo
            for values in (plain, tapered):
                agreement = values[:, :-1] * values[:, 1:].conj()
                agreement /= np.sqrt(np.abs(agreement)) + 0.02
                phases += [agreement.real, 3 * agreement.imag]
            peak = 1 + (np.abs(tapered[:, 1:-1]) / background[:, 1:]).argmax(axis=1)[:, None]
            highest = tapered[each, peak]
            turned = plain[:, :-1] * (highest.conj() / (np.abs(highest) + TINY))
            phases += [np.arcsinh(3 * turned.real) / 2, np.arcsinh(3 * turned.imag) / 2]
            phases.append(np.log1p(20 * _beneath(tapered, peak)[:, :-1]))
        band = spectra[each, bins[:, :-1]]
        levels = [np.log1p(2 * band / echo), np.log1p(band / background) / 2, np.log1p(2 * background / echo)]
        relative = band / band.max(axis=1, keepdims=True)
        return np.stack([*levels, relative, *phases], axis=1), 2 * (_coarse(spectra) - self.coarse[slot])


def _beneath(tapered: Complex, peak: Ints) -> Floats:
    """The magnitudes after subtracting the pure tone that best fits the peak, which reveals fainter echoes."""
    around = np.abs(np.take_along_axis(tapered, peak + np.arange(-1, 2), axis=1))
    bins = np.arange(tapered.shape[1]) - peak
    away = (bins - (around @ [-2, 0, 2] / (around @ [1, 2, 1] + TINY))[:, None]).astype(np.float32)  # exact under Hann
    lobes = np.sinc(away + _TAPS) * _TAPER
    tone = lobes.sum(axis=0) * (1 - 2 * (bins % 2)).astype(np.float32)
    strength = (tapered * tone).sum(axis=1, keepdims=True) / (tone**2).sum(axis=1, keepdims=True)
    return np.asarray(np.abs(tapered - strength * tone))


def _coarse(spectra: Floats) -> Floats:
    return np.asarray(np.log(np.add.reduceat(spectra, _edges(spectra.shape[1]), axis=1)))


@cache
def _edges(bins: int) -> Ints:
    return np.geomspace(2, bins, COARSE_BANDS + 1)[:-1].astype(int)
