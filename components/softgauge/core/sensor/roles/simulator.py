"""Simulated exports, for `softgauge simulate` and for tests. A kind need not have them."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.settings import Settings
from softgauge.errors import Refused


@dataclass(frozen=True)
class Simulation:
    rows: int
    seed: int = 0
    start: pd.Timestamp = field(default_factory=lambda: pd.Timestamp("2026-01-01", tz="UTC"))
    drift: float = 0.0  # 1 is enough to outdate a model
    faults: float = 0.0  # share of rows with a bad reading

    def drift_over(self, count: int) -> Floats:
        """Each row's drift, which grows during the first quarter of the file and then stays constant."""
        return self.drift * np.minimum(np.linspace(0, 4, count), 1)


class SimulatorRole[S: Settings](SchemaRole[S]):
    simulated_rows: ClassVar[int] = 4000

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        raise Refused(f"The kind {self.settings.kind!r} has no simulator.", "Ingest an export from the plant.")
