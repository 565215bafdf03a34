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
from softgauge.core.arrays import Ints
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
from softgauge.errors import Refused
from softgauge.features import series_drafting
from softgauge.features.lagged_inputs import LaggedInputs
from softgauge.features.series import Series
from softgauge.features.series_kind import DSTED_SPACE, SeriesKind, SeriesSettings
from softgauge.kinds.estimate import models

LEAST_PRESENT = 0.5  # of the labelled rows


class EstimateSettings(SeriesSettings, LabelDelaySettings):
    period: Duration
    target: str
    max_lag: int = Field(default=300, ge=0, le=2000)  # rows back, in which dead times are looked for

    @model_validator(mode="after")
    def _target_is_no_input(self) -> Self:
        if self.target in (self.inputs or ()):
            raise ValueError(f"the target {self.target!r} cannot be an input; set label_delay to use its past")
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
        inputs = rows.table[sorted(self.offered_inputs(rows))].iloc[labelled]
        present = inputs.notna()
        alive = (present.mean() >= LEAST_PRESENT) & (present.tail(len(present) // 4 + 1).mean() >= LEAST_PRESENT)
        return list(inputs.columns[alive & (inputs.max() > inputs.min())])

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
        return simulate_process(simulation, self.period, self.settings.target, self.schema.inputs)

    @classmethod
    def draft(cls, export: Export) -> Sections:
        timing, columns = series_drafting.timing(export), series_drafting.target_and_inputs(export, may_be_sparse=True)
        return {"": [*timing, *columns, ("# label_delay", "24h", "labels this old then correct the model's drift")]}

    def _dead_times(self, names: list[str], training: Training) -> LaggedInputs | None:
        def search() -> LaggedInputs | None:
            labels = training.labels.values[:, 0]
            labelled = np.flatnonzero(training.allowed & np.isfinite(labels))
            found = LaggedInputs.search(training.rows, names, labelled, labels[labelled], self.period_ns, self.max_lag)
            delayed = [term for term in found.terms if term.lag + term.span > 1]
            return found.with_terms(delayed) if delayed else None

        return training.shared(("dead times", *names), search)

    def _series(self, training: Training) -> Series:
        require_examples(training.train_rows)
        usual = float(training.labels.values[training.train_rows].mean())
        series = Series.of(training, self.offered_inputs(training.rows), usual)
        if not series.columns:
            raise Refused(
                "No input both varies and is present on nearly all labelled rows.",
                "Check `hold`, or `exclude` the outages.",
            )
        return series
