from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from softgauge import rules
from softgauge.errors import Refused
from softgauge.kinds.estimate import models
from softgauge.kinds.estimate.correction import Correction
from softgauge.kinds.point_network import SCTCN_SPACE
from softgauge.kinds.regression import regression_candidates, require_examples
from softgauge.kinds.series.faults import implausible
from softgauge.kinds.series.inputs import Series
from softgauge.kinds.series.kind import DSTED_SPACE, SeriesKind, SeriesSettings
from softgauge.kinds.series.lags import LagFeatures
from softgauge.kinds.series.simulator import simulate_process
from softgauge.rows import Rows
from softgauge.sensor import Candidate, Choice, Labels, Layout, Model, Params, Range, Simulation, Slice, Training
from softgauge.settings import Duration, duration

SPACE: dict[str, Range | Choice] = {
    "lags": Range(1, 48, 12, log=True),
    "penalty": Range(1e-5, 30.0, 1e-2, log=True),
    "lag_decay": Range(0.0, 2.0, 0.0),
    "level_penalty": Range(1e-3, 10.0, 0.1, log=True),
}
CORRECTION_SPACE = {"correction_labels": Range(1.0, 300.0, 20.0, log=True)}  # the half-life, in labels
LARGEST_CORRECTION = 3  # standard deviations of the target


class EstimateSettings(SeriesSettings):
    period: Duration
    target: str
    label_delay: Duration | None = None  # None: labels are never used at prediction

    @model_validator(mode="after")
    def _target_is_no_input(self) -> Self:
        if self.target in (self.inputs or ()):
            raise ValueError(f"the target {self.target!r} cannot be an input; set label_delay to use its past")
        return self


class Estimating(SeriesKind[EstimateSettings]):
    settings_type = EstimateSettings
    models = (models.CorrectedRegression, models.CorrectedWindows, models.CorrectedPoints, models.CorrectedUsual)
    naive_rule = "the mean, or the last known label"
    default_holdout = (30, 4000)
    slice_groups = ()

    @property
    def quantity(self) -> str:
        return self.settings.target

    def own_layout(self) -> Layout:
        target, inputs = (self.settings.target,), self.settings.inputs
        late = target if self.settings.label_delay else ()
        return Layout(tuple(dict.fromkeys(inputs or ())), labels=target, late_labels=late, open_ended=inputs is None)

    def rules(self) -> list[rules.Rule]:
        coverage = (rules.present(name, rules.HELD_COVERAGE) for name in self.layout.inputs)
        labelled = rules.rule(
            "expect_column_unique_value_count_to_be_between",
            "Different labels",
            column=self.settings.target,
            min_value=2,
        )
        return [*rules.enough_rows(100), labelled, *coverage]

    def faults(self, table: pd.DataFrame, *, two_sided: bool) -> dict[str, pd.DataFrame]:
        labels = table.filter([self.settings.target])
        return super().faults(table, two_sided=two_sided) | {
            "implausible": pd.DataFrame(
                {name: implausible(values) for name, values in labels.items()}, index=table.index
            )
        }

    def repair(self, table: pd.DataFrame, suspect: Mapping[str, pd.DataFrame], *, two_sided: bool) -> pd.DataFrame:
        believed = {str(name): table[str(name)].mask(wrong) for name, wrong in suspect["implausible"].items()}
        return super().repair(table.assign(**believed), suspect, two_sided=two_sided)

    def complete(self, measured: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
        return held

    def label(self, rows: Rows) -> Labels:
        values = rows.column(self.settings.target)
        scored = np.isfinite(values)
        unit = np.cumsum(scored) - scored  # a sparse label, with the rows that lead up to it
        definition = {"target": self.settings.target} | self.timing()
        return Labels(values[:, None], scored, self.known_at(rows), unit, definition, "reference")

    def candidates(self) -> list[Candidate]:
        def features(training: Training, params: Params) -> LagFeatures:
            return LagFeatures(series=self._series(training), named=[], lags=params["lags"], horizon=1)

        def dsted(training: Training, params: Params) -> Model:
            from softgauge.kinds.series.fit_dsted import fit_dsted

            return models.CorrectedWindows(
                **dict(fit_dsted(self._series(training), self.settings.window, training, params))
            )

        def sctcn(training: Training, params: Params) -> Model:
            from softgauge.kinds.fit_sctcn import fit_sctcn

            return fit_sctcn(
                models.CorrectedPoints, models.RowVector.of(self._series(training), training), training, params
            )

        plain = regression_candidates(models.CorrectedRegression, features, SPACE)
        plain += [Candidate("sctcn-lightgbm", sctcn, SCTCN_SPACE), Candidate("dsted", dsted, DSTED_SPACE)]
        if not self.settings.label_delay:
            return plain
        return [replace(c, fit=partial(self._fit_corrected, c), space={**c.space, **CORRECTION_SPACE}) for c in plain]

    def naive(self, training: Training) -> Model:
        usual = float(training.labels.values[training.taught].mean())
        return models.CorrectedUsual(value=usual, correction=self._correction(training, 0.5))

    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]:
        return []

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        return simulate_process(simulation, self.period, self.settings.target, self.layout.inputs)

    def _series(self, training: Training) -> Series:
        require_examples(training.taught)
        usual = float(training.labels.values[training.taught].mean())
        series = Series.of(training, self.offered_inputs(training.rows), usual)
        if not series.columns:
            raise Refused(
                "No input both varies and is present on nearly all labelled rows.",
                "Check `hold`, or `exclude` the outages.",
            )
        return series

    def _fit_corrected(self, candidate: Candidate, training: Training, params: Params) -> Model:
        correction = self._correction(training, params["correction_labels"])
        return candidate.fit(training, params).model_copy(update={"correction": correction})

    def _correction(self, training: Training, labels: float) -> Correction | None:
        if not self.settings.label_delay:
            return None
        require_examples(training.taught)
        return Correction(
            target=self.settings.target,
            delay_s=duration(self.settings.label_delay).total_seconds(),
            half_life_s=labels * float(np.median(np.diff(training.rows.time[training.taught]))) / 1e9,
            largest=LARGEST_CORRECTION * float(training.labels.values[training.taught].std()),
        )
