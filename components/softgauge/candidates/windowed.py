"""A stored network that maps a window of scaled series to the target's next steps."""

import numpy as np

from softgauge.candidates.attachments import Network
from softgauge.core.arrays import Ints, in_parts
from softgauge.core.rows import Rows
from softgauge.core.sensor import Estimate, Model
from softgauge.core.stored import Scale
from softgauge.features.series import Series

WINDOWS_AT_ONCE = 2048


class WindowedNetwork(Model):
    format = "windowed-network/1"
    series: Series
    length: int
    scale: Scale
    network: Network

    @property
    def columns(self) -> list[str]:
        return self.series.columns

    @property
    def reach(self) -> int:
        return self.length

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return self.series.seen

    def predict(self, rows: Rows, asked: Ints) -> Estimate:
        return Estimate.joined([self._predict(rows, part) for part in in_parts(asked, WINDOWS_AT_ONCE)])

    def _predict(self, rows: Rows, asked: Ints) -> Estimate:
        window, too_short, quality_flags = self.series.windows(rows, asked, self.length)
        (scaled,) = self.network(self.scale(window))
        return Estimate(
            np.where(too_short[:, None], np.nan, scaled * self.scale.unit[0] + self.scale.offset[0]), quality_flags
        )
