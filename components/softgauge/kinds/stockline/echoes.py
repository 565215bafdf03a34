"""Features for the cheap candidates: each sweep's strongest echoes, and the recent track of the trusted ones."""

from __future__ import annotations

from typing import Self

import numpy as np
import pandas as pd

from softgauge.arrays import Floats, Ints, Mask
from softgauge.kinds.regression import Design, Features, Regression, grow_trees, require_examples
from softgauge.kinds.stockline.radar import Radars, radar_numbers, refine
from softgauge.rows import Rows
from softgauge.sensor import Choice, Params, Range, Training
from softgauge.stored import Numbers, Stored, Trees

SPACE: dict[str, Range | Choice] = {"lags": Range(4, 32, 16, log=True), "penalty": Range(1e-5, 0.3, 1e-3, log=True)}
CLASSIFIER = {"objective": "binary", "num_leaves": 15, "learning_rate": 0.15, "max_bin": 63, "lambda_l2": 1.0}
BAND_MARGIN_M = 2.0
ECHO_BINS = 3  # to either side of a peak
COARSE_BANDS = 8
FEWEST_EARLIER = 2
PEAK, CENTROID, SECOND_PEAK, STRENGTH = range(4)  # the first columns of `describe`
DESCRIPTORS = 8 + COARSE_BANDS


class Band(Stored):
    """Where one radar's burden has been, and what that part of its spectrum holds when the burden is elsewhere."""

    start: int
    background: Numbers  # raised beyond the depths seen, where it takes a stronger echo to be believed
    usual_depth: float

    @classmethod
    def of(cls, radars: Radars, spectra: Floats, depths: Floats) -> Self:
        nearest, usual, farthest = np.quantile(depths, [0.001, 0.5, 0.999])
        band = radars.band(nearest - BAND_MARGIN_M, farthest + BAND_MARGIN_M)
        bins = np.arange(band.start, band.stop)
        clear = np.abs(bins - radars.to_bins(depths)[:, None]) > 2 * ECHO_BINS
        seen = clear.sum(axis=0) >= min(20, clear.sum(axis=0).max())
        level = np.sqrt((spectra[:, band] ** 2 * clear).sum(axis=0) / np.maximum(clear.sum(axis=0), 1))
        background = np.interp(bins, bins[seen], level[seen]) if clear.any() else np.ones(len(bins))
        beyond = np.abs(radars.to_depth(bins) - np.clip(radars.to_depth(bins), nearest, farthest))
        return cls(start=band.start, background=background * (1 + beyond) ** 2, usual_depth=usual)

    def describe(self, radars: Radars, spectra: Floats) -> Floats:
        """(sweeps, DESCRIPTORS)."""
        raw = spectra[:, self.start : self.start + len(self.background)]
        contrast = raw / self.background
        bins = np.arange(contrast.shape[1])
        peak = contrast.argmax(axis=1)
        own = np.abs(bins - peak[:, None]) <= ECHO_BINS
        power, others = raw**2 * own, contrast * ~own + 1e-3
        centroid = (power * bins).sum(axis=1) / power.sum(axis=1)
        width = np.sqrt((power * (bins - centroid[:, None]) ** 2).sum(axis=1) / power.sum(axis=1))
        places = [refine(raw, peak), centroid, refine(raw, others.argmax(axis=1))]
        levels = [
            contrast.max(axis=1),
            others.max(axis=1),
            others.mean(axis=1),
            contrast.max(axis=1) / others.max(axis=1),
        ]
        edges = np.geomspace(2, radars.bins, COARSE_BANDS + 1)[:-1].astype(int)
        coarse = np.add.reduceat(spectra, edges, axis=1)
        depths = [radars.to_depth(self.start + place) for place in places]
        return np.column_stack([*depths, *np.log(levels), width, np.log(coarse)])


class Echoes(Stored):
    radars: Radars
    bands: dict[int, Band]

    def describe(self, rows: Rows) -> Floats:
        """(rows, DESCRIPTORS + 4): each sweep alone, then beside the last few. NaN for a radar that training lacked."""

        def compute() -> Floats:
            alone = np.full((len(rows), DESCRIPTORS), np.nan)
            radar = radar_numbers(rows)
            for number, band in self.bands.items():
                alone[radar == number] = band.describe(self.radars, self.radars.spectra(rows)[radar == number])
            recent = alone[:, [PEAK, STRENGTH]][rows.history.back(np.arange(len(rows)), np.arange(1, 8))]
            from_last = alone[:, PEAK] - recent[:, 0, 0]
            return np.column_stack([alone, alone[:, [PEAK, STRENGTH]] - np.median(recent, axis=1), from_last, radar])

        return rows.derived(("echoes", self.model_dump_json()), compute)


