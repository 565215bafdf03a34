"""Where trials run: here, or in single-threaded processes, on this machine or on others."""

import ctypes
import gc
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import loky

from softgauge.tuning.fitting import Attempt, TrainingData

# Threads that share a fit wait for each other by spinning. Whole trials side by side lose nothing to that.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# loky would replace a worker that has grown by 300 MB, as importing torch makes it, and its caches would go.
NO_RECYCLING = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}

_opened: dict[str, TrainingData] = {}  # in a worker, by search, so that its trials share what they derive


@dataclass(frozen=True)
class Workers:
    count: int
    try_out: Callable[..., Future[Attempt]]  # takes the arguments of TrainingData.try_out

    @classmethod
    def here(cls, training_data: TrainingData) -> Workers:
        def try_out(*arguments: Any) -> Future[Attempt]:
            done: Future[Attempt] = Future()
            done.set_result(training_data.try_out(*arguments))
            return done

        return cls(1, try_out)

    @classmethod
    def through(cls, executor: Executor, count: int, reopen: Callable[[], TrainingData]) -> Workers:
        """`reopen` is sent to each process, and must give the search's training data there."""
        return cls(count, partial(executor.submit, _try_out, uuid.uuid4().hex, reopen))


def cores() -> int:
    """Those that this process may use, within a container's limit too."""
    return int(loky.cpu_count(only_physical_cores=True))


# Takes a search's training data, and the function that reopens it in another process.
WorkerFactory = Callable[[TrainingData, Callable[[], TrainingData]], Workers]


@contextmanager
def started(count: int) -> Iterator[WorkerFactory]:
    """The processes can serve one search after another."""
    if count == 1:
        yield lambda training_data, reopen: Workers.here(training_data)
        return
    environment = ONE_THREAD | NO_RECYCLING
    pool = loky.ProcessPoolExecutor(count, initializer=_begin, initargs=(os.getpid(),), env=environment)
    try:
        yield lambda training_data, reopen: Workers.through(pool, count, reopen)
    finally:
        pool.shutdown(kill_workers=True)


def _begin(parent: int) -> None:
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    suit_to_fitting()


def suit_to_fitting() -> None:
    """For a process that does nothing else."""
    gc.set_threshold(100_000)  # imports create many long-lived objects, and each collection would walk them
    # glibc would hand each large array back to the system and fault it in again, update after update.
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold = -1, -3
        set_option(trim_threshold, 128 << 20)
        set_option(mmap_threshold, 32 << 20)


def _end_with(parent: int) -> None:
    """A killed run leaves no worker behind."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _try_out(search: str, reopen: Callable[[], TrainingData], *arguments: Any) -> Attempt:
    if search not in _opened:
        _opened.clear()
        gc.collect()
        _opened[search] = reopen()
    return _opened[search].try_out(*arguments)
