"""The pile's height is a second measurement of the mass, so it shows the belt scale's drift before any label does."""

import numpy as np

from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.stored import Stored
from softgauge.kinds.loading.expected_height import ExpectedHeight
from softgauge.kinds.loading.readings import mean_fed

# A mean is shrunk as if it began with this many points at zero. The fit weighs the three.
PRIOR_POINTS = np.array([4.0, 16.0, 64.0])
EARLIER_WAGONS = 4  # no window reaches further, however short they were, because a stream has to remember them


class ScaleDrift(Stored):
    """Running means of the height's residuals: within the wagon, and over `windows` that reach into earlier ones."""

    height: ExpectedHeight
    windows: tuple[int, ...] = ()  # in points

    @property
    def key(self) -> tuple[str, tuple[int, ...]]:
        return self.height.key, self.windows

    @property
    def width(self) -> int:
        return 1 + len(PRIOR_POINTS) * (1 + len(self.windows))

    def __call__(self, rows: Rows, asked: Ints) -> Floats:
        own, sums, starts = rows.derived((self.height.key, "sums"), lambda: self._sums(rows))
        counts = rows.history.position[asked, None] + (1 + PRIOR_POINTS)
        means = [mean_fed(rows)[asked, None], own[asked, None] / counts]
        if self.windows:
            beyond = asked[:, None] + 1
            oldest = starts[np.maximum(starts.searchsorted(beyond) - (1 + EARLIER_WAGONS), 0)]
            first = np.maximum(beyond - self.windows, oldest)
            lately = (sums[beyond] - sums[first]) / (beyond - first + PRIOR_POINTS[1])
            fading = PRIOR_POINTS / counts  # the earlier wagons matter most while this one has shown little
            means += [mean[:, None] * fading for mean in lately.T]
        return np.concatenate(means, axis=1)

    def _sums(self, rows: Rows) -> tuple[Floats, Floats, Ints]:
        """Within each wagon, and over all rows; and where the wagons start."""
        residuals, history = self.height.residuals(rows), rows.history
        sums = np.concatenate([[0.0], residuals.cumsum()])
        return history.running_sums(residuals), sums, (history.position == 0).nonzero()[0]
