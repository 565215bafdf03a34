"""What the benchmarks share."""

import json
import math
import subprocess
import sys
import time
from contextlib import suppress

import psutil

MOST_PANELS_A_LINE = 5


class Record:
    """Results by name. With a file, a long benchmark that was stopped goes on where it was."""

    def __init__(self, file):
        self.file = file
        self.results = json.loads(file.read_text()) if file and file.exists() else {}

    def once(self, name, measure, *arguments):
        if name not in self.results:
            began = time.perf_counter()
            self.results[name] = measure(*arguments) | {"seconds": time.perf_counter() - began}
            print(name, self.results[name], file=sys.stderr, flush=True)
            if self.file:
                self.file.write_text(json.dumps(self.results, indent=1))
        return self.results[name]


def watched(*arguments):
    """Seconds, and the peak memory in GB of the command and all its children, counting shared pages once."""
    began, highest = time.perf_counter(), 0
    command = psutil.Popen([sys.executable, "-m", "softgauge_flows", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.Error):
            highest = max(
                highest, sum(each.memory_full_info().pss for each in [command, *command.children(recursive=True)])
            )
        time.sleep(0.2)
    if command.returncode:
        sys.exit(f"{arguments[0]} failed.")
    return time.perf_counter() - began, highest / 1e9


def seconds(run):
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def bar_plot(table, label, file):
    """A panel for each row of `table`, a bar for each column."""
    from matplotlib.figure import Figure

    lines = math.ceil(len(table) / MOST_PANELS_A_LINE)
    across = math.ceil(len(table) / lines)
    figure = Figure((2.2 * across + 1.6, lines * (0.25 * table.shape[1] + 1)), layout="constrained")
    panels = figure.subplots(lines, across, sharey=True, squeeze=False).ravel()
    for spare in panels[len(table) :]:
        spare.remove()
    for panel, (title, row) in zip(panels, table.iterrows(), strict=False):
        colours = ["#0072b2" if name.startswith("softgauge") else "#aaaaaa" for name in row.index]
        panel.bar_label(panel.barh(row.index, row, color=colours), fmt="%.3g", padding=2, fontsize=8)
        panel.set(title=title, xlim=(0, 1.3 * row.max()))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel(label, fontsize=10)
    figure.savefig(file, dpi=100)
