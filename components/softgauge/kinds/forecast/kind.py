"""What all forecasts share, and the kind for a target that the plant measures directly."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from softgauge.candidates import lags
from softgauge.candidates.tabular import tabular_candidates
from softgauge.candidates.windowed import WindowedNetwork
from softgauge.core import rules
from softgauge.core.arrays import Floats
from softgauge.core.rows import Rows
from softgauge.core.sensor import (
    UNBOUNDED,
    Bounds,
    Candidate,
    Export,
    Labels,
    Model,
    Origin,
    Params,
    Schema,
    Sections,
    Simulation,
    Slice,
    Training,
)
from softgauge.core.settings import Duration
from softgauge.data.process_simulator import simulate_process
from softgauge.features import series_drafting
from softgauge.features.series import MEASURED, TARGET, LastValue, Series
from softgauge.features.series_kind import DSTED_SPACE, SeriesKind, SeriesSettings
from softgauge.kinds.forecast.feedback import ForecastFeedback


class HorizonSettings(SeriesSettings):
    horizon: int = Field(default=3, ge=1, le=500)


class Forecasting[S: HorizonSettings](SeriesKind[S]):
    """`complete` adds TARGET and MEASURED."""

    models = (LastValue,)
    naive_rule = "the last value"
    default_holdout = (100, 4000)
    slice_groups = ("horizon",)
    derived_columns: ClassVar[tuple[str, ...]] = (TARGET, MEASURED)
    measured_column = MEASURED
    origin: ClassVar[Origin]

    @abstractmethod
    def definition(self) -> dict[str, Any]: ...

    @cached_property
    def output_suffixes(self) -> list[str]:
        return [f"_{step}" for step in range(1, self.settings.horizon + 1)]

    def label(self, rows: Rows) -> Labels:
        horizon = self.settings.horizon
        measured = rows.table[MEASURED].groupby(rows.history.run)
        values = np.column_stack([measured.shift(-step) for step in range(1, horizon + 1)])
        definition = self.definition() | self.timing() | {"horizon": horizon}
        scored = np.isfinite(values).all(axis=1)
        return Labels(values, scored, self.known_at(rows, horizon), np.arange(len(rows)), definition, self.origin)

    def own_candidates(self) -> list[Candidate]:
        def features(training: Training, params: Params) -> lags.LagFeatures:
            series = Series.of(training, self.offered_inputs(training.rows))
            return lags.LagFeatures.of(series, self.settings.horizon, self.settings.window, training, params)

        def dsted(training: Training, params: Params) -> Model:
            from softgauge.candidates.fit_dsted import fit_dsted

            return fit_dsted(
                Series.of(training, self.offered_inputs(training.rows)), self.settings.window, training, params
            )

        cheap = tabular_candidates(lags.LagRegression, features, lags.space(self.settings.window, own_past=True))
        return [*cheap, Candidate("dsted", dsted, DSTED_SPACE, costly=True, model=WindowedNetwork)]

    def naive(self, training: Training) -> Model:
        return LastValue(horizon=self.settings.horizon)

    def interval_feedback(self) -> ForecastFeedback:
        return ForecastFeedback(self.settings.horizon, self.period_ns)

    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]:
        every_row = np.ones(len(holdout), dtype=bool)
        return [Slice("horizon", f"step {step + 1}", every_row, output=step) for step in range(self.settings.horizon)]


class ForecastSettings(HorizonSettings):
    period: Duration
    target: str


class Forecast(Forecasting[ForecastSettings]):
    settings_type = ForecastSettings
    origin = "reference"

    @property
    def quantity(self) -> str:
        return self.settings.target

    def possible(self, bounds: Bounds) -> tuple[float, float]:
        return bounds.get(self.settings.target, UNBOUNDED)

    def own_schema(self) -> Schema:
        inputs = dict.fromkeys([self.settings.target, *(self.settings.inputs or ())])
        return Schema(inputs=tuple(inputs), open_ended=self.settings.inputs is None)

    def offered_inputs(self, rows: Rows) -> list[str]:
        return [name for name in super().offered_inputs(rows) if name != self.settings.target]

    def rules(self) -> list[rules.Rule]:
        return [*rules.enough_rows(200), *(rules.present(name, rules.HELD_COVERAGE) for name in self.schema.inputs)]

    def complete(self, measured: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
        return held.assign(**{TARGET: held[self.settings.target], MEASURED: measured[self.settings.target]})

    def derive(self, rows: Rows) -> dict[str, Floats]:
        return dict.fromkeys(self.derived_columns, rows.column(self.settings.target))

    def definition(self) -> dict[str, Any]:
        return {"target": self.settings.target}

    @classmethod
    def draft(cls, export: Export) -> Sections:
        timing, columns = series_drafting.timing(export), series_drafting.target_and_inputs(export, may_be_sparse=False)
        return {"": [*timing, *columns, ("horizon", 3, "periods ahead")]}

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        return simulate_process(simulation, self.period, self.settings.target, self.schema.inputs[1:])
