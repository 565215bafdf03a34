from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from pydantic import Field

from softgauge import rules
from softgauge.arrays import Ints
from softgauge.kinds.loading import deviations, inputs
from softgauge.kinds.loading.deviations import ADJUSTING, LOADING, MASS
from softgauge.kinds.loading.simulator import simulate_wagons
from softgauge.kinds.point_network import SCTCN_SPACE
from softgauge.kinds.tabular.candidates import tabular_candidates
from softgauge.rows import Rows
from softgauge.sensor import Candidate, Kind, Labels, Layout, Model, Params, Simulation, Slice, Training
from softgauge.settings import Settings

LONGEST_PAUSE = pd.Timedelta(hours=6)  # after it, the same `loading` names a new filling
MOST_TRUCKS = 200
MOST_CONVOLVED = 16  # each truck lengthens the vector that every layer of ScTCN convolves


class LoadingSettings(Settings):
    points: int = Field(default=100, ge=2)  # in a wagon
    wagon_t: float = Field(default=70.0, gt=0)

    @property
    def scale(self) -> float:
        """The mass at one point, relative to the paper's. It sets the starter limits and the simulator."""
        return self.wagon_t / self.points / 0.7


class Loading(Kind[LoadingSettings]):
    settings_type = LoadingSettings
    models = (inputs.WagonRegression, inputs.WagonNetwork, inputs.FlowTimesTime)
    naive_rule = "flow × time"
    unit_name = "loadings"
    default_holdout = (6, 80)
    slice_groups = ("wagon total", "unseen trucks")
    simulated_rows = 10_000

    @property
    def quantity(self) -> str:
        return "mass at one point (t)"

    def own_layout(self) -> Layout:
        return Layout(
            inputs=LOADING + ADJUSTING,
            keys=("loading", "point"),
            optional=("truck",),
            labels=(MASS,),
            text=("loading", "truck"),
            digits={"truck": 7},
        )

    def rules(self) -> list[rules.Rule]:
        return deviations.starter_rules(self.settings.scale)

    def measures(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        return deviations.measures(table)

    def repair(self, table: pd.DataFrame, suspect: Mapping[str, pd.DataFrame], *, two_sided: bool) -> pd.DataFrame:
        return deviations.supplement(table, self.runs(table), two_sided)

    def runs(self, table: pd.DataFrame) -> Ints:
        """Plants reuse their loading numbers, so one also ends where its points start again."""
        named = table.groupby("loading", sort=False)
        restarts = (named["point"].diff() <= 0) | (named["time"].diff() > LONGEST_PAUSE)
        visit = restarts.groupby(table["loading"], sort=False).cumsum()
        return table.groupby([table["loading"], visit], sort=False).ngroup().to_numpy()

    def label(self, rows: Rows) -> Labels:
        loading, mass = rows.history.run, rows.table[MASS]
        filled = mass.fillna(deviations.between_neighbours(mass, loading)).to_numpy()
        ends = pd.Series(rows.time).groupby(loading).transform("max").to_numpy()
        return Labels(filled[:, None], mass.notna().to_numpy(), ends, loading, {"target": MASS}, "reference")

    def candidates(self) -> list[Candidate]:
        def features(training: Training, params: Params) -> inputs.WagonFeatures:
            return inputs.WagonFeatures(trucks=inputs.Trucks.of(training, MOST_TRUCKS), lags=params["lags"])

        def sctcn(training: Training, params: Params) -> Model:
            from softgauge.kinds.fit_sctcn import fit_sctcn

            return fit_sctcn(inputs.WagonNetwork, inputs.PointVector.of(training, MOST_CONVOLVED), training, params)

        cheap = tabular_candidates(inputs.WagonRegression, features, inputs.SPACE)
        return [*cheap, Candidate("sctcn-lightgbm", sctcn, SCTCN_SPACE, costly=True)]

    def naive(self, training: Training) -> Model:
        return inputs.FlowTimesTime()

    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]:
        unseen = ~holdout["truck"].isin(earlier["truck"].dropna().unique()).to_numpy()
        return [
            Slice("wagon total", "wagon total", np.ones(len(holdout), dtype=bool), measure="unit total"),
            Slice("unseen trucks", "unseen trucks", unseen),
        ]

    def finish(self, output: pd.DataFrame) -> pd.DataFrame:
        loading = self.runs(output)
        points = output["point"].groupby(loading)
        estimated = output["prediction"].notna().groupby(loading).cumsum()
        # Points may be numbered from 0 or from 1.
        short = (estimated < output["point"] + (points.transform("first") == 0)) & (output["status"] == "ok")
        return output.assign(
            total_t=output["prediction"].groupby(loading).cumsum(),
            status=output["status"].mask(short, "degraded"),
            reason=output["reason"].mask(short, "total_t lacks earlier points of this loading"),
        )

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        return simulate_wagons(simulation, self.settings.points, self.settings.scale)
