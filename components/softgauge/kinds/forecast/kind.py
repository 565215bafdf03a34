"""What all forecasts share, and the kind for a target that the plant measures directly."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from softgauge import rules
from softgauge.arrays import Ints
from softgauge.kinds.forecast import lags
from softgauge.kinds.forecast.series import MEASURED, TARGET, LastValue, Series
from softgauge.kinds.forecast.simulator import simulate_process
from softgauge.kinds.forecast.windowed import WindowedNetwork
from softgauge.kinds.regression import regression_candidates
from softgauge.rows import Rows, nanoseconds
from softgauge.sensor import (
    Candidate,
    Choice,
    Kind,
    Labels,
    Layout,
    Model,
    Origin,
    Params,
    Range,
    Simulation,
    Slice,
    Training,
)
from softgauge.settings import Duration, Settings, duration

DSTED_SPACE: dict[str, Range | Choice] = {
    "hidden": Choice((20, 32, 48)),
    "dropout": Range(0.0, 0.3, 0.1),
    "denoise": Choice((True, False)),
    "teacher_forcing": Choice((False, True)),
    "batch": Choice((64, 32, 128)),
    "updates": Range(400, 3000, 1200, log=True),
    "learning_rate": Range(1e-3, 3e-2, 1e-2, log=True),
    "weight_decay": Range(1e-7, 1e-3, 1e-5, log=True),
}


class SeriesSettings(Settings):
    period: Duration = "1min"
    horizon: int = Field(default=3, ge=1, le=500)
    window: int = Field(default=40, ge=2, le=1000)  # steps that a network reads
    hold: int = Field(default=5, ge=0)  # periods for which a missing input keeps its last value
    inputs: list[str] | None = None


S = TypeVar("S", bound=SeriesSettings, covariant=True)


class SeriesKind(Kind[S]):
    models = (lags.LagRegression, WindowedNetwork, LastValue)
    naive_rule = "the last value"
    unit_name = "rows"
    default_holdout = (100, 4000)
    slice_groups = ("horizon",)
    origin: ClassVar[Origin]

    @abstractmethod
    def targets(self, measured: pd.DataFrame, held: pd.DataFrame) -> dict[str, Any]:
        """TARGET, MEASURED and any derived inputs, from the rows before and after gaps were held."""

    @abstractmethod
    def definition(self) -> dict[str, Any]: ...

    @property
    def duplicates_of_target(self) -> set[str]:
        return set()

    @property
    def period(self) -> pd.Timedelta:
        return duration(self.settings.period)

    @property
    def output_suffixes(self) -> list[str]:
        return [f"_{step}" for step in range(1, self.settings.horizon + 1)]

    def align(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each period's mean, stamped at its end: stamped at its start, a row would hold later readings."""
        ends = table["time"].dt.ceil(self.period)
        if not ends.duplicated().any():
            return table.assign(time=ends)
        how = {name: "mean" if table[name].dtype.kind == "f" else "max" for name in table.columns.drop("time")}
        return table.groupby(ends).agg(how).reset_index()

    def repair(self, table: pd.DataFrame, *, two_sided: bool) -> pd.DataFrame:
        numbers = table.select_dtypes("float64").columns
        held = table.copy()
        if self.settings.hold:
            held[numbers] = table[numbers].groupby(self.runs(table)).ffill(limit=self.settings.hold)
        return held.assign(**self.targets(table, held))

    def runs(self, table: pd.DataFrame) -> Ints:
        return np.cumsum((table["time"].diff() != self.period).to_numpy())

    def label(self, rows: Rows) -> Labels:
        horizon = self.settings.horizon
        measured = rows.table[MEASURED].groupby(rows.history.run)
        values = np.column_stack([measured.shift(-step) for step in range(1, horizon + 1)])
        known_at = nanoseconds(rows.table["time"] + horizon * self.period)
        definition = {**self.definition(), "period_s": self.period.total_seconds(), "horizon": horizon}
        return Labels(values, np.isfinite(values).all(axis=1), known_at, np.arange(len(rows)), definition, self.origin)

    def candidates(self) -> list[Candidate]:
        def features(training: Training, params: Params) -> lags.LagFeatures:
            series = Series.of(training, self.duplicates_of_target)
            named = list(self.layout.inputs)
            return lags.LagFeatures(series=series, named=named, lags=params["lags"], horizon=self.settings.horizon)

        def dsted(training: Training, params: Params) -> Model:
            from softgauge.kinds.forecast.fit_dsted import fit_dsted

            return fit_dsted(Series.of(training, self.duplicates_of_target), self.settings.window, training, params)

        return [
            *regression_candidates(lags.LagRegression, features, lags.SPACE),
            Candidate("dsted", dsted, DSTED_SPACE),
        ]

    def naive(self, training: Training) -> Model:
        return LastValue(horizon=self.settings.horizon)

    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]:
        every_row = np.ones(len(holdout), dtype=bool)
        return [Slice("horizon", f"step {step + 1}", every_row, output=step) for step in range(self.settings.horizon)]


class ForecastSettings(SeriesSettings):
    period: Duration
    target: str

    @model_validator(mode="after")
    def _time_is_no_input(self) -> Self:
        if "time" in [self.target, *(self.inputs or ())]:
            raise ValueError("'time' can be neither the target nor an input")
        return self


class Forecast(SeriesKind[ForecastSettings]):
    settings_type = ForecastSettings
    origin = "reference"

    @property
    def quantity(self) -> str:
        return self.settings.target

    @property
    def layout(self) -> Layout:
        inputs = dict.fromkeys([self.settings.target, *(self.settings.inputs or ())])
        return Layout(inputs=tuple(inputs), open_ended=self.settings.inputs is None)

    @property
    def duplicates_of_target(self) -> set[str]:
        return {self.settings.target}

    def rules(self) -> list[rules.Rule]:
        return [*rules.enough_rows(200), *map(rules.present, self.layout.inputs)]

    def targets(self, measured: pd.DataFrame, held: pd.DataFrame) -> dict[str, Any]:
        return {TARGET: held[self.settings.target], MEASURED: measured[self.settings.target]}

    def definition(self) -> dict[str, Any]:
        return {"target": self.settings.target}

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        return simulate_process(simulation, self.period, self.settings.target, self.layout.inputs[1:])
