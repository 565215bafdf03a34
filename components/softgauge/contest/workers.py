"""Where trials run: here, or in single-threaded processes, one for each core."""

from __future__ import annotations

import gc
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import loky

from softgauge.contest.fitting import Attempt, Material

# Threads that share a fit wait for each other by spinning. Whole trials side by side lose nothing to that.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# glibc would hand each large array back to the system and fault it in again, update after update.
KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}

_material: Material  # in a worker: opened once, so that its trials share what they derive from the rows


@dataclass(frozen=True)
class Workers:
    count: int
    try_out: Callable[..., Future[Attempt]]  # takes the arguments of Material.try_out

    @classmethod
    def here(cls, material: Material) -> Workers:
        def try_out(*arguments: Any) -> Future[Attempt]:
            done: Future[Attempt] = Future()
            done.set_result(material.try_out(*arguments))
            return done

        return cls(1, try_out)


def cores() -> int:
    """Those that this process may use, within a container's limit too."""
    return int(loky.cpu_count(only_physical_cores=True))


@contextmanager
def started(count: int, material: Material, reopen: Callable[[], Material]) -> Iterator[Workers]:
    """`reopen` is sent to each process, and must give the same material there."""
    if count == 1:
        yield Workers.here(material)
        return
    pool = loky.ProcessPoolExecutor(
        count, initializer=_begin, initargs=(os.getpid(), reopen), env=ONE_THREAD | KEPT_MEMORY
    )
    try:
        yield Workers(count, lambda *arguments: pool.submit(_try_out, *arguments))
    finally:
        pool.shutdown(kill_workers=True)


def _begin(parent: int, reopen: Callable[[], Material]) -> None:
    global _material
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    gc.set_threshold(100_000)  # importing torch is a third slower at the usual one
    _material = reopen()


def _end_with(parent: int) -> None:
    """A killed run leaves no worker behind."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _try_out(*arguments: Any) -> Attempt:
    return _material.try_out(*arguments)
