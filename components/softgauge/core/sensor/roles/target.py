"""What a kind predicts. By default it is the schema's first label column, as the plant measured it."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from softgauge.core.rows import Rows
from softgauge.core.sensor.labels import Labels
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.sensor.schema import UNBOUNDED, Bounds
from softgauge.core.settings import LabelDelaySettings, Settings, duration


class TargetRole[S: Settings](SchemaRole[S]):
    # One of `derived_columns` that holds the target as measured on each row, where that is known at once.
    measured_column: ClassVar[str | None] = None

    @property
    def quantity(self) -> str:
        """What is predicted, with its unit."""
        return self.schema.labels[0]

    def label(self, rows: Rows) -> Labels:
        values = rows.column(target := self.schema.labels[0])
        scored = np.isfinite(values)
        unit = np.cumsum(scored) - scored  # groups each label with the unlabelled rows before it
        return Labels(values[:, None], scored, rows.time, unit, {"target": target}, "reference")

    def possible(self, bounds: Bounds) -> tuple[float, float]:
        """The lowest and highest value that the predicted quantity can have."""
        return bounds.get(self.schema.labels[0], UNBOUNDED)

    @cached_property
    def output_suffixes(self) -> list[str]:
        return [""]

    @property
    def label_delay_s(self) -> float | None:
        """Seconds after its row's time from which a label may correct predictions."""
        delay = self.settings.label_delay if isinstance(self.settings, LabelDelaySettings) else None
        return duration(delay).total_seconds() if delay else None
