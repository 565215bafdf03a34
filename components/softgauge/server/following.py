"""Keeps each desk at the versions that the registry names. Requests never wait for the registry."""

import logging
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from softgauge.errors import Fault, Refused
from softgauge.inference.in_service import InService, OtherQuantity
from softgauge.registry.versions import BUNDLE, Registry
from softgauge.server.endpoint import Desk
from softgauge.server.metrics import Metrics
from softgauge.storage.workspace import Workspace

log = logging.getLogger(__name__)

EVERY_SECONDS = 0.5
PATIENCE_SECONDS = 15  # with the registry at the start, and between tries at a bundle that does not load
UNREACHABLE = "The registry cannot be reached."


class Follower:
    def __init__(self, workspace: Workspace, sensors: Sequence[str], shadow: bool) -> None:
        """With no `sensors` named, it serves all, those added later too."""
        self._workspace, self._sensors = workspace, sensors
        self._aliases = {"champion": "champion"} | ({"shadow": "challenger"} if shadow else {})
        self._registries: dict[str, Registry] = {}
        self._reported: dict[str, str] = {}
        self._broken: dict[tuple[str, int | None], tuple[float, str]] = {}  # when to try a version again, and its fault
        self.metrics, self.desks, self.registry_up = Metrics(), dict[str, Desk](), False

    def start(self) -> None:
        """Returns once the champions are seated: the registry's, or if that is slow to answer, the last ones kept."""
        looked = threading.Event()

        def follow() -> None:
            while True:
                self._look()
                looked.set()
                time.sleep(EVERY_SECONDS)

        for sensor in self._names():
            self._desk(sensor).registry_problem = UNREACHABLE
        threading.Thread(target=follow, daemon=True).start()
        looked.wait(PATIENCE_SECONDS)
        for desk in (desk for desk in self.desks.values() if desk.registry_problem):
            with suppress(OSError, Fault, Refused):
                for copy in self._copies(desk.sensor).glob("[0-9]*"):
                    desk.seat(
                        "champion", InService.load(copy, int(copy.name), self._workspace, desk.sensor), if_empty=True
                    )

    def _names(self) -> Sequence[str]:
        return self._sensors or self._workspace.sensors()

    def _desk(self, sensor: str) -> Desk:
        if sensor not in self.desks:
            self.desks = self.desks | {sensor: Desk(self._workspace, sensor, self.metrics)}  # readers keep the old one
        return self.desks[sensor]

    def _look(self) -> None:
        reached = True
        for desk in map(self._desk, dict.fromkeys([*self.desks, *self._names()])):
            try:
                desk.keep_up()
                # One that cannot be reached is not asked again for each sensor, with all its retries.
                problem = self._update(desk) if reached else UNREACHABLE
            except Refused as refusal:
                problem = str(refusal)
            except Fault as fault:
                reached, problem = False, str(fault)
            except Exception:  # whatever the database or the network raises
                reached, problem = False, UNREACHABLE
            desk.registry_problem = problem
            if (problem := desk.problem) != self._reported.get(desk.sensor, ""):
                log.warning("%s: %s", desk.sensor, problem or "It follows the registry again.")
            self._reported[desk.sensor] = problem
        self.registry_up = reached
        self.metrics.registry_up.set(reached)

    def _update(self, desk: Desk) -> str:
        sensor = desk.sensor
        if sensor not in self._registries:
            self._registries[sensor] = Registry(self._workspace, sensor)
        registry, problems = self._registries[sensor], []
        named = registry.aliases()
        for role, alias in self._aliases.items():
            if (version := named.get(alias)) == desk.version(role):
                continue
            if version is None and role == "champion":
                problems.append(f"The alias champion is gone, and version {desk.version(role)} goes on serving.")
                continue
            if time.monotonic() >= self._broken.get((sensor, version), (0.0, ""))[0]:
                try:
                    desk.seat(role, registry.predictor(version) if version else None)
                except OtherQuantity as refusal:  # the sensor file may be put right at any moment
                    self._broken[sensor, version] = time.monotonic() + 4 * EVERY_SECONDS, str(refusal)
                except Exception as error:  # one sensor's bundle never stops another's
                    self._broken[sensor, version] = time.monotonic() + PATIENCE_SECONDS, str(error) or repr(error)
            if desk.version(role) != version:
                problems.append(self._broken[sensor, version][1])
                continue
            log.info("%s: the %s is %s", sensor, role, f"version {version}" if version else "gone")
            if role == "champion" and version:
                self._keep_a_copy(registry, version)
        return " ".join(problems)

    def _copies(self, sensor: str) -> Path:
        return self._workspace.state("serving", sensor)

    def _keep_a_copy(self, registry: Registry, version: int) -> None:
        """So that a restart does not need the registry either."""
        with suppress(OSError, Fault):
            shutil.rmtree(self._copies(registry.sensor))
            with registry.artifact(version, BUNDLE) as bundle:
                shutil.copytree(bundle, self._copies(registry.sensor) / str(version))
