"""Commands on the registry. None of them needs Prefect."""

import json
from argparse import Namespace
from typing import Any

from softgauge.core.failures import explained
from softgauge.data import partitions
from softgauge.inference import answer_log
from softgauge.ingestion import inbox
from softgauge.io.readers.times import read_time
from softgauge.kinds.sensor_files import read_sensor
from softgauge.registry import approval
from softgauge.registry import audit as auditing
from softgauge.registry.approval import Decider
from softgauge.registry.ledger import open_ledger
from softgauge.registry.records import Event
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.cli.answer import Answer, table, workspace_of


def status(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    return status_of(workspace, arguments.sensors or workspace.sensors())


def status_of(workspace: WorkspaceStorage, sensors: list[str]) -> Answer:
    standings = {sensor: _standing(workspace, sensor) for sensor in sensors}
    rows, notes = [], []
    for sensor, found in standings.items():
        last = found["last_contest"]
        model = found["candidate"] and found["candidate"] + " (derived labels)" * (found["labels"] == "derived")
        verdict = last and f"version {last['version']}: {last['decision']}"
        rows.append([sensor, found["data"], found["champion"], model, found["rmse"], found["challenger"], verdict])
        notes += [f"{sensor}: {problem}" for problem in found["problems"]]
        if last and last["decision"] != "pass":
            notes.append(f"{sensor}: version {last['version']}: {' '.join(last['reasons'])}")
        if version := found["challenger"]:
            notes.append(
                f"{sensor}: read {workspace.report(sensor, version)}, then `softgauge approve {sensor} {version}`."
            )
    text = table(["sensor", "data", "champion", "model", "holdout RMSE", "challenger", "last contest"], rows)
    return Answer(standings, "\n".join([text, *([""] if notes else []), *notes]))


def _standing(workspace: WorkspaceStorage, sensor: str) -> dict[str, Any]:
    with open_ledger(workspace, sensor) as ledger:
        found = auditing.standing(ledger)
    try:
        read_sensor(workspace, sensor)
        if found["champion"]:
            ledger.registry.require_same_quantity(found["champion"])
        if found["challenger"]:
            ledger.registry.report(found["challenger"])
    except Exception as error:  # with the storage down, it can still say what serves
        found["problems"].append(str(explained(error, workspace.root) or error))
    found["problems"] += inbox.refusals(workspace, sensor)
    files = partitions.partitions(workspace, sensor)
    absent = "none here" if workspace.cluster else "none"  # a machine pulls rows only when it needs them
    return found | {"data": "simulated" if partitions.is_simulated(files) else "plant" if files else absent}


def approve(arguments: Namespace) -> Answer:
    with open_ledger(workspace_of(arguments), arguments.sensor) as ledger:
        who = Decider.at_keyboard(arguments.by)
        event = approval.approve(ledger, arguments.version, who, arguments.reason, arguments.force)
    return _decided(arguments, event, f"version {arguments.version} is {'now' if event else 'already'} the champion")


def reject(arguments: Namespace) -> Answer:
    with open_ledger(workspace_of(arguments), arguments.sensor) as ledger:
        event = approval.reject(ledger, arguments.version, Decider.at_keyboard(arguments.by), arguments.reason)
    return _decided(arguments, event, f"version {arguments.version} is {'now' if event else 'already'} rejected")


def rollback(arguments: Namespace) -> Answer:
    with open_ledger(workspace_of(arguments), arguments.sensor) as ledger:
        event = approval.rollback(ledger, Decider.at_keyboard(arguments.by), arguments.reason, arguments.to)
    target = f"version {event.champion}" if event.champion else "having no champion"
    return _decided(arguments, event, f"rolled back from version {event.version} to {target}")


def _decided(arguments: Namespace, event: Event | None, outcome: str) -> Answer:
    data = {"sensor": arguments.sensor, "changed": event is not None}
    details = event.summary() if event else {"version": arguments.version}
    return Answer(
        data | details, f"{arguments.sensor}: {outcome}" + (f" ({event.warning})." if event and event.warning else ".")
    )


def audit(arguments: Namespace) -> Answer:
    time = read_time(arguments.at) if arguments.at else None
    with open_ledger(workspace_of(arguments), arguments.sensor) as ledger:
        if time is None:
            return _history(auditing.events(ledger))
        served = auditing.served_at(ledger, time.to_pydatetime())
    if served["version"] is None:
        text = f"{arguments.sensor} had no champion at {served['at']}."
    else:
        shown = {
            name.replace("_", " "): value
            for name, value in served.items()
            if value and name not in {"sensor", "certain"}
        }
        text = table(["sensor", arguments.sensor], list(shown.items()))
    doubt = (
        ""
        if served["certain"]
        else "\nThe alias was then moved by hand, at an unknown time that may be earlier than this."
    )
    if last := answer_log.last_before(workspace_of(arguments), arguments.sensor, time.to_pydatetime()):
        doubt += f"\nThe last answer that `serve` had given by then: {json.dumps(last)}"
    return Answer(served | {"last_answer": last}, text + doubt)


def _history(events: list[dict[str, Any]]) -> Answer:
    rows = [
        [
            event["time"][:19].replace("T", " "),
            event["action"].replace("_", " "),
            event["version"],
            event["champion"],
            event["by"] + " (self-declared)" * (event["identity"] == "self-declared"),
            "; ".join(filter(None, [event["reason"], event["warning"]])),
        ]
        for event in events
    ]
    return Answer(
        events, table(["time (UTC)", "what", "version", "champion", "by", "why"], rows) if rows else "No history yet."
    )
