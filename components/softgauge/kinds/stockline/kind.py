from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import median

import numpy as np
import pandas as pd
from pydantic import Field

from softgauge.candidates.tabular import tabular_candidates
from softgauge.core import rules
from softgauge.core.arrays import Floats, Ints, in_parts
from softgauge.core.rows import RUN, Rows, RunIndex
from softgauge.core.sensor import (
    STUCK_ROWS,
    Candidate,
    Choice,
    Export,
    Kind,
    Labels,
    Model,
    Origin,
    Params,
    Range,
    Schema,
    Sections,
    Simulation,
    Slice,
    Space,
    Training,
)
from softgauge.core.settings import LabelDelaySettings
from softgauge.features.vectors import Features
from softgauge.kinds.stockline import drafting, track
from softgauge.kinds.stockline.peak_search import FirKalman
from softgauge.kinds.stockline.radar import SWEEPS_AT_ONCE, TINY, Radars, radar_numbers
from softgauge.kinds.stockline.sequence import EncoderDecoder
from softgauge.kinds.stockline.simulator import simulate_furnace

CNN_LSTM_SPACE: Space = {
    "view": Choice(("sweep", "spectrum")),
    "hidden": Choice((128, 64)),
    "overlap": Choice((True, False)),
    "dropout": Range(0.0, 0.5, 0.1),
    "updates": Range(300, 4000, 800, log=True),
    "learning_rate": Range(5e-4, 1e-2, 3e-3, log=True),
    "weight_decay": Range(1e-6, 5e-3, 5e-4, log=True),
}
GAP_INTERVALS = 10  # a pause this many times a radar's recent interval ends its run
RECENT_INTERVALS = 9
ENOUGH_REFERENCES = 500
STRENGTHS = ("the sweep's strength", "the sweep's noise")


def _strengths(sweeps: Floats) -> Floats:
    """Echoes change slowly from one sample to the next, so second differences are mostly noise."""
    return np.column_stack([sweeps.std(axis=1), np.abs(np.diff(sweeps, 2)).mean(axis=1)])


class StocklineSettings(LabelDelaySettings):
    radars: Radars = Radars()
    window: int = Field(default=72, ge=1, le=1000)  # T


