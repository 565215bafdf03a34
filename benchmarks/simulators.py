"""The stockline simulator beside the paper's Tables 1 and 3, and the labeller and cubic fit against their plain forms.

python benchmarks/simulators.py
"""

import numpy as np

from common import prepared, print_table, seconds
from softgauge.kinds.btp.profile import burn_through_point
from softgauge.kinds.stockline.derived_labels import derive
from softgauge.kinds.stockline.radar import refine


def stockline():
    kind, rows, labels, material = prepared({"kind": "stockline"}, rows=48_000, seed=11)
    radars, truth = kind.settings.radars, labels.values[:, 0]
    naive = kind.naive(material.training({}, 0, None, final=True))
    held, spectra = material.split.holdout(rows, labels), radars.spectra(rows)
    derived, flagged, _ = derive(radars, rows)
    methods = {
        "peak search": (radars.to_depth(refine(spectra, spectra.argmax(axis=1))), 2.81),
        "FIR": (naive.peaks(rows), 0.113),
        "FIR + Kalman": (naive.predict(rows, np.arange(len(rows))).values[:, 0], 0.082),
        "derived labels (two-sided)": (derived, "–"),
    }
    errors = [[name, float(np.abs(depth - truth)[held].mean()), paper] for name, (depth, paper) in methods.items()]
    print_table(["method", "MAE here (m)", "MAE in the paper"], errors)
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
