from collections.abc import Mapping

import numpy as np
import pandas as pd
from pydantic import Field

from softgauge.candidates.point_network import SCTCN_SPACE
from softgauge.candidates.tabular import tabular_candidates
from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.rules import Rule
from softgauge.core.sensor import (
    Bounds,
    Candidate,
    Export,
    Kind,
    Labels,
    Model,
    Params,
    Schema,
    Sections,
    Simulation,
    Slice,
    Tally,
    Training,
)
from softgauge.core.settings import LabelDelaySettings
from softgauge.kinds.loading import deviations, fillings, inputs
from softgauge.kinds.loading.deviations import ADJUSTING, LOADING, MASS
from softgauge.kinds.loading.fit_drift import fit_drift
from softgauge.kinds.loading.scale_drift import EARLIER_WAGONS
from softgauge.kinds.loading.simulator import simulate_wagons

MOST_TRUCKS = 200
MOST_CONVOLVED = 16  # each truck lengthens the vector that every layer of ScTCN convolves


class LoadingSettings(LabelDelaySettings):
    points: int = Field(default=100, ge=2)  # in a wagon
    wagon_t: float = Field(default=70.0, gt=0)

    @property
    def scale(self) -> float:
        """The mass at one point, relative to the paper's. It sets the starter limits and the simulator."""
        return self.wagon_t / self.points / 0.7


class Loading(Kind[LoadingSettings]):
    settings_type = LoadingSettings
    models = (inputs.FlowTimesTime,)
    naive_rule = "flow × time"
    unit_name = "loadings"
    default_holdout = (6, 80)
    slice_groups = ("wagon total", "unseen trucks")
    tally_columns = ("total_t",)
    unusable_ranges = 2  # or a wrong mass would stay in the wagon's total
    simulated_rows = 10_000

    @property
    def quantity(self) -> str:
        return "mass at one point (t)"

    def own_schema(self) -> Schema:
        return Schema(
            inputs=LOADING + ADJUSTING,
            keys=("loading", "point"),
            optional=("truck",),
            labels=(MASS,),
            text=("loading", "truck"),
            digits={"truck": 7},
        )

    def rules(self) -> list[Rule]:
        return deviations.starter_rules(self.settings.scale)

    def implied_rules(self, bounds: Bounds) -> list[Rule]:
        return deviations.implied_rules(bounds)

    def possible(self, bounds: Bounds) -> tuple[float, float]:
        low, high = super().possible(bounds)
        return max(low, 0.0), high

    def measures(self, rows: Rows) -> dict[str, Floats]:
        return deviations.measures(rows)

    def repair(self, table: pd.DataFrame, suspect: Mapping[str, pd.DataFrame], *, two_sided: bool) -> pd.DataFrame:
        return deviations.supplement(table, self.runs(table), two_sided)

    def run_numbers(self, rows: Rows, recent: Rows | None = None) -> Ints:
        return fillings.numbered(rows, recent)

    @property
    def memory(self) -> tuple[int, int]:
        return fillings.OPEN_AT_ONCE + EARLIER_WAGONS, 10 * self.settings.points

    def label(self, rows: Rows) -> Labels:
        loading, mass = rows.history.run, rows.table[MASS]
        filled = mass.fillna(deviations.between_neighbours(mass, loading)).to_numpy()
        ends = pd.Series(rows.time).groupby(loading).transform("max").to_numpy()
        return Labels(filled[:, None], mass.notna().to_numpy(), ends, loading, {"target": MASS}, "reference")

    def own_candidates(self) -> list[Candidate]:
        def features(training: Training, params: Params) -> inputs.WagonFeatures:
            trucks = inputs.Trucks.of(training, MOST_TRUCKS)
            drift = fit_drift(training, trucks, self.settings.points)
            return inputs.WagonFeatures(trucks=trucks, lags=params["lags"], drift=drift)

        def sctcn(training: Training, params: Params) -> Model:
            from softgauge.candidates.fit_sctcn import fit_sctcn

            return fit_sctcn(inputs.WagonNetwork, inputs.PointVector.of(training, MOST_CONVOLVED), training, params)

        cheap = tabular_candidates(inputs.WagonRegression, features, inputs.SPACE)
        return [*cheap, Candidate("sctcn-lightgbm", sctcn, SCTCN_SPACE, costly=True, model=inputs.WagonNetwork)]

    def naive(self, training: Training) -> Model:
        return inputs.FlowTimesTime()

    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]:
        unseen = ~holdout["truck"].isin(earlier["truck"].dropna().unique()).to_numpy()
        return [
            Slice("wagon total", "wagon total", np.ones(len(holdout), dtype=bool), measure="unit total"),
            Slice("unseen trucks", "unseen trucks", unseen),
        ]

    def tally(self) -> Tally:
        return fillings.Totals()

    @classmethod
    def draft(cls, export: Export) -> Sections:
        table = export.table
        points = max(int(table.groupby("loading")["point"].nunique().max()), 2)
        mass = table["mass_t"].fillna(table["flow_tps"] * table["duration_s"]).median()
        # Within the paper's own range, its limits stand.
        tonnes = round(points * (0.7 if 0.65 <= mass <= 0.75 else mass), 1)
        return {
            "": [("points", points, "in a wagon"), ("wagon_t", tonnes, "with points, sets the starter limits on mass")]
        }

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        return simulate_wagons(simulation, self.settings.points, self.settings.scale)
