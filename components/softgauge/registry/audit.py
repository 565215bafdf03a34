"""What serves now, what served when, and on whose word."""

from datetime import datetime
from typing import Any

from softgauge.errors import Fault
from softgauge.registry.ledger import Ledger


def served_at(ledger: Ledger, time: datetime) -> dict[str, Any]:
    history = ledger.history
    moves = history.moves(time)
    version = moves[-1].champion if moves else None
    answer: dict[str, Any] = {"sensor": ledger.sensor, "at": time.isoformat(), "version": version}
    later = history.moves()[len(moves) :]
    # MLflow does not say when an alias moved: we know only when we noticed.
    answer["certain"] = not (later and later[0].action == "moved_by_hand")
    if version is None:
        return answer | {"data_version": None, "approved_by": None}
    # After a rollback, the version serves on its original approval.
    approval = next(event for event in reversed(moves) if event.action != "rolled_back" and event.version == version)
    contest = history.contests.get(version)
    return answer | {
        "data_version": contest.data_version if contest else None,
        "approved_by": approval.by,
        "identity": approval.identity,
        "approved_at": approval.time.isoformat(),
        "reason": approval.reason,
        "warning": approval.warning,
        "since": moves[-1].time.isoformat(),
        "rolled_back_by": moves[-1].by if moves[-1].action == "rolled_back" else None,
    }


def events(ledger: Ledger) -> list[dict[str, Any]]:
    contests = ledger.history.contests
    return [
        event.summary() | {"data_version": contests[event.version].data_version if event.version in contests else None}
        for event in ledger.history.events
    ]


def standing(ledger: Ledger) -> dict[str, Any]:
    problems = []
    try:
        champion = ledger.champion
    except Fault as fault:
        champion, problems = None, [str(fault)]
    lineage = ledger.history.lineage()
    if champion and lineage and lineage[-1].warning:
        how = "was put in service by hand, though" if lineage[-1].action == "moved_by_hand" else "was"
        problems.append(f"Version {champion} {how} {lineage[-1].warning}.")
    contests = ledger.history.contests
    serving, last = contests.get(champion or 0), max(contests, default=None)
    return {
        "champion": champion,
        "challenger": ledger.challenger,
        "candidate": serving and serving.candidate,
        "rmse": serving and serving.rmse,
        "labels": serving and serving.labels,
        "simulated": serving and serving.simulated,
        "last_contest": last
        and {"version": last, "decision": contests[last].decision, "reasons": contests[last].reasons},
        "trial": trial(ledger),
        "problems": problems,
    }


def trial(ledger: Ledger) -> dict[str, Any] | None:
    """The version on trial, and how far it has come."""
    contest = ledger.contest(ledger.on_trial) if ledger.on_trial else None
    if not (evidence := contest and contest.evidence):
        return None
    summary = f"Version {ledger.on_trial} is on trial. {evidence}"
    return {"version": ledger.on_trial, **evidence.model_dump(), "progress": evidence.progress, "summary": summary}