class TrackFeatures(Features):
    echoes: Echoes
    distorted: Trees
    misleading: Trees  # distorted, or sound but with its highest peak somewhere else
    lags: int

    @classmethod
    def fit(cls, radars: Radars, training: Training, params: Params) -> Self:
        rows, taught, flags = training.rows, training.taught, training.labels.flags
        assert flags is not None
        require_examples(taught)
        by_radar = pd.Series(taught).groupby(radar_numbers(rows)[taught])
        depth = training.labels.values[:, 0]
        bands = {number: Band.of(radars, radars.spectra(rows)[own], depth[own]) for number, own in by_radar}
        echoes = Echoes(radars=radars, bands=bands)
        described = echoes.describe(rows)
        flagged = np.flatnonzero((training.weights > 0) & np.isfinite(flags))
        checked = training.validation[np.isfinite(flags[training.validation])]
        miss = described[:, PEAK] - depth
        astray = np.abs(miss - np.median(miss[taught])) > ECHO_BINS * radars.metres_per_bin
        classes = np.column_stack([flags, np.maximum(flags, astray)])
        distorted, misleading = grow_trees(
            training,
            (described[flagged], classes[flagged], training.weights[flagged]),
            (described[checked], classes[checked]),
            CLASSIFIER,
            stage="classifier",
            rounds=100,
        )
        return cls(echoes=echoes, distorted=distorted, misleading=misleading, lags=params["lags"])

    def design(self, rows: Rows, asked: Ints) -> Design:
        described, radar = self.echoes.describe(rows), radar_numbers(rows)[asked]
        earlier = rows.history.back(asked, np.arange(self.lags + 1))  # newest first
        needed, where = np.unique(earlier, return_inverse=True)
        misleading = self.misleading(described[needed])[where].reshape(earlier.shape)
        distorted = self.distorted(described[asked])
        usual = pd.Series({number: band.usual_depth for number, band in self.echoes.bands.items()}).reindex(radar)

        # A misleading sweep repeats the trusted one before it.
        peaks = pd.DataFrame(np.where(misleading < 0.5, described[earlier, PEAK], np.nan)).bfill(axis=1).ffill(axis=1)
        track = np.where(peaks.isna(), usual.to_numpy()[:, None], peaks)
        latest = track[:, :1]
        means = np.cumsum(track, axis=1)[:, 1:] / np.arange(2, self.lags + 2)
        places = described[asked, : SECOND_PEAK + 1] - latest
        matrix = np.hstack(
            [
                track[:, 1:] - latest,
                means - latest,
                np.column_stack([np.median(track[:, :span], axis=1) for span in (3, 5)]) - latest,
                places,
                places * (misleading[:, :1] < 0.5),
                latest - usual.to_numpy()[:, None],
                misleading[:, :3],
                np.cumprod(misleading >= 0.5, axis=1).sum(axis=1, keepdims=True),  # sweeps since the last trusted one
                described[asked, STRENGTH : STRENGTH + 5],
                described[earlier[:, 1], STRENGTH, None],
                radar[:, None] == np.array(list(self.echoes.bands)),
            ]
        )
        doubtful = doubts(rows, asked, np.maximum(distorted, misleading[:, 0]), usual.isna().to_numpy())
        return Design(np.nan_to_num(matrix), latest, doubtful, distorted)

    def penalties(self, params: Params) -> Floats:
        return np.array(params["penalty"])


def doubts(rows: Rows, asked: Ints, distorted: Floats, unknown_radar: Mask) -> dict[str, Mask]:
    return {
        "the model was not trained on this radar": unknown_radar,
        "the sweep is distorted": distorted >= 0.5,
        "too few sweeps since this radar's last pause": rows.history.position[asked] < FEWEST_EARLIER,
    }


class TrackRegression(Regression):
    format = "track-regression/1"
    features: TrackFeatures
