"""Features for the tabular candidates: a radar's recent readings, and the other radars', relative to a simple track.

Nearly all are differences of positions, so what is learnt at one depth holds at another.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from softgauge.candidates.regression import NetworkRefiner, Regression
from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.core.rows import Rows
from softgauge.core.sensor import Params, Range, Space
from softgauge.features.vectors import Design, Features
from softgauge.kinds.stockline.echoes import Echoes, Readings
from softgauge.kinds.stockline.radar import radar_numbers

SPACE: Space = {"penalty": Range(1e-6, 0.1, 1e-4, log=True)}
LAGS = np.arange(40)
SPANS = np.array([1.5, 0.7, 3, 6, 12, 24])  # of the running means, in sweeps; the first is the simple track
DECAY = np.exp(-LAGS[:, None] / SPANS)
SINGLY = 10  # how many recent sweeps each get their own features
NEIGHBOURS = 8  # the other radars' sweeps that are read, at most
FILTERED = 16  # sweeps that the grid filters run over
FILTERS = ((0.5, 0.03), (0.3, 0.003))  # the usual move in bins, and the chance of a jump
ALONE_SHARE = 0.08  # of training sweeps shown without the other radars
FEWEST_EARLIER = 2
WIDEST_BINS = 5.0  # of the filter's standard deviation, beyond which the echo counts as lost
EDGE_M = 0.6
RESTLESS_BINS = 3  # a burden does not move so far at most sweeps, but clutter does
FAINT_SWEEPS = 5  # the finder always names some bin, even where the band holds only noise


class TrackFeatures(Features):
    echoes: Echoes
    count: int  # of features
    classifier: NetworkRefiner | None = None  # absent only while it is being trained

    def design(self, rows: Rows, asked: Ints, compact: bool = False) -> Design:
        """Cached, because a blend's members and a search's trials all need the same matrix."""
        key = ("design", self.echoes.digest, self.classifier is None, asked.tobytes())
        return rows.derived(key, lambda: self.described(rows, asked, np.zeros(len(asked), dtype=bool)))

    def lesson(self, rows: Rows, train_rows: Ints, compact: bool = False) -> Design:
        """The training matrix, with the other radars hidden for some sweeps. It is cached for all trials."""
        alone = train_rows % 97 < 97 * ALONE_SHARE
        key = ("lesson", self.echoes.digest, train_rows.tobytes())
        return rows.derived(key, lambda: _single_precision(self.described(rows, train_rows, alone)))

    def described(self, rows: Rows, asked: Ints, alone: Mask) -> Design:
        bands, read = self.echoes.bands, self.echoes.read(rows)
        slot, earlier = read.slot[asked], rows.history.back(asked, LAGS)
        places, weights = _window(rows, read, asked)
        means, mass = _running_means(places, weights)
        track, before = means[:, :1], _running_means(places[:, 1:], weights[:, 1:] + 1e-9)[0][:, :1]
        surprise = places[:, :1] - before
        near = (before.round().astype(int) + np.arange(-2, 3)) % bands.width
        filtered, spread = _filtered(read.chances[earlier[:, :FILTERED]], weights[:, :FILTERED] > 0)
        others, has_others = _from_others(rows, read, asked, alone, places, weights, track)
        matrix = np.hstack(
            [
                places[:, :SINGLY] - track,
                (places[:, :SINGLY] - track) * (weights / mass[:, :1])[:, :SINGLY],
                np.log(weights[:, :6] + 0.01),
                means[:, 1:] - track,
                np.log(mass),
                read.distortion[earlier[:, :3]],
                *(surprise, np.abs(surprise), np.abs(surprise) * np.sqrt(weights[:, :1])),
                read.levels[asked[:, None], near],  # a faint echo where the track expects one
                *(filtered - track, np.log(spread + 0.1)),
                others,
                track - bands.usual[slot, None],  # a charge comes when the level is low
                slot[:, None] == np.arange(len(bands.numbers)),
            ]
        )
        distorted: Floats = np.zeros(len(asked))
        if self.classifier is not None and len(asked):
            distorted = (1 + np.tanh(self.classifier(matrix)[:, 0] / 2)) / 2
        reach = bands.width / 2 - EDGE_M / bands.radars.metres_per_bin
        lost = (spread[:, 0] > WIDEST_BINS) | (np.abs(track[:, 0] - bands.width / 2) > reach)
        lost |= read.is_faint[earlier[:, :FAINT_SWEEPS]].mean(axis=1) > 0.5
        jumps = (np.abs(np.diff(places[:, :SINGLY])) > RESTLESS_BINS).sum(axis=1)
        lost |= 2 * jumps > (weights[:, 1:SINGLY] > 0).sum(axis=1)
        doubtful = quality_flags(rows, asked, distorted, slot < 0) | {
            "no clear echo near the depths that the model was trained on": lost,
            "the other radars have no recent sweep": ~has_others & (len(bands.numbers) > 1),
        }
        depth = np.where(slot[:, None] < 0, np.nan, bands.radars.to_depth(bands.start[slot, None] + track))
        return Design(matrix, depth, doubtful, distorted)

    def groups(self, compact: bool = False) -> Ints:
        return np.arange(self.count)

    def penalties(self, params: Params) -> Floats:
        return np.full(self.count, params["penalty"])


def quality_flags(rows: Rows, asked: Ints, distorted: Floats, unknown_radar: Mask) -> dict[str, Mask]:
    return {
        "the model was not trained on this radar": unknown_radar,
        "the sweep is distorted": distorted >= 0.5,
        "too few sweeps since this radar's last pause": rows.history.position[asked] < FEWEST_EARLIER,
    }


def _single_precision(design: Design) -> Design:
    return replace(design, matrix=design.matrix.astype(np.float32))


def _window(rows: Rows, read: Readings, ends: Ints) -> tuple[Floats, Floats]:
    """Echo positions, newest first, and their precisions, which are 0 before the run began."""
    earlier = rows.history.back(ends, LAGS)
    return read.place[earlier], read.precision[earlier] * (rows.history.position[ends, None] >= LAGS)


def _running_means(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    decay = DECAY[: values.shape[1]]
    mass = weights @ decay
    return (values * weights) @ decay / mass, mass


def _from_others(
    rows: Rows, read: Readings, asked: Ints, alone: Mask, places: Floats, weights: Floats, track: Floats
) -> tuple[Floats, Mask]:
    """One burden lies under all radars: the others see its moves sooner, and their noise averages out."""
    radar, previous = radar_numbers(rows), rows.history.back(asked, np.array([1]))
    # Strictly earlier, so that the order of rows with one time stamp cannot matter.
    near = np.searchsorted(rows.time, rows.time[asked])[:, None] - 1 - np.arange(NEIGHBOURS)
    usable, near = near >= 0, np.maximum(near, 0)
    usable &= (rows.time[near] >= rows.time[previous]) & (radar[near] != radar[asked, None]) & (read.slot[near] >= 0)
    usable &= ~alone[:, None]
    needed, where = np.unique(near, return_inverse=True)
    theirs, their_weights = _window(rows, read, needed)
    moves = (theirs - _running_means(theirs, their_weights)[0][:, -1:]) * their_weights

    where, counted = where.reshape(near.shape), usable[:, None, :].astype(float)
    evidence = (counted @ their_weights[where])[:, 0] + 1e-3
    common = (counted @ moves[where])[:, 0] / evidence
    own = _running_means(places - common, weights)[0] + common[:, :1]
    expected = _running_means((places - common)[:, 1:], weights[:, 1:] + 1e-9)[0][:, 3:4] + common[:, :1]
    features = [
        common[:, :1],
        common[:, 1:SINGLY] - common[:, :1],
        _running_means(common, evidence)[0] - common[:, :1],
        np.log(evidence[:, :2] + 0.1),
        own - track,
        ((theirs[:, 0] - theirs[:, 1])[where] * usable)[:, :3],
        places[:, :1] - expected,
        np.abs(places[:, :1] - expected),
    ]
    return np.hstack(features), np.asarray(usable.any(axis=1))


def _filtered(chances: Floats, present: Mask) -> tuple[Floats, Floats]:
    """Bayes filters over the bins, from (asked, lags, bins) newest first: each one's mean and standard deviation."""
    moves, bins = _moves(chances.shape[2]), np.arange(chances.shape[2])
    likelihood = np.where(present[:, :, None], chances + np.float32(1e-4), np.float32(1))
    belief = likelihood[:, -1]
    for lag in range(chances.shape[1] - 2, -1, -1):
        belief = belief @ moves
        belief *= likelihood[:, lag]
        if lag % 3 == 0:  # often enough for float32
            belief /= belief.sum(axis=2, keepdims=True)
    mean: Floats = belief @ bins
    return mean.T, np.sqrt((belief * (bins - mean[:, :, None]) ** 2).sum(axis=2)).T


@cache
def _moves(width: int) -> Floats:
    distance = np.abs(np.arange(width)[:, None] - np.arange(width))
    jump = np.exp(-distance / 4) + 1e-4
    chances = [(1 - rare) * np.exp(-0.5 * (distance / usual) ** 2) + rare * jump / 8 for usual, rare in FILTERS]
    return np.array([each / each.sum(axis=1, keepdims=True) for each in chances], dtype=np.float32)


class TrackRegression(Regression):
    format = "track-regression/1"
    features: TrackFeatures
