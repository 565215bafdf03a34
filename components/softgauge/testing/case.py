"""A sensor and its rows, with each candidate fitted to them once for all checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.sensor import Kind, Params, Simulation
from softgauge.core.settings import Settings
from softgauge.inference.bundle import Bundle
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import Prepared, fit, prepared
from softgauge.tuning.fitting import TrainingData

NAIVE = "naive"  # in place of a candidate's name


@dataclass(eq=False)
class Case:
    """What the checks run on. The target must be predictable from the rows, of which 500 or more are needed."""

    settings: dict[str, Any]  # as in a sensor file
    rows: int | pd.DataFrame = 1000  # how many to simulate, or a table in time order with the schema's column names
    candidates: Sequence[str] = ()  # to check. Empty: all that the kind has
    params: Params = field(default_factory=dict)  # in place of the defaults, such as fewer updates for a network
    tolerances: Mapping[str, float] = field(default_factory=dict)  # by candidate, where rounding can flip a split
    name: str = ""  # in the checks' names. The default is the kind's

    def __post_init__(self) -> None:
        self.name = self.name or self.settings["kind"]
        self.candidates = self.candidates or [candidate.name for candidate in self.kind.candidates()]
        self._simulated: dict[int, pd.DataFrame] = {}
        self._bundles: dict[tuple[int, str], tuple[Bundle, Bundle]] = {}

    @cached_property
    def kind(self) -> Kind[Settings]:
        return build_kind(self.settings)

    def export(self, seed: int = 0) -> pd.DataFrame:
        """Models are fitted to that of seed 0. A table that was given is the same for every seed."""
        if isinstance(self.rows, pd.DataFrame):
            return self.rows.reset_index(drop=True)
        if seed not in self._simulated:
            self._simulated[seed] = self.kind.simulate(Simulation(self.rows, seed, faults=0.02))
        return self._simulated[seed].copy()

    @cached_property
    def prepared(self) -> Prepared:
        return prepared(self.settings, self.export())

    @property
    def training_data(self) -> TrainingData:
        return self.prepared[3]

    @cached_property
    def with_another_holdout(self) -> TrainingData:
        """From an export whose readings and labels differ from the holdout's first row on."""
        frame, split = self.export(), self.training_data.split
        other = self.export(seed=5) if isinstance(self.rows, int) else frame.iloc[np.roll(frame.index, 50)]
        held = (pd.to_datetime(frame["time"], utc=True) >= pd.Timestamp(split.holdout_from, tz="UTC")).to_numpy()
        readings = frame.columns.drop(self.kind.schema.row_name)
        frame.loc[held, readings] = other.reset_index(drop=True).loc[held, readings]
        if held.mean() <= 0.1 or frame.equals(self.export()):
            raise AssertionError("The holdout is too small, or the simulator ignores its seed.")
        return TrainingData.of(*prepared(self.settings, frame)[:3], split)

    def trained(self, name: str, training_data: TrainingData | None = None) -> Bundle:
        """A candidate or the naive rule, fitted to `training_data` or `with_another_holdout`."""
        training_data, candidate = training_data or self.training_data, self.candidates[0] if name == NAIVE else name
        if (key := (id(training_data), candidate)) not in self._bundles:
            self._bundles[key] = fit(training_data, candidate, self.params)
        return self._bundles[key][name == NAIVE]
