"""Depth and distortion where the plant has no reference: the best path through each radar's spectrogram.

The path uses later sweeps too, which live scoring cannot, so it is accurate enough to serve as labels.
It works in chunks, so that no label draws on more than `CHUNK + AHEAD` later sweeps of its radar.
"""

import numpy as np
from scipy.ndimage import median_filter

from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.kinds.stockline.radar import Radars, refine

CHUNK = 32
AHEAD = 16
BEHIND = 1000  # long enough for the burden to have left any one bin
BACKGROUND_SWEEPS = 200
NEIGHBOUR_BINS = 21
TIME_WEIGHT = 0.85
FULL_CONTRAST = 14.0  # contrast is capped here, so that a steady echo beats bursts of clutter
STRAY_BINS = 2.5  # from the neighbouring sweeps' level
STEP_COST = 0.5  # in log magnitude, for each bin that the path moves
WEAK_ECHO = 0.45  # of the usual echo: below it, a sweep is distorted
SMOOTHING = 2  # sweeps to either side


def derive(radars: Radars, rows: Rows) -> tuple[Floats, Floats, Ints]:
    """Return each row's depth, whether it is distorted, and the time of the last sweep that went into both."""
    depth, distorted, known_at = np.empty(len(rows)), np.empty(len(rows)), rows.time.copy()
    spectra = radars.spectra(rows)[:, : radars.searched.stop]
    for run in rows.history.runs():
        for start in range(0, len(run), CHUNK):
            chunk, seen = run[start : start + CHUNK], run[max(start - BEHIND, 0) : start + CHUNK + AHEAD]
            lead_in = min(start, CHUNK)
            background = _background(spectra[seen[:: -(-len(seen) // BACKGROUND_SWEEPS)]])[radars.searched]
            bins, weak = _follow(spectra[run[start - lead_in : start + CHUNK + AHEAD], radars.searched], background)
            own = slice(lead_in, lead_in + len(chunk))
            depth[chunk], distorted[chunk] = radars.to_depth(radars.searched.start + bins[own]), weak[own]
            known_at[chunk] = rows.time[seen[-1]]
    return depth, distorted, known_at


def _background(spectra: Floats) -> Floats:
    """Each bin's background, from its own level at other times (which cancels fixed clutter) and from nearby bins."""
    quiet, usual = np.quantile(spectra, [0.2, 0.6], axis=0)
    return np.asarray(quiet**TIME_WEIGHT * median_filter(usual, NEIGHBOUR_BINS) ** (1 - TIME_WEIGHT))


def _follow(spectra: Floats, background: Floats) -> tuple[Floats, Floats]:
    path = best_path(np.log(np.clip(spectra / background, 1.0, FULL_CONTRAST)), STEP_COST)

    around = np.clip(path[:, None] + np.arange(-1, 2), 0, spectra.shape[1] - 1)
    sweep = np.arange(len(path))
    peak = around[sweep, np.take_along_axis(spectra, around, axis=1).argmax(axis=1)]
    echo = spectra[sweep, peak]
    bins = refine(spectra, peak)
    weak = echo < WEAK_ECHO * np.median(echo)
    track = _smooth(bins, np.flatnonzero(~weak))
    return track, (weak | (np.abs(bins - track) > STRAY_BINS)).astype(float)


def best_path(scores: Floats, step_cost: float) -> Ints:
    """Viterbi: the bins whose scores, less `step_cost` for each bin moved, have the highest sum."""
    slope = step_cost * np.arange(scores.shape[1])
    totals = scores.astype(np.float64)
    for step in range(1, len(totals)):
        # With a cost linear in distance, the best predecessor on each side is a running maximum.
        from_below = np.maximum.accumulate(totals[step - 1] + slope) - slope
        from_above = np.maximum.accumulate((totals[step - 1] - slope)[::-1])[::-1] + slope
        totals[step] += np.maximum(from_below, from_above)
    path = [int(totals[-1].argmax())]
    for earlier in totals[-2::-1]:
        path.append(int((earlier - np.abs(slope - slope[path[-1]])).argmax()))
    return np.array(path[::-1])


def _smooth(bins: Floats, sound: Ints) -> Floats:
    """Bridge the distorted sweeps, then average, though not across the jump of a charge."""
    sweeps = np.arange(len(bins))
    bridged = np.interp(sweeps, sound, bins[sound])
    near = bridged[np.clip(sweeps[:, None] + np.arange(-SMOOTHING, SMOOTHING + 1), 0, len(bins) - 1)]
    same_level = np.abs(near - np.median(near, axis=1, keepdims=True)) <= 2
    return np.asarray((near * same_level).sum(axis=1) / same_level.sum(axis=1))
