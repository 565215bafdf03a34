"""A plant's radars, and the spectra of their sweeps."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from softgauge.core.arrays import Complex, Floats, Ints, in_parts
from softgauge.core.rows import Rows
from softgauge.core.settings import Section

SWEEPS_AT_ONCE = 2048
TINY = 1e-6  # keeps logarithms and ratios finite on a silent bin


class Radars(Section):
    count: int = Field(default=8, ge=1, le=256)
    samples: int = Field(default=1024, ge=64, le=16_384)
    bits: int = Field(default=10, ge=4, le=24)
    signal: Literal["beat", "spectrum"] = "beat"  # raw samples, or magnitudes by range bin
    metres_per_bin: float = Field(default=0.0915, gt=0)  # c / 2B at B = 1.64 GHz (Eq. 1)
    offset_m: float = 0.0
    search_m: tuple[float, float] = (1.5, 20.0)  # where the burden can be

    @model_validator(mode="after")
    def _search_spans_some_bins(self) -> Self:
        if self.searched.stop - self.searched.start < 16:
            raise ValueError(f"search_m = {list(self.search_m)} spans fewer than 16 of the radar's range bins")
        return self

    @cached_property
    def columns(self) -> list[str]:
        return [f"s{sample}" for sample in range(self.samples)]

    @property
    def bins(self) -> int:
        return self.samples // 2 if self.signal == "beat" else self.samples

    @property
    def searched(self) -> slice:
        return self.band(*self.search_m)

    def band(self, nearest: float, farthest: float) -> slice:
        first, last = np.clip(self.to_bins(np.array([nearest, farthest])), 1, self.bins - 2)
        return slice(int(first), int(last) + 2)

    def to_bins(self, depth: Floats) -> Floats:
        return (depth - self.offset_m) / self.metres_per_bin

    def to_depth(self, bins: Floats) -> Floats:
        return self.offset_m + bins * self.metres_per_bin

    def sweeps(self, rows: Rows) -> Floats:
        return rows.derived("sweeps", lambda: _row_by_row(rows.matrix(self.columns, np.float32)))

    def spectra(self, rows: Rows) -> Floats:
        """(rows, bins) magnitudes."""

        def compute() -> Floats:
            parts = in_parts(np.arange(len(rows)), SWEEPS_AT_ONCE)
            return np.concatenate([self.magnitudes(self.sweeps(rows)[part]) for part in parts])

        return rows.derived("spectra", compute)

    def with_band_of(self, sweeps: Floats, others: Floats, band: slice) -> Floats:
        """`sweeps`, with the echoes in one band of bins taken from `others`."""
        change = others - sweeps if self.signal == "spectrum" else np.fft.rfft(others - sweeps)
        change[:, : band.start] = change[:, band.stop :] = 0
        mixed = sweeps + (change if self.signal == "spectrum" else np.fft.irfft(change, self.samples))
        return np.asarray(np.clip(mixed, 0, 2**self.bits - 1), dtype=np.float32)

    def magnitudes(self, sweeps: Floats) -> Floats:
        return np.abs(sweeps if self.signal == "spectrum" else self.transforms(sweeps)[1]) + np.float32(TINY)

    def transforms(self, sweeps: Floats) -> tuple[Complex, Complex]:
        """A beat signal's, plain and under a Hann taper, without which the clutter's side lobes would bury the echo."""
        plain = np.fft.rfft(sweeps)
        plain[:, 0] = 0  # the converter's midpoint
        tapered = 0.5 * plain[:, :-1] - 0.25 * plain[:, 1:]
        tapered[:, 1:] -= 0.25 * plain[:, :-2]
        return plain, tapered


def _row_by_row(sweeps: Floats) -> Floats:
    return sweeps if sweeps.strides[1] == sweeps.itemsize else np.ascontiguousarray(sweeps)


def radar_numbers(rows: Rows) -> Ints:
    return rows.derived("radar", lambda: rows.column("radar").astype(np.int64))


def refine(magnitudes: Floats, peak: Ints) -> Floats:
    """Each row's peak to a fraction of a bin, by a parabola through three log magnitudes."""
    around = np.clip(peak[:, None] + np.arange(-1, 2), 0, magnitudes.shape[1] - 1)
    before, top, after = np.log(np.take_along_axis(magnitudes, around, axis=1).astype(np.float64) + TINY**2).T
    return np.asarray(peak + np.clip((after - before) / (2 * np.maximum(2 * top - before - after, TINY)), -0.5, 0.5))
