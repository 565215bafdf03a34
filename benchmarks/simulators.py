"""The two labellers: derived depths against the simulator's own, and the cubic fit against a loop.

python benchmarks/simulators.py
"""

import numpy as np

from common import seconds
from softgauge.kinds.btp.profile import burn_through_point
from softgauge.kinds.stockline.derived_labels import derive
from softgauge.testing.in_memory import prepared


def stockline():
    kind, rows, labels, _ = prepared({"kind": "stockline"}, rows=48_000, seed=11)
    radars, truth = kind.settings.radars, labels.values[:, 0]
    derived, flagged, _ = derive(radars, rows)
    print(f"Derived depths have an MAE of {np.abs(derived - truth).mean():.3g} m.")
    distorted = labels.flags == 1
    print(f"Distorted: {distorted.mean():.1%} here, 11.3% in the paper. Derived flags: ", end="")
    print(f"recall {flagged[distorted].mean():.0%}, precision {distorted[flagged == 1].mean():.0%}.\n")


def cubic_fit():
    kind, rows, _, _ = prepared({"kind": "btp"}, rows=20_000)
    boxes = kind.settings.windboxes
    temperatures, positions = rows.table[boxes.fitted].to_numpy(), boxes.places[-10:]

    def loop():
        for row in temperatures:
            cubic = np.polyfit(positions, row, 3)
            roots = np.roots(np.polyder(cubic))
            places = [*positions[[0, -1]], *(x.real for x in roots if not x.imag and positions[0] < x < positions[-1])]
            max(places, key=np.poly1d(cubic))

    at_once = min(seconds(lambda: burn_through_point(temperatures, positions)) for _ in range(5))
    print(
        f"The cubic's peak for {len(rows):,} rows at once is {seconds(loop) / at_once:,.0f} times faster than a loop."
    )


if __name__ == "__main__":
    stockline()
    cubic_fit()
