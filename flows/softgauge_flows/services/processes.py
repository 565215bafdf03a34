"""Starts programs with a log each, and stops them with all that they started."""

import ctypes
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from softgauge.errors import Fault

STARTUP_SECONDS = 180
STOP_SECONDS = 8
LARGEST_LOG = 20 << 20


class Processes:
    def __init__(self, environment: dict[str, str], logs: Path) -> None:
        self._environment, self._logs = environment, logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: list[str], folder: Path) -> None:
        with self._log(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                command,
                cwd=folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
                preexec_fn=_die_with_parent if sys.platform == "linux" else None,
            )

    def run(self, name: str, command: list[str], folder: Path) -> None:
        self.start(name, command, folder)
        if self._running[name].wait():
            raise self._fault(name)
        del self._running[name]

    def wait_until(self, what: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + STARTUP_SECONDS
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise Fault(f"{what} was not ready after {STARTUP_SECONDS} s.", f"The logs are in {self._logs}.")
            time.sleep(0.2)

    def check(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._fault(name)
            if (log := self._log(name)).exists() and log.stat().st_size > LARGEST_LOG:
                log.with_suffix(".log.1").write_bytes(log.read_bytes())
                log.write_bytes(b"")  # its writer appends, so it carries on from the start

    def stop(self, *names: str) -> None:
        """By default, all."""
        family: list[psutil.Process] = []
        for name in [name for name in names or self._running if name in self._running]:
            with suppress(psutil.Error):
                parent = psutil.Process(self._running.pop(name).pid)
                family += [parent, *parent.children(recursive=True)]
        for send in (psutil.Process.terminate, psutil.Process.kill):
            for member in family:
                with suppress(psutil.Error):
                    send(member)
            _, family = psutil.wait_procs(family, timeout=STOP_SECONDS)

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _fault(self, name: str) -> Fault:
        ending = "\n".join(self._log(name).read_text(errors="replace").splitlines()[-8:])
        return Fault(
            f"{name} stopped with status {self._running[name].returncode}.", f"From {self._log(name)}:\n{ending}"
        )


def _die_with_parent() -> None:
    """Even when `up` is killed outright, no server stays behind."""
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGTERM)
