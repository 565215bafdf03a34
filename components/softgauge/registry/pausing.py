"""A person's decision to pause, resume or reset a sensor's learning."""

from softgauge.errors import Refused
from softgauge.inference.in_service import InService
from softgauge.inference.learning_events import LearningAction, LearningEvents
from softgauge.inference.learning_status import newest_of
from softgauge.registry.approval import Decider, signature
from softgauge.registry.ledger import Ledger


def change_learning(ledger: Ledger, champion: InService, action: LearningAction, who: Decider, reason: str) -> None:
    """Pausing what is paused, or resuming what is not, changes nothing."""
    if not reason.strip():
        raise Refused("Pausing, resuming or resetting learning needs a --reason, which goes into the history.")
    signed, paused = signature(who, reason), LearningEvents.read(champion.workspace, ledger.sensor).paused
    if action == ("learning_paused" if paused else "learning_resumed"):
        return
    if not champion.label_store and action != "learning_resumed":
        raise Refused(
            f"{ledger.sensor} version {champion.version} does not learn in service.",
            "For one that does, set `label_delay` in the sensor file, and retrain.",
        )
    ledger.record(action, None, newest=newest_of(champion), **signed)
