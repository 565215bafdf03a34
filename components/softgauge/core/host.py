"""Keeps the tools from changing, or talking in, the program that calls softgauge, such as a notebook."""

import logging
import random
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_restoring, _filtering = threading.RLock(), threading.Lock()


@contextmanager
def restoring(*loggers: str) -> Iterator[None]:
    """Around a tool's import or set-up. Puts back these loggers, the streams, `random`, and where warnings go."""
    with _restoring:
        found = [(each, each.level, [*each.handlers], each.propagate) for each in map(logging.getLogger, loggers)]
        streams, state, show = (sys.stdout, sys.stderr), random.getstate(), warnings.showwarning
        try:
            yield
        finally:
            for logger, level, handlers, propagate in found:
                logger.setLevel(level)
                logger.handlers, logger.propagate = handlers, propagate
            sys.stdout, sys.stderr = streams
            random.setstate(state)
            if warnings.showwarning is not show:
                logging.captureWarnings(False)


@contextmanager
def quietly(*packages: str) -> Iterator[None]:
    """Drops what these packages log from this thread, short of errors. A level would bind every thread."""
    thread = threading.get_ident()

    def passes(record: logging.LogRecord) -> bool:
        is_theirs = record.thread == thread and record.name.partition(".")[0] in packages
        return not is_theirs or record.levelno >= logging.ERROR

    # On the handlers, since a logger's filter does not see its children's records.
    handlers = {handler for name in (*packages, None) for handler in logging.getLogger(name).handlers}
    handlers.update(filter(None, [logging.lastResort]))
    with _filtering:
        for handler in handlers:
            handler.filters = [*handler.filters, passes]  # a new list: another thread may be reading the old
    try:
        yield
    finally:
        with _filtering:
            for handler in handlers:
                handler.filters = [each for each in handler.filters if each is not passes]


class _InThisThread:
    """Stands where a warning filter has its message's pattern."""

    def __init__(self, message: str) -> None:
        self._pattern = re.compile(message)
        self.thread: int | None = threading.get_ident()

    def match(self, text: str) -> bool:
        return threading.get_ident() == self.thread and bool(self._pattern.match(text))


@contextmanager
def ignoring_warnings(message: str = "") -> Iterator[None]:
    """In this thread. Where two threads overlap, `catch_warnings` leaves the filter of one in force for good."""
    filters: Any = warnings.filters
    filters.insert(0, rule := ("ignore", matcher := _InThisThread(message), Warning, None, 0))
    try:
        yield
    finally:
        matcher.thread = None  # for any copy that another thread has made of the filters
        with suppress(ValueError):
            filters.remove(rule)
