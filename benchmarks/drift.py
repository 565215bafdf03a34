"""The monitor's tests beside Kolmogorov–Smirnov: false alarms, a two-sigma shift, and the gas turbine's fall in NOx.

python benchmarks/drift.py [--data FOLDER] [--runs N]
"""

import argparse
from functools import partial
from pathlib import Path

from scipy.stats import ks_2samp

from harness.alarms import WINDOW, alarm_rates, error_false_alarms, gas_turbine, ours
from harness.tables import print_table

LAB_WINDOW, FEWEST_LABELS = 60, 15  # an estimate's default, and the part of it from which errors are judged


def kolmogorov_smirnov(reference, recent):
    """At 5 %, divided among the inputs."""
    return bool(ks_2samp(reference, recent[-WINDOW:], method="asymp").pvalue.min() < 0.05 / reference.shape[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--runs", type=int, default=1000)
    arguments = parser.parse_args()
    both = [ours, kolmogorov_smirnov]
    cases = [(memory, inputs) for memory in (0, 0.9, 0.97) for inputs in (1, 10)]
    rows = [[*case, *(f"{rate:.1%}" for rate in alarm_rates(*case, arguments.runs, both).T.ravel())] for case in cases]
    print_table(["AR(1)", "inputs", "false alarms", "KS's", "2σ caught", "KS"], rows)
    short = [partial(ours, window=LAB_WINDOW)]
    rows = [[*case, f"{alarm_rates(*case, arguments.runs, short)[0, 0]:.1%}"] for case in cases]
    print_table(["AR(1)", "inputs", f"false alarms with windows of {LAB_WINDOW}"], rows)
    sizes = {"false alarms on the errors": (), f"on the first {FEWEST_LABELS} labels": (100, FEWEST_LABELS, LAB_WINDOW)}
    rates = [
        [memory, *(f"{error_false_alarms(memory, arguments.runs, *size):.1%}" for size in sizes.values())]
        for memory in (0, 0.9, 0.97)
    ]
    print_table(["AR(1)", *sizes], rates)
    if arguments.data:
        alarms = gas_turbine(arguments.data)
        print(f"Gas turbine, 2014: alarms in {sum(alarms)} of {len(alarms)} windows:", "".join(".!"[a] for a in alarms))


if __name__ == "__main__":
    main()
