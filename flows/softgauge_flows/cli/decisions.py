"""Commands on the registry. None of them needs Prefect."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from softgauge import Workspace
from softgauge.registry.records import Event
from softgauge_flows.cli.answer import Answer, plant_of, sensor_of, table


def status(arguments: Namespace) -> Answer:
    plant = plant_of(arguments)
    return status_of(plant, arguments.sensors or [*plant])


def status_of(plant: Workspace, sensors: list[str]) -> Answer:
    standings = {sensor: asdict(plant[sensor].status()) for sensor in sensors}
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
                f"{sensor}: read {plant.storage.report(sensor, version)}, then `softgauge approve {sensor} {version}`."
            )
    text = table(["sensor", "data", "champion", "model", "holdout RMSE", "challenger", "last contest"], rows)
    return Answer(standings, "\n".join([text, *([""] if notes else []), *notes]))


def approve(arguments: Namespace) -> Answer:
    sensor = sensor_of(arguments)
    event = sensor.approve(arguments.version, reason=arguments.reason, by=arguments.by, force=arguments.force)
    return _decided(arguments, event, f"version {arguments.version} is {'now' if event else 'already'} the champion")


def reject(arguments: Namespace) -> Answer:
    event = sensor_of(arguments).reject(arguments.version, reason=arguments.reason, by=arguments.by)
    return _decided(arguments, event, f"version {arguments.version} is {'now' if event else 'already'} rejected")


def rollback(arguments: Namespace) -> Answer:
    event = sensor_of(arguments).rollback(arguments.to, reason=arguments.reason, by=arguments.by)
    target = f"version {event.champion}" if event.champion else "having no champion"
    return _decided(arguments, event, f"rolled back from version {event.version} to {target}")


def _decided(arguments: Namespace, event: Event | None, outcome: str) -> Answer:
    data = {"sensor": arguments.sensor, "changed": event is not None}
    details = event.summary() if event else {"version": arguments.version}
    return Answer(
        data | details, f"{arguments.sensor}: {outcome}" + (f" ({event.warning})." if event and event.warning else ".")
    )


def audit(arguments: Namespace) -> Answer:
    if not arguments.at:
        return _history(sensor_of(arguments).audit())
    served = sensor_of(arguments).served_at(arguments.at)
    if served["version"] is None:
        text = f"{arguments.sensor} had no champion at {served['at']}."
    else:
        shown = {
            name.replace("_", " "): value
            for name, value in served.items()
            if value and name not in {"sensor", "certain", "last_answer"}
        }
        text = table(["sensor", arguments.sensor], list(shown.items()))
    doubt = (
        ""
        if served["certain"]
        else "\nThe alias was then moved by hand, at an unknown time that may be earlier than this."
    )
    if last := served["last_answer"]:
        doubt += f"\nThe last answer that `serve` had given by then: {json.dumps(last)}"
    return Answer(served, text + doubt)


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
