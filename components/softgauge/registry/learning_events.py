"""Brings the history's pauses, resumptions and resets of learning to every machine that scores."""

from contextlib import suppress

from softgauge.errors import Fault
from softgauge.inference.in_service import InService
from softgauge.inference.learning_events import LearningEvent, LearningEvents
from softgauge.registry.connection import unless_missing
from softgauge.registry.history import History
from softgauge.registry.versions import Registry

TAG = "learning_event"  # on the registered model: the number of the last, so that a look need not read the history


def publish(registry: Registry, history: History) -> None:
    registry.client.set_registered_model_tag(registry.sensor, TAG, str(history.events[-1].number))
    _copy(registry, history)


def fetch(registry: Registry) -> None:
    """If this machine's copy is out of date, missing or damaged."""
    model = unless_missing(lambda: registry.client.get_registered_model(registry.sensor))
    with suppress(Fault):
        ours = LearningEvents.read(registry.workspace, registry.sensor).events
        if (str(ours[-1].number) if ours else None) == (model.tags.get(TAG) if model else None):
            return
    with registry.workspace.lock(f"registry-{registry.sensor}"):
        _copy(registry, History(registry))


def in_service(registry: Registry, version: int | None) -> InService:
    """A version, by default the champion, with the pauses and resets of every machine."""
    model = registry.predictor(version)
    fetch(registry)
    return model


def _copy(registry: Registry, history: History) -> None:
    events = [LearningEvent.model_validate(event.model_dump()) for event in history.events if event.newest]
    LearningEvents(events).write(registry.workspace, registry.sensor)