class Stockline(Kind[StocklineSettings]):
    settings_type = StocklineSettings
    models = (FirKalman,)
    naive_rule = "FIR + Kalman peak search"
    unit_name = "rounds of sweeps"
    default_holdout = (50, 1000)
    slice_groups = ("radar", "distorted")
    flag_column = "p_distorted"
    simulated_rows = 12_000
    folds = 1  # sweeps are plentiful, and each fold would need an echo finder of its own

    @property
    def quantity(self) -> str:
        return "depth (m)"

    def own_schema(self) -> Schema:
        samples = tuple(self.settings.radars.columns)
        return Schema(inputs=samples, keys=("radar",), labels=("depth_m", "distorted"), input_dtype="float32")

    def rules(self) -> list[rules.Rule]:
        radars = self.settings.radars
        deepest = round(radars.offset_m + radars.bins * radars.metres_per_bin, 1)
        return [
            *rules.enough_rows(100 * radars.count),
            rules.between("radar", 1, radars.count, "The radars that the furnace has."),
            rules.rule(
                "expect_column_unique_value_count_to_be_between",
                "Radars that report",
                "warning",
                column="radar",
                min_value=radars.count,
            ),
            rules.between("samples_missing", None, 0, "Coverage: a sweep has all its samples."),
            rules.between("sample_min", 0, None, "The converter's lowest count."),
            rules.between("sample_max", None, 2**radars.bits - 1, "The converter's highest count."),
            rules.between("sample_span", 2, None, "A flat sweep is a dead radar.", mostly=0.8),
            rules.between("depth_m", 0, deepest, "A reference depth within the radar's reach."),
            rules.rule(
                "expect_column_values_to_be_in_set", "0 or 1.", column="distorted", value_set=[0, 1], mostly=0.95
            ),
        ]

    def measures(self, rows: Rows) -> dict[str, Floats]:
        # Four summaries, since a rule for each of a thousand samples would take GX ten seconds.
        samples = rows.matrix(self.schema.inputs, np.float32)
        low, high = np.fmin.reduce(samples, axis=1), np.fmax.reduce(samples, axis=1)
        missing = np.isnan(samples).sum(axis=1)
        summary = {"samples_missing": missing, "sample_min": low, "sample_max": high, "sample_span": high - low}
        return {name: values.astype(np.float64) for name, values in summary.items()}

    def transmitters(self, table: pd.DataFrame) -> list[str]:
        return []  # a dead radar's sweep is flat, which the suite sees

    def guarded(self, columns: Sequence[str]) -> list[str]:
        return list(STRENGTHS)

    def guarded_readings(self, rows: Rows, names: Sequence[str]) -> Floats:
        def strengths(new: Ints) -> list[Floats]:
            parts = (self.settings.radars.sweeps(rows)[part] for part in in_parts(new, SWEEPS_AT_ONCE))
            return [np.log(np.concatenate([*map(_strengths, parts)]) + TINY, dtype=np.float64)]

        return rows.per_row(STRENGTHS, np.arange(len(rows)), strengths)[0][:, [*map(STRENGTHS.index, names)]]

    def run_numbers(self, rows: Rows, recent: Rows | None = None) -> Ints:
        both = [recent, rows] if recent else [rows]
        time, radar = np.concatenate([each.time for each in both]), np.concatenate([*map(radar_numbers, both)])
        new = np.arange(len(time) - len(rows), len(time))
        sweeps = RunIndex(radar).back(new, np.arange(RECENT_INTERVALS + 2))  # of the same radar, newest first
        intervals = time[sweeps[:, :-1]] - time[sweeps[:, 1:]]  # 0 before its first
        earlier = np.sort(intervals[:, 1:], axis=1).tolist()
        runs = recent.values(RUN).tolist() if recent else []
        newest = max(runs, default=-1)
        for last, interval, usual in zip(sweeps[:, 1].tolist(), intervals[:, 0].tolist(), earlier, strict=True):
            usual = usual[usual.count(0) :]
            is_long = usual and interval > GAP_INTERVALS * usual[0]  # which spares most sweeps the median
            if not interval or (is_long and interval > GAP_INTERVALS * median(usual)):
                runs.append(newest := newest + 1)
            else:
                runs.append(runs[last])
        return np.array(runs[len(time) - len(rows) :], dtype=np.int64)

    @property
    def memory(self) -> tuple[int, int]:
        streams = self.settings.radars.count + 8  # room for mistyped numbers
        return streams, max(self.settings.window, len(track.LAGS), RECENT_INTERVALS, STUCK_ROWS) + 3

    def label(self, rows: Rows) -> Labels:
        from softgauge.kinds.stockline.derived_labels import derive

        radars = self.settings.radars
        depth, flags, known_at = rows.column("depth_m"), rows.column("distorted"), rows.time
        # With enough references, an unreferenced sweep gets no label: the tracker's errors would dilute the truth.
        has_depths, has_flags = (
            np.isfinite(given).sum() >= min(ENOUGH_REFERENCES, len(rows) / 2) for given in (depth, flags)
        )
        if not (has_depths and has_flags):
            tracked, weak, known_at = derive(radars, rows)
            depth = depth if has_depths else np.where(np.isnan(depth), tracked, depth)
            flags = flags if has_flags else np.where(np.isnan(flags), weak, flags)

        tracker = radars.model_dump(mode="json", include={"metres_per_bin", "offset_m", "search_m"})
        definition = {"depth": "reference"} if has_depths else {"depth": "derived", **tracker}
        unit = np.arange(len(rows)) // radars.count  # radars take turns, so that many sweeps are one round
        origin: Origin = "reference" if has_depths else "derived"
        return Labels(depth[:, None], np.isfinite(depth), known_at, unit, definition, origin, flags)

    def own_candidates(self) -> list[Candidate]:
        radars = self.settings.radars

        def cnn_lstm(training: Training, params: Params) -> Model:
            from softgauge.kinds.stockline.fit_cnn_lstm import fit_cnn_lstm

            return fit_cnn_lstm(radars, self.settings.window, training, params)

        def features(training: Training, params: Params) -> Features:
            from softgauge.kinds.stockline.fit_track import fit_track

            return training.shared("track", partial(fit_track, radars, self.settings.search.budget, training))

        cheap = tabular_candidates(track.TrackRegression, features, track.SPACE)
        return [*cheap, Candidate("cnn-lstm", cnn_lstm, CNN_LSTM_SPACE, costly=True, model=EncoderDecoder)]

    def naive(self, training: Training) -> Model:
        return FirKalman.fit(self.settings.radars, training)

    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]:
        radar = holdout["radar"].to_numpy()
        missed = Slice("distorted", "distorted sweeps missed", np.ones(len(radar), dtype=bool), measure="missed flags")
        return [*(Slice("radar", f"radar {number}", radar == number) for number in np.unique(radar)), missed]

    def signals(self, table: pd.DataFrame) -> pd.DataFrame:
        """For each radar, the strength of its whole signal and of its noise, as logarithms."""
        radars, radar = self.settings.radars, table["radar"].to_numpy()
        rows = Rows(table)
        strengths = {"signal": radars.sweeps(rows).std(axis=1), "noise floor": np.median(radars.spectra(rows), axis=1)}
        return pd.DataFrame(
            {
                f"radar {number}'s {name}": np.where((radar == number) & (values > 1e-3), np.log(values + 1e-9), np.nan)
                for number in range(1, radars.count + 1)
                for name, values in strengths.items()
            },
            index=table.index,
        )

    def substituted(self, table: pd.DataFrame, other: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """Single samples mean nothing, so the inputs here are the echoes from each stretch of range."""
        radars = self.settings.radars
        ours, theirs = (rows[radars.columns].to_numpy() for rows in (table, other))
        for nearest, farthest in pairwise(np.linspace(0, radars.search_m[1], 9)):
            sweeps = radars.with_band_of(ours, theirs, radars.band(nearest, farthest))
            mixed = pd.concat([table[self.schema.row_name], pd.DataFrame(sweeps, columns=radars.columns)], axis=1)
            yield f"echoes from {nearest:g} to {farthest:g} m", mixed

    @classmethod
    def export_schema(cls) -> Schema:
        return replace(super().export_schema(), inputs=(), open_ended=True)  # the number of samples is not known yet

    @classmethod
    def draft(cls, export: Export) -> Sections:
        return {"radars": drafting.radars(export.table)}

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        return simulate_furnace(simulation, self.settings.radars)
