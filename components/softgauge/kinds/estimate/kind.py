from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from softgauge.candidates import lags
from softgauge.candidates.point_network import SCTCN_SPACE
from softgauge.candidates.tabular import tabular_candidates
from softgauge.candidates.windowed import WindowedNetwork
from softgauge.core import rules
from softgauge.core.arrays import Floats, Ints, Mask, any_of
from softgauge.core.label_delay import LabelDelay
from softgauge.core.rows import Rows
from softgauge.core.sensor import (
    Candidate,
    Choice,
    Export,
    Labels,
    Model,
    Params,
    Schema,
    Sections,
    Simulation,
    Training,
    require_examples,
)
from softgauge.core.settings import Duration, LabelDelaySettings
from softgauge.data.process_simulator import simulate_process
from softgauge.data.screened import BLANKED, BLANKED_LABEL
from softgauge.errors import Refused
from softgauge.features import series_drafting
from softgauge.features.lagged_inputs import LaggedInputs
from softgauge.features.series import LEAST_COVERAGE, Series, live_inputs
from softgauge.features.series_kind import DSTED_SPACE, SeriesKind, SeriesSettings
from softgauge.io.readers.times import utc_times
from softgauge.kinds.estimate import models

LEAST_PRESENT = 0.5  # of the labelled rows
CLOCKS_DIFFER = 1 / 60  # of a period: a label stamped this little before its end was meant for it
USUAL_STEPS = 9  # between the last rows, whose median stands for a period


class EstimateSettings(SeriesSettings, LabelDelaySettings):
    period: Duration | None = None  # None: rows keep their own times
    target: str
    max_lag: int = Field(default=300, ge=0, le=2000)  # rows back, in which dead times are looked for

    @model_validator(mode="after")
    def _target_is_no_input(self) -> Self:
        if self.target in (self.inputs or ()):
            raise ValueError(f"the target {self.target!r} cannot be an input; set label_delay to use its past")
        return self

    @model_validator(mode="after")
    def _has_periods_to_shift_or_bridge(self) -> Self:
        if self.period is None and (self.offset or self.bridge):
            raise ValueError("`offset` and `bridge` need a `period`")
        return self


