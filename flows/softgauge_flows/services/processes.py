"""Starts programs with a log each, and stops them with all that they started."""

import secrets
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from softgauge.errors import Fault
from softgauge_flows.services import watchdog

STARTUP_SECONDS = 180
LARGEST_LOG = 20 << 20


class Processes:
    def __init__(self, environment: dict[str, str], logs: Path) -> None:
        self._environment, self._logs = environment, logs
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._mark = secrets.token_hex(16)
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", "-m", watchdog.__name__, self._mark], stdin=subprocess.PIPE, start_new_session=True
        )

    def start(self, name: str, command: list[str], folder: Path) -> None:
        with self._log(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                command,
                cwd=folder,
                env=self._environment | {watchdog.MARK: f"{self._mark}/{name}"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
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

    def stop(self, name: str) -> None:
        watchdog.stop_marked(f"{self._mark}/{name}")

    def close(self) -> None:
        watchdog.stop_marked(self._mark)
        self._watchdog.communicate()
        for process in self._running.values():
            process.wait()

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _fault(self, name: str) -> Fault:
        ending = "\n".join(self._log(name).read_text(errors="replace").splitlines()[-8:])
        return Fault(
            f"{name} stopped with status {self._running[name].returncode}.", f"From {self._log(name)}:\n{ending}"
        )
