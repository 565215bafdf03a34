"""Keeps each endpoint at the versions that the registry names. Requests never wait for the registry."""

import logging
import shutil
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from softgauge.errors import Fault, Refused
from softgauge.inference.in_service import InService, OtherQuantity
from softgauge.registry import learning_events
from softgauge.registry.versions import BUNDLE, Registry
from softgauge.server.endpoint import Endpoint
from softgauge.server.metrics import Metrics
from softgauge.storage.workspace import WorkspaceStorage

log = logging.getLogger(__name__)

EVERY_SECONDS = 0.5
PATIENCE_SECONDS = 15  # with the registry at the start, and between tries at a bundle that does not load
UNREACHABLE = "The registry cannot be reached."


class Follower:
    def __init__(self, workspace: WorkspaceStorage, sensors: Sequence[str], shadow: bool) -> None:
        """With no `sensors` named, it serves all, those added later too."""
        self._workspace, self._sensors = workspace, sensors
        self._aliases = {"champion": "champion"} | ({"shadow": "challenger"} if shadow else {})
        self._registries: dict[str, Registry] = {}
        self._reported: dict[str, str] = {}
        self._broken: dict[tuple[str, int | None], tuple[float, str]] = {}  # when to try a version again, and its fault
        self.metrics, self.endpoints, self.registry_up = Metrics(), dict[str, Endpoint](), False
        self.stopped = threading.Event()

    def start(self) -> None:
        """Returns once the champions are loaded: the registry's, or if that is slow to answer, the last ones kept."""
        looked = threading.Event()

        def follow() -> None:
            while not self.stopped.is_set():
                self._look()
                looked.set()
                self.stopped.wait(EVERY_SECONDS)

        for sensor in self._names():
            self._endpoint(sensor).registry_problem = UNREACHABLE
        threading.Thread(target=follow, daemon=True).start()
        looked.wait(PATIENCE_SECONDS)
        for endpoint in (endpoint for endpoint in self.endpoints.values() if endpoint.registry_problem):
            with suppress(OSError, Fault, Refused):
                for copy in self._copies(endpoint.sensor).glob("[0-9]*"):
                    endpoint.load(
                        "champion",
                        InService.load(copy, int(copy.name), self._workspace, endpoint.sensor),
                        if_empty=True,
                    )

    def _names(self) -> Sequence[str]:
        return self._sensors or self._workspace.sensors()

    def _endpoint(self, sensor: str) -> Endpoint:
        if sensor not in self.endpoints:
            self.endpoints = self.endpoints | {
                sensor: Endpoint(self._workspace, sensor, self.metrics)
            }  # readers keep the old one
        return self.endpoints[sensor]

    def _look(self) -> None:
        reached = True
        for endpoint in map(self._endpoint, dict.fromkeys([*self.endpoints, *self._names()])):
            try:
                endpoint.keep_up()
                # One that cannot be reached is not asked again for each sensor, with all its retries.
                problem = self._update(endpoint) if reached else UNREACHABLE
            except Refused as refusal:
                problem = str(refusal)
            except Fault as fault:
                reached, problem = False, str(fault)
            except Exception:  # whatever the database or the network raises
                reached, problem = False, UNREACHABLE
            endpoint.registry_problem = problem
            if (problem := endpoint.problem) != self._reported.get(endpoint.sensor, ""):
                log.warning("%s: %s", endpoint.sensor, problem or "It follows the registry again.")
            self._reported[endpoint.sensor] = problem
        self.registry_up = reached
        self.metrics.registry_up.set(reached)

    def _update(self, endpoint: Endpoint) -> str:
        sensor = endpoint.sensor
        if sensor not in self._registries:
            self._registries[sensor] = Registry(self._workspace, sensor)
        registry, problems = self._registries[sensor], []
        named = registry.aliases()
        if self._workspace.cluster or endpoint.problem:  # a pause that is made on this machine writes its copy itself
            learning_events.fetch(registry)
        for role, alias in self._aliases.items():
            if (version := named.get(alias)) == endpoint.version(role):
                continue
            if version is None and role == "champion":
                problems.append(f"The alias champion is gone, and version {endpoint.version(role)} goes on serving.")
                continue
            if time.monotonic() >= self._broken.get((sensor, version), (0.0, ""))[0]:
                try:
                    endpoint.load(role, registry.predictor(version) if version else None)
                except OtherQuantity as refusal:  # the sensor file may be put right at any moment
                    self._broken[sensor, version] = time.monotonic() + 4 * EVERY_SECONDS, str(refusal)
                except Exception as error:  # one sensor's bundle never stops another's
                    self._broken[sensor, version] = time.monotonic() + PATIENCE_SECONDS, str(error) or repr(error)
            if endpoint.version(role) != version:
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
