"""What a kind predicts. By default it is the schema's first label column, as the plant measured it."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from softgauge.core.arrays import Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor.labels import Labels
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.sensor.schema import UNBOUNDED, Bounds
from softgauge.core.settings import LabelDelaySettings, LearningSettings, Settings, duration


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

    @property
    def learning(self) -> LearningSettings:
        return self.settings.learning if isinstance(self.settings, LabelDelaySettings) else LearningSettings(mode="off")

    @property
    def learns(self) -> bool:
        """Whether it learns gains in service, and not only a bias."""
        return False

    def learning_inputs(self, rows: Rows, labelled: Ints) -> list[str]:
        """The columns whose gains it `learns`."""
        return []

    @property
    def max_lag(self) -> int:
        """How many rows back dead times are looked for."""
        return 0
