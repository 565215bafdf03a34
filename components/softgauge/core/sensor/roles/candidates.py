"""Which models compete: the kind's own, and those that plug-ins offer it."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from softgauge.core import plugins
from softgauge.core.sensor.candidate import Candidate
from softgauge.core.sensor.model import Mean, Model
from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.settings import Settings


class CandidatesRole[S: Settings](SchemaRole[S]):
    # Stored models that no candidate names: the naive rule's, and those of earlier releases.
    models: ClassVar[tuple[type[Model], ...]] = (Mean,)
    folds: ClassVar[int] = 4  # of validation. With 1, the newest rows alone

    @abstractmethod
    def own_candidates(self) -> list[Candidate]:
        """Cheapest first. The first also decides how much history is used. Only their fits may import torch."""

    def candidates(self, packages: Sequence[str] | None = None) -> list[Candidate]:
        """The kind's own, then those of every installed plug-in, or only of those in these `packages`."""
        found = {candidate.name: candidate for candidate in self.own_candidates()}
        for plugin in plugins.installed(plugins.CANDIDATES).values():
            if packages is None or plugin.package.name in packages:
                for candidate in self._offered_by(plugin):
                    if candidate.name in found:
                        raise plugin.fault(f"a {self.settings.kind} sensor has a candidate {candidate.name!r} already")
                    found[candidate.name] = replace(candidate, plugin=plugin.package)
        return list(found.values())

    def _offered_by(self, plugin: plugins.Plugin) -> list[Candidate]:
        offer = plugin.load()
        with plugin.blamed():
            offered = list(offer(self))
        if not all(isinstance(candidate, Candidate) and candidate.model for candidate in offered):
            raise plugin.fault("it must return a list of `Candidate`, each with its `model`")
        return offered
