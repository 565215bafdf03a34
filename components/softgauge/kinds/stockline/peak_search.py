"""The classical method, and the naive rule: a band-pass FIR, the highest peak, and a Kalman filter."""

from typing import Self

import numpy as np

from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor import Estimate, Model, Training
from softgauge.core.stored import Numbers
from softgauge.kinds.stockline.radar import Radars, radar_numbers, refine

TAPS_PER_SAMPLE = 136 / 1024  # the middle of the paper's Table 2
PASS_MARGIN_M = 0.3
NOISE_RATIOS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # process variance over measurement variance


class FirKalman(Model):
    format = "fir-kalman/1"
    radars: Radars
    gains: dict[int, Numbers]  # each radar's FIR, as its gain in every bin
    noise_ratio: float

    @classmethod
    def fit(cls, radars: Radars, training: Training) -> Self:
        """Puts each radar's pass band around its training depths, and tunes the Kalman filter for the least error."""
        train_rows, depth = training.train_rows, training.labels.values[:, 0]
        radar = radar_numbers(training.rows)[train_rows]
        gains = {int(number): _band_pass(radars, depth[train_rows[radar == number]]) for number in np.unique(radar)}
        options = [cls(radars=radars, gains=gains, noise_ratio=ratio) for ratio in NOISE_RATIOS]
        peaks = options[0].peaks(training.rows)
        return min(options, key=lambda option: np.abs(option._track(peaks, training.rows) - depth)[train_rows].mean())

    def peaks(self, rows: Rows) -> Floats:
        """Peak search after the FIR alone, in metres."""
        depth = np.full(len(rows), np.nan)
        for number, gain in self.gains.items():
            own = radar_numbers(rows) == number
            filtered = self.radars.spectra(rows)[own] * gain.astype(np.float32)
            depth[own] = self.radars.to_depth(refine(filtered, filtered.argmax(axis=1)))
        return depth

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        return Estimate(self._track(self.peaks(rows), rows)[asked, None])

    def _track(self, peaks: Floats, rows: Rows) -> Floats:
        depth = np.empty(len(peaks))
        for run in rows.history.runs():
            depth[run] = kalman(peaks[run].tolist(), self.noise_ratio)
        return depth


def kalman(peaks: list[float], noise_ratio: float) -> list[float]:
    """The textbook filter for a random walk. Variances are in units of the measurement's."""
    state, variance = peaks[0], 1.0
    track = [state]
    for peak in peaks[1:]:
        gain = (variance + noise_ratio) / (variance + noise_ratio + 1)
        state, variance = state + gain * (peak - state), gain
        track.append(state)
    return track


def _band_pass(radars: Radars, depths: Floats) -> Floats:
    from scipy.signal import firwin, freqz

    band = radars.band(float(depths.min()) - PASS_MARGIN_M, float(depths.max()) + PASS_MARGIN_M)
    taps = int(2 * radars.bins * TAPS_PER_SAMPLE) | 1
    kernel = firwin(taps, [band.start, band.stop - 1], window="blackmanharris", pass_zero=False, fs=2 * radars.bins)
    return np.abs(freqz(kernel, worN=radars.bins)[1])
