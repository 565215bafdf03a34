from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from softgauge import rules
from softgauge.arrays import Floats
from softgauge.kinds.btp.profile import burn_through_point, rising_point
from softgauge.kinds.btp.simulator import simulate_strand
from softgauge.kinds.forecast.kind import SeriesKind, SeriesSettings
from softgauge.kinds.forecast.series import MEASURED, TARGET
from softgauge.sensor import Layout, Simulation
from softgauge.settings import Section

RISING = "~rising"


class Windboxes(Section):
    columns: list[str] = Field(default=[f"box_{number:02d}" for number in range(1, 25)], min_length=4)
    positions: list[float] | None = None  # None: the boxes' numbers, 1, 2, 3…
    fit: int = Field(default=10, ge=4)  # how many of the last boxes the cubic goes through
    rising_c: float = 180.0

    @model_validator(mode="after")
    def _one_rising_position_a_box(self) -> Self:
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("a column is listed twice")
        if self.positions is not None and len(self.positions) != len(self.columns):
            raise ValueError(f"there are {len(self.columns)} columns but {len(self.positions)} positions")
        if (np.diff(self.places) <= 0).any():
            raise ValueError("positions must rise from the feed end to the discharge end")
        return self

    @property
    def places(self) -> Floats:
        return np.array(self.positions or range(1, len(self.columns) + 1), dtype=float)

    @property
    def fitted(self) -> list[str]:
        return self.columns[-self.fit :]


class BtpSettings(SeriesSettings):
    windboxes: Windboxes = Windboxes()


class Btp(SeriesKind[BtpSettings]):
    settings_type = BtpSettings
    origin = "computed"

    @property
    def quantity(self) -> str:
        return "burn-through point" + (" (box number)" if self.settings.windboxes.positions is None else "")

    @property
    def layout(self) -> Layout:
        boxes = self.settings.windboxes
        inputs = dict.fromkeys([*boxes.fitted, *(self.settings.inputs or ())])
        early = tuple(name for name in boxes.columns if name not in inputs)
        return Layout(inputs=tuple(inputs), optional=early, open_ended=self.settings.inputs is None)

    def rules(self) -> list[rules.Rule]:
        boxes = self.settings.windboxes.columns
        exhaust = "Exhaust gas, °C. A loose thermocouple reads 0, an open one full scale."
        return [
            *rules.enough_rows(200),
            rules.between("hottest_box", 150, None, "A strand that is burning. Cooler rows are a stop.", mostly=0.8),
            *(rules.between(box, 5, 750, exhaust) for box in boxes),
            *map(rules.present, dict.fromkeys([*boxes, *self.layout.inputs])),
        ]

    def measures(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        return {"hottest_box": table[self.settings.windboxes.fitted].max(axis=1)}

    def targets(self, measured: pd.DataFrame, held: pd.DataFrame) -> dict[str, Any]:
        boxes = self.settings.windboxes
        peak, inside = burn_through_point(held[boxes.fitted].to_numpy(), boxes.places[-boxes.fit :])
        all_measured = measured[boxes.fitted].notna().all(axis=1)
        profile = held[boxes.columns].to_numpy()
        rising = rising_point(profile, boxes.places, boxes.rising_c)
        # As an input it needs a value: with no crossing, the first box that is hot, or else the last.
        hot = profile >= boxes.rising_c
        bound = np.where(hot.any(axis=1), boxes.places[hot.argmax(axis=1)], boxes.places[-1])
        return {
            TARGET: peak,
            MEASURED: np.where(inside & all_measured, peak, np.nan),
            RISING: np.where(np.isnan(rising), bound, rising),
        }

    def definition(self) -> dict[str, Any]:
        boxes = self.settings.windboxes
        return {"peak_of": "cubic", "boxes": boxes.fitted, "positions": boxes.places[-boxes.fit :].tolist()}

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        boxes = self.settings.windboxes
        return simulate_strand(simulation, self.period, boxes.columns, boxes.places, boxes.fit)