class Estimating(SeriesKind[EstimateSettings]):
    settings_type = EstimateSettings
    naive_half_lives = (0.5,)

    def own_schema(self) -> Schema:
        target, inputs = (self.settings.target,), self.settings.inputs
        return Schema(tuple(dict.fromkeys(inputs or ())), labels=target, open_ended=inputs is None)

    def rules(self) -> list[rules.Rule]:
        coverage = (rules.present(name, rules.HELD_COVERAGE) for name in self.schema.inputs)
        labelled = rules.rule(
            "expect_column_unique_value_count_to_be_between",
            "Different labels",
            column=self.settings.target,
            min_value=2,
        )
        return [*rules.enough_rows(100), labelled, *coverage]

    @property
    def takes_labels_alone(self) -> bool:
        return not self.period_ns

    def labels_alone(self, rows: Rows) -> Mask:
        if not (rows.has(self.settings.target) and any_of(alone := np.isfinite(rows.column(self.settings.target)))):
            return super().labels_alone(rows)
        if self.period_ns and not any_of(alone := alone & ~self._ends_a_period(rows.time)):
            return alone
        if not (readings := self.schema.readings_among(rows.names)):  # the naive rule reads none, and answers every row
            return super().labels_alone(rows)
        return np.asarray(alone & np.isnan(rows.matrix(readings)).all(axis=1))

    def _ends_a_period(self, times: Ints) -> Mask:
        return np.asarray(self.period_ends(times) - times < CLOCKS_DIFFER * self.period_ns)

    def rows_of_labels(self, labels: Ints, readings: Ints) -> tuple[Ints, Mask]:
        """That of the newest readings at or before the label, if they are recent enough to be held until then."""
        rows, has_row = super().rows_of_labels(labels, readings)
        is_own = self._ends_a_period(labels)
        if not len(readings):
            return rows, is_own
        newest = np.searchsorted(readings, labels, side="right") - 1
        step: Ints | Floats | int = self.period_ns
        if not self.period_ns:
            step = np.median(-np.diff(readings[np.maximum(newest[:, None] - np.arange(USUAL_STEPS + 1), 0)]), axis=1)
        has_row = (newest >= 0) & (
            labels - readings[newest] <= (1 + max(self.settings.hold, self.settings.bridge)) * step
        )
        return np.where(is_own, rows, self.period_ends(readings[newest])), is_own | has_row

    def align(self, table: pd.DataFrame) -> pd.DataFrame:
        """A label on a row of its own joins the inputs as they stood at its time."""
        # Screening has blanked some values by now, and must get the same rows as if it had not.
        noted = {note: table[note] != "" for note in (BLANKED, BLANKED_LABEL) if note in table}
        rows = Rows(table)
        if BLANKED_LABEL in noted:
            rows = rows.assign(
                **{self.settings.target: table[self.settings.target].mask(noted[BLANKED_LABEL], 0).to_numpy()}
            )
        if not any_of(alone := self.labels_alone(rows) & ~np.asarray(noted.get(BLANKED, False))):
            return super().align(table)
        ends, kept = self.period_ends(rows.time).copy(), ~alone
        ends[alone], kept[alone] = self.rows_of_labels(rows.time[alone], rows.time[~alone])
        return self.means_by(table[kept], pd.Series(utc_times(ends), table.index, name="time")[kept])

    def complete(self, measured: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
        return held

    def label(self, rows: Rows) -> Labels:
        labels = super().label(rows)
        known_at = np.maximum(self.known_at(rows), LabelDelay.of(self.label_delay_s).known_at(rows.time))
        return replace(labels, known_at=known_at, definition=labels.definition | self.timing())

    @property
    def max_lag(self) -> int:
        return self.settings.max_lag

    @property
    def learns(self) -> bool:
        return self.label_delay_s is not None and self.learning.mode == "auto"

    def learning_inputs(self, rows: Rows, labelled: Ints) -> list[str]:
        """A filter copes with blanks, so it also reads an analyser that is often away."""
        return live_inputs(rows.table[sorted(self.offered_inputs(rows))].iloc[labelled], LEAST_PRESENT)

    def own_candidates(self) -> list[Candidate]:
        def features(training: Training, params: Params) -> lags.LagFeatures:
            series = self._series(training)
            dead_times = self._dead_times(series.columns, training) if params.get("dead_times") else None
            return lags.LagFeatures.of(series, 1, self.settings.window, training, params, dead_times)

        def dsted(training: Training, params: Params) -> Model:
            from softgauge.candidates.fit_dsted import fit_dsted

            return fit_dsted(self._series(training), self.settings.window, training, params)

        def sctcn(training: Training, params: Params) -> Model:
            from softgauge.candidates.fit_sctcn import fit_sctcn

            return fit_sctcn(models.RowNetwork, models.RowVector.of(self._series(training), training), training, params)

        space = {**lags.space(self.settings.window, own_past=False), "dead_times": Choice((True, False))}
        return [
            *tabular_candidates(lags.LagRegression, features, space),
            Candidate("sctcn-lightgbm", sctcn, SCTCN_SPACE, costly=True, model=models.RowNetwork),
            Candidate("dsted", dsted, DSTED_SPACE, costly=True, model=WindowedNetwork),
        ]

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        return simulate_process(
            simulation, self.period or pd.Timedelta(hours=1), self.settings.target, self.schema.inputs
        )

    @classmethod
    def draft(cls, export: Export) -> Sections:
        timing = [] if series_drafting.is_uneven(export) else series_drafting.timing(export)
        columns = series_drafting.target_and_inputs(export, may_be_sparse=True)
        return {
            "": [
                *timing,
                *columns,
                ("# label_delay", "24h", "the model then learns from each label once it is this old"),
            ]
        }

    def _dead_times(self, names: list[str], training: Training) -> LaggedInputs | None:
        def search() -> LaggedInputs | None:
            labels = training.labels.values[:, 0]
            labelled = np.flatnonzero(training.allowed & np.isfinite(labels))
            found = LaggedInputs.search(training.rows, names, labelled, labels[labelled], self.period_ns, self.max_lag)
            return found.with_terms(found.terms) if found.terms else None

        return training.shared(("dead times", *names), search)

    def _series(self, training: Training) -> Series:
        require_examples(training.train_rows)
        usual = float(training.labels.values[training.train_rows].mean())
        offered = self.offered_inputs(training.rows)
        if self.learns:  # the filters read an analyser that is often away, so no estimate need wait for it
            inputs = training.rows.table[offered].iloc[training.train_rows]
            offered = live_inputs(inputs, LEAST_COVERAGE, fewest=1e-9) or offered
        series = Series.of(training, offered, usual)
        if not series.columns:
            raise Refused(
                "No input both varies and is present on nearly all labelled rows.",
                "Check `hold`, or `exclude` the outages.",
            )
        return series
