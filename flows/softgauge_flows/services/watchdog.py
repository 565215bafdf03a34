"""Stops all that `up` started, even when `up` is killed outright: it runs beside it until its standard input closes.

Processes are found by a mark in their environment, which they keep when their parent dies. A signal to the worker
alone would not do: it waits for its runs, and they wait for a server that has gone.
"""

import sys
import time
from contextlib import suppress

import psutil

MARK = "SOFTGAUGE_STARTED_BY"
STOP_SECONDS = 8


def stop_marked(mark: str) -> None:
    """Asks each process whose mark starts so to stop, and kills those that have not in time."""
    deadline, asked = time.monotonic() + STOP_SECONDS, set[psutil.Process]()
    # An ending process loses its environment before it closes its ports and files.
    while left := _marked(mark) | set(filter(_is_alive, asked)):
        overdue = time.monotonic() - deadline
        for process in left if overdue > 0 else left - asked:
            with suppress(psutil.Error):
                process.kill() if overdue > 0 else process.terminate()
        if overdue > STOP_SECONDS:  # stuck in the kernel, as on a lost network share
            return
        asked = left
        time.sleep(0.1)


def _marked(mark: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK, "").startswith(mark):
                found.add(process)
    return found


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    sys.stdin.read()
    stop_marked(sys.argv[1])
