"""The decisions that people make: approve, reject and roll back."""

import getpass
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from softgauge.errors import Refused, SoftgaugeError
from softgauge.registry.ledger import Ledger
from softgauge.registry.records import Event, Identity

LONGEST_REASON = 1000
LONGEST_NAME = 100
UNDECIDED = {"pending", "not eligible"}  # what the tag `approval` says after a contest


@dataclass(frozen=True)
class Decider:
    name: str
    identity: Identity

    @classmethod
    def at_keyboard(cls, declared: str | None = None) -> Decider:
        return cls(declared[:LONGEST_NAME], "self-declared") if declared else cls(getpass.getuser(), "system user")


def approve(ledger: Ledger, version: int, who: Decider, reason: str = "", force: bool = False) -> Event | None:
    """Make `version` the champion. Returns None if it already is."""
    signed = signature(who, reason)
    ledger.registry.version(version)
    if force and not reason.strip():
        raise Refused("--force needs a --reason, which goes into the history.")
    restoring = version == ledger.history.champion
    if restoring and not ledger.vanished:
        return None
    objection = "" if restoring else ledger.objection(version) or ("its rival has vanished" if ledger.vanished else "")
    if objection and not force:
        remedy = "Retrain once more labels have come" if version == ledger.on_trial else "Retrain for a fresh contest"
        raise Refused(
            f"{ledger.sensor} version {version} cannot be approved: {objection}.",
            f"{remedy}, or override with --force and a --reason.",
        )
    _prove_loads(ledger, version, "cannot be approved, even by force")
    return ledger.record(
        "approved", version, champion=version, warning=objection and f"forced, though {objection}", **signed
    )


def approve_unattended(ledger: Ledger, version: int) -> bool:
    """Only the waiting challenger, and only if it passed at `confidence` and could be compared with the champion."""
    contest = ledger.contest(version)
    if version != ledger.challenger or contest is None or contest.label_changed or not contest.confident:
        return False
    approve(ledger, version, Decider("softgauge", "automatic"), 'The sensor file has approval = "auto".')
    return True


def reject(ledger: Ledger, version: int, who: Decider, reason: str = "") -> Event | None:
    """Returns None if it was already rejected."""
    signed = signature(who, reason)
    ledger.registry.version(version)
    if version == ledger.history.champion:
        raise Refused(f"{ledger.sensor} version {version} is in service.", f"Use `softgauge rollback {ledger.sensor}`.")
    standing = ledger.history.standing(version)
    return None if standing and standing.action == "rejected" else ledger.record("rejected", version, **signed)


def rollback(ledger: Ledger, who: Decider, reason: str = "", to: int | None = None) -> Event:
    """Return to the champion before this one, or to the earlier champion `to`."""
    signed = signature(who, reason)
    history = ledger.history
    rejected = {
        version for version in ledger.versions if (last := history.standing(version)) and last.action == "rejected"
    }
    earlier = [
        event.champion for event in history.lineage()[:-1] if event.champion in ledger.versions.keys() - rejected
    ]
    if to is not None and to not in earlier:
        raise Refused(
            f"{ledger.sensor} cannot roll back to version {to}.", f"Its earlier champions are: {earlier or 'none'}."
        )
    if not earlier and not ledger.vanished and (history.champion is None or _loads(ledger, history.champion)):
        raise Refused(f"{ledger.sensor} has no earlier champion to return to.")
    # With the champion gone or broken, and none before it, this is how a person confirms a start from nothing.
    target = to or (earlier[-1] if earlier else None)
    if target is not None:
        _prove_loads(ledger, target, "cannot be returned to; name an earlier one with --to")
    return ledger.record("rolled_back", history.champion, champion=target, **signed)


def carry_out_requests(ledger: Ledger) -> list[Event]:
    """Act on `approval` tags that were set in the MLflow UI. A refusal is written back to the tag."""
    events = []
    answered = {event.version: event.action for event in ledger.history.events if not event.contest}
    # Newest first: of two approvals at once, the later model has also beaten the earlier.
    for version, registered in reversed(ledger.versions.items()):
        written = registered.tags.get("approval", "").strip()
        if (request := written.lower()) in {"", answered.get(version)}:
            continue
        standing = ledger.history.standing(version) if version in answered else None
        if request in ({standing.action} if standing else UNDECIDED):
            continue
        name = registered.tags.get("approved_by", "").strip()[:LONGEST_NAME]
        if standing and standing.action == "approved" and name == standing.by:
            name = ""  # the tag shows who approved it, and anyone may be asking now
        who = Decider(name, "self-declared") if name else Decider("unknown", "unknown")
        reason = registered.tags.get("reason", "")[:LONGEST_REASON]
        try:
            event = _decision(ledger, version, written)(ledger, version, who, reason)
        except SoftgaugeError as refusal:
            event = ledger.record("refused", version, warning=str(refusal)[:LONGEST_REASON], **signature(who, reason))
        if event:
            events.append(event)
        else:  # it serves already, through an alias moved by hand. Left standing, the request would return one day
            ledger.registry.tag(version, {"approval": "moved_by_hand"})
    return events


def _decision(ledger: Ledger, version: int, word: str) -> Callable[[Ledger, int, Decider, str], Event | None]:
    if word.lower() in {"approved", "rejected"}:
        return approve if word.lower() == "approved" else reject
    serves = version == ledger.history.champion
    raise Refused(
        f"{word[:LONGEST_NAME]!r} is not understood. Set `approval` to `approved` or `rejected`.",
        f"To take this version out of service, use `softgauge rollback {ledger.sensor}`." * serves,
    )


def signature(who: Decider, reason: str) -> dict[str, str]:
    if len(reason) > LONGEST_REASON:
        raise Refused(f"The reason has {len(reason):,} characters, and the limit is {LONGEST_REASON:,}.")
    return {"by": who.name, "identity": who.identity, "reason": reason}


def _loads(ledger: Ledger, version: int) -> bool:
    with suppress(SoftgaugeError):
        return bool(ledger.registry.predictor(version))
    return False


def _prove_loads(ledger: Ledger, version: int, consequence: str) -> None:
    try:
        ledger.registry.predictor(version)
    except Refused as refusal:  # it loads, but not as this sensor
        raise Refused(f"Version {version} {consequence}. {refusal.headline}", refusal.remedy) from refusal
    except SoftgaugeError as error:
        raise Refused(
            f"Version {version} does not load, so it {consequence}. {error.headline}", error.remedy
        ) from error
