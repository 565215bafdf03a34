"""Finds what other packages add through entry points. Nothing is imported until it is needed."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any, NamedTuple

from softgauge.errors import Fault

KINDS, CANDIDATES, CONNECTORS = "softgauge.kinds", "softgauge.candidates", "softgauge.connectors"


class Package(NamedTuple):
    """An installed distribution."""

    name: str
    version: str


@dataclass(frozen=True)
class Plugin:
    entry_point: EntryPoint
    package: Package

    def load(self) -> Any:
        with self.blamed():
            return self.entry_point.load()

    def load_subclass(self, base: type) -> Any:
        found = self.load()
        if not (isinstance(found, type) and issubclass(found, base)):
            raise self.fault(f"{self.entry_point.value} is not a subclass of `{base.__name__}`")
        if missing := getattr(found, "__abstractmethods__", ()):
            raise self.fault(f"it does not implement {', '.join(sorted(missing))}")
        return found

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Any error in the plug-in's code becomes one that names the plug-in."""
        try:
            yield
        except Exception as error:
            raise self.fault(f"{type(error).__name__}: {error}") from error

    def fault(self, why: str) -> Fault:
        point, (name, version) = self.entry_point, self.package
        return Fault(
            f"The plug-in {point.name!r} ({point.group}, from {name} {version}) cannot be used: {why.rstrip('.')}.",
            f"Repair, upgrade or uninstall {name}.",
        )


def installed(group: str) -> Mapping[str, Plugin]:
    """By name, in the order of their names, so that a search repeats on another machine."""
    return _installed(group, tuple(sys.path))


def require(packages: Mapping[str, str]) -> None:
    """For a stored model, which lists the version of each plug-in package that made it."""
    for name, version in packages.items():
        if not any(each.package.name == name for group in (KINDS, CANDIDATES) for each in installed(group).values()):
            raise Fault(
                f"The model needs the plug-in package {name}, which is not installed.",
                f"Install {name} beside softgauge. Version {version} made the model.",
            )


@cache
def _installed(group: str, path: tuple[str, ...]) -> dict[str, Plugin]:
    found: dict[str, Plugin] = {}
    for point in sorted(_entry_points(path).select(group=group), key=lambda point: point.name):
        assert point.dist is not None
        plugin = Plugin(point, Package(point.dist.name, point.dist.version))
        if point.name in found:
            raise plugin.fault(f"{found[point.name].package.name} has one of the same name")
        found[point.name] = plugin
    return found


@cache
def _entry_points(path: tuple[str, ...]) -> EntryPoints:
    """Every installed package is read, so this is done once for each `sys.path`."""
    return entry_points()
