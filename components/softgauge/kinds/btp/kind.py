from typing import Any

import numpy as np
import pandas as pd

from softgauge.core import rules
from softgauge.core.arrays import Floats
from softgauge.core.rows import Rows
from softgauge.core.sensor import Bounds, Export, Schema, Sections, Simulation
from softgauge.core.settings import Duration
from softgauge.features import series_drafting
from softgauge.features.series import MEASURED, TARGET
from softgauge.kinds.btp.boxes import Windboxes
from softgauge.kinds.btp.drafting import windboxes
from softgauge.kinds.btp.profile import burn_through_point, rising_point
from softgauge.kinds.btp.simulator import simulate_strand
from softgauge.kinds.forecast.kind import Forecasting, HorizonSettings

RISING = "~rising"


class BtpSettings(HorizonSettings):
    period: Duration = "1min"
    windboxes: Windboxes = Windboxes()


class Btp(Forecasting[BtpSettings]):
    settings_type = BtpSettings
    derived_columns = (TARGET, MEASURED, RISING)
    origin = "computed"

    @property
    def quantity(self) -> str:
        return "burn-through point" + (" (box number)" if self.settings.windboxes.positions is None else "")

    def possible(self, bounds: Bounds) -> tuple[float, float]:
        """The peak is looked for between the fitted boxes."""
        fitted = self.settings.windboxes.places[-self.settings.windboxes.fit :]
        return float(fitted[0]), float(fitted[-1])

    @property
    def never_still(self) -> list[str]:
        return self.settings.windboxes.thermocouples

    @property
    def impossible_steps(self) -> dict[str, float]:
        # A hole in the bed really does move a quiet box by tens of degrees, and is the best warning there is.
        return dict.fromkeys(self.never_still, 60.0)

    def own_schema(self) -> Schema:
        boxes = self.settings.windboxes
        inputs = dict.fromkeys([*boxes.fitted, *(self.settings.inputs or ())])
        early = tuple(name for name in boxes.thermocouples if name not in inputs)
        return Schema(inputs=tuple(inputs), optional=early, open_ended=self.settings.inputs is None)

    def rules(self) -> list[rules.Rule]:
        boxes = self.settings.windboxes.thermocouples
        exhaust = "Exhaust gas, °C. A loose thermocouple reads 0, an open one full scale."
        return [
            *rules.enough_rows(200),
            rules.between("hottest_box", 150, None, "A strand that is burning. Cooler rows are a stop.", mostly=0.8),
            *(rules.between(box, 5, 750, exhaust, mostly=0.75) for box in boxes),
            *(rules.present(name, rules.HELD_COVERAGE) for name in dict.fromkeys([*boxes, *self.schema.inputs])),
        ]

    def measures(self, rows: Rows) -> dict[str, Floats]:
        fitted = rows.matrix(self.settings.windboxes.fitted)
        enough = np.isnan(fitted).sum(axis=1) <= 0.2 * fitted.shape[1]  # otherwise the hottest box may be blank
        return {"hottest_box": np.where(enough, np.fmax.reduce(fitted, axis=1), np.nan)}

    def complete(self, measured: pd.DataFrame, held: pd.DataFrame) -> pd.DataFrame:
        boxes = self.settings.windboxes
        # For a few minutes a held value is the best input, but it is out of date, so it gives no label.
        has_no_held_value = (measured[boxes.fitted].notna() | held[boxes.fitted].isna()).all(axis=1)
        held = boxes.stand_in(held)
        derived = self.derive(Rows(held))
        return held.assign(**derived | {MEASURED: np.where(has_no_held_value, derived[MEASURED], np.nan)})

    def derive(self, rows: Rows) -> dict[str, Floats]:
        boxes = self.settings.windboxes
        profile = boxes.temperatures(rows)
        peak, inside = burn_through_point(profile[:, -boxes.fit :], boxes.places[-boxes.fit :])
        rising = rising_point(profile, boxes.places, boxes.rising_c)
        if np.isnan(rising).any():  # as an input it needs a value: the first box that is hot, or else the last
            hot = profile >= boxes.rising_c
            bound = np.where(hot.any(axis=1), boxes.places[hot.argmax(axis=1)], boxes.places[-1])
            rising = np.where(np.isnan(rising), bound, rising)
        return {TARGET: peak, MEASURED: np.where(inside, peak, np.nan), RISING: rising}

    def offered_inputs(self, rows: Rows) -> list[str]:
        return [*super().offered_inputs(rows), RISING]

    def definition(self) -> dict[str, Any]:
        boxes = self.settings.windboxes
        return {"peak_of": "cubic", "boxes": boxes.fitted, "positions": boxes.places[-boxes.fit :].tolist()}

    @classmethod
    def draft(cls, export: Export) -> Sections:
        return {
            "": series_drafting.timing(export, fastest="1min"),
            "windboxes": windboxes(list(export.numbers.columns)),
        }

    def simulate(self, simulation: Simulation) -> pd.DataFrame:
        boxes = self.settings.windboxes
        return simulate_strand(simulation, self.period, boxes)
