"""The registry of model formats: which class reads a stored model, and which plug-ins that takes."""

from collections.abc import Iterable, Sequence

from softgauge.core.sensor import Kind, Model
from softgauge.core.settings import Settings
from softgauge.errors import Fault
from softgauge.kinds import packages_behind


def model_formats(kind: Kind[Settings], packages: Sequence[str] | None) -> dict[str, type[Model]]:
    """The kind's own, and those of the plug-in `packages` (None: all). No other plug-in is imported."""
    formats: dict[str, type[Model]] = {}
    for model in [*kind.models, *(candidate.model for candidate in kind.candidates(packages) if candidate.model)]:
        if (other := formats.setdefault(model.format, model)) is not model:
            names = " and ".join(f"{each.__module__}.{each.__name__}" for each in (other, model))
            raise Fault(f"{names} both have the format {model.format!r}.", "Give each a format of its own.")
    return formats


def packages_to_read(kind: Kind[Settings], models: Iterable[Model]) -> dict[str, str]:
    """The plug-in packages, with their versions, that reading these models again will need."""
    foreign = {type(model) for model in models} - set(model_formats(kind, ()).values())
    if foreign and (unknown := foreign - set(model_formats(kind, None).values())):
        raise Fault(
            f"A {min(model.__name__ for model in unknown)} could not be read again once it was stored.",
            "Name its class as its candidate's `model`, or in the kind's `models`.",
        )
    return packages_behind(kind, [each for each in kind.candidates() if each.model in foreign] if foreign else [])
