"""Keeps the headline of each version's description in MLflow true: it was written on the day of its contest."""

import re
from typing import Any

from softgauge.registry.history import History
from softgauge.registry.versions import Registry

WAITING, ON_TRIAL = "ready for approval", "on trial"
_HEADLINE = re.compile(r"\A\*\*(Passed|Did not pass|Undecided)\b[^*\n]*\*\*")
_INVITATION = re.compile(r"^To decide in MLflow.*\n?", re.MULTILINE)
_AFTER = {
    "approved": "no longer in service",
    "rejected": "rejected",
    "rolled_back": "rolled back",
    "trial_dropped": "dropped from its trial",
}


def update(registry: Registry, history: History, versions: dict[int, Any]) -> None:
    states = {
        number: WAITING if contest.champion == history.champion else "the champion has changed since"
        for number, contest in history.contests.items()
        if contest.decision == "pass"
    }
    states |= {
        number: ON_TRIAL if number == history.on_trial else "no longer on trial"
        for number, contest in history.contests.items()
        if contest.trial and contest.decision == "undecided"
    }
    for event in history.events:
        if event.version and event.action in _AFTER:
            states[event.version] = _AFTER[event.action]
        elif event.version and event.action == "moved_by_hand":
            states.setdefault(event.version, _AFTER["approved"])
    if history.champion:
        states[history.champion] = "in service"
    for number in states.keys() & versions.keys():
        written = versions[number].description or ""
        text = _HEADLINE.sub(rf"**\1: {states[number]}**", written)
        if (text := text if states[number] == WAITING else _INVITATION.sub("", text)) != written:
            write(registry, versions[number], text)


def write(registry: Registry, version: Any, text: str) -> None:
    registry.client.update_model_version(registry.sensor, str(version.version), text)
    version.description = text
