"""False alarms of the input guard on the real sets, and how soon it sees a failed transmitter.

python benchmarks/input_guard.py DATA_FOLDER

Each set is cut in time. A ridge that reads 17 rows is fitted before the cut, and scores all the rows after it, without
labels. A false alarm is any row that is `ok` without the guard and the screening of single readings, and not with them.
Then each input in turn fails for 30 rows, at five places: to 0.3 of its training range below that range.
"""

import sys
from pathlib import Path

from harness.failed_inputs import measure, real_sets
from harness.tables import print_table

if __name__ == "__main__":
    print_table(
        ["set", "trained on", "not ok anyway, %", "false alarms, %", "failures seen before, %", "with the guard, %"],
        [
            [name, f"{share:.0%}", *measure(settings, frame, share)]
            for name, settings, frame, shares in real_sets(Path(sys.argv[1]))
            for share in shares
        ],
    )
