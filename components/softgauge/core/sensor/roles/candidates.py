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
    # Model classes to load besides the candidates': the naive rule's, and those of earlier releases.
    models: ClassVar[tuple[type[Model], ...]] = (Mean,)
    folds: ClassVar[int] = 4  # validation folds. With 1, only the newest rows are predicted

    @abstractmethod
    def own_candidates(self) -> list[Candidate]:
        """The models to search, fastest first. The first also picks the training window. Import torch only in `fit`."""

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
