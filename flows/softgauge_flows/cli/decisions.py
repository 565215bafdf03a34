"""Commands on the registry. None of them needs Prefect."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from softgauge.errors import Refused
from softgauge_flows.cli.answer import Answer, table
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.learning import rebuilt_answers
from softgauge_flows.cli.options import By, Reason, SensorName, SensorNames, Version, described, number, option

if TYPE_CHECKING:
    from softgauge import Workspace
    from softgauge.registry.records import Event


def status(*sensors: SensorNames, context: Context) -> Answer:
    """Show which version is in service, which waits for approval, and what is wrong."""
    plant = context.plant
    return status_of(plant, [*(sensors or plant)])


def status_of(plant: Workspace, sensors: list[str]) -> Answer:
    standings = {sensor: asdict(plant[sensor].status()) for sensor in sensors}
    rows, notes = [], []
    for sensor, found in standings.items():
        last = found["last_contest"]
        model = found["candidate"] and found["candidate"] + " (derived labels)" * (found["labels"] == "derived")
        verdict = last and f"version {last['version']}: {last['decision']}"
        rows.append([sensor, found["data"], found["champion"], model, found["rmse"], found["challenger"], verdict])
        notes += [f"{sensor}: {problem}" for problem in found["problems"]]
        trial = found["trial"]
        if last and last["decision"] != "pass" and not (trial and trial["version"] == last["version"]):
            notes.append(f"{sensor}: version {last['version']}: {' '.join(last['reasons'])}")
        if trial and not (last and trial["summary"] in last["reasons"]):
            notes.append(f"{sensor}: {trial['summary']}")
        if version := found["challenger"]:
            notes.append(
                f"{sensor}: read {plant.storage.report(sensor, version)}, then `softgauge approve {sensor} {version}`."
            )
    text = table(["sensor", "data", "champion", "model", "holdout RMSE", "challenger", "last contest"], rows)
    return Answer(standings, "\n".join([text, *([""] if notes else []), *notes]))


def approve(
    sensor: SensorName,
    version: Version,
    /,
    *,
    reason: Reason = "",
    by: By = None,
    force: Annotated[bool, described("Approve a version that would otherwise be refused. It needs --reason.")] = False,
    context: Context,
) -> Answer:
    """Put a version in service, as the sensor's champion."""
    event = context.plant[sensor].approve(version, reason=reason, by=by, force=force)
    return _decided(sensor, version, event, f"version {version} is {'now' if event else 'already'} the champion")


def reject(sensor: SensorName, version: Version, /, *, reason: Reason = "", by: By = None, context: Context) -> Answer:
    """Turn a version down for good."""
    event = context.plant[sensor].reject(version, reason=reason, by=by)
    return _decided(sensor, version, event, f"version {version} is {'now' if event else 'already'} rejected")


def rollback(
    sensor: SensorName,
    /,
    *,
    to: Annotated[int | None, option("V", "Return to this earlier champion instead.", number(int))] = None,
    reason: Reason = "",
    by: By = None,
    context: Context,
) -> Answer:
    """Put the previous champion back in service."""
    event = context.plant[sensor].rollback(to, reason=reason, by=by)
    target = f"version {event.champion}" if event.champion else "having no champion"
    return _decided(sensor, event.version, event, f"rolled back from version {event.version} to {target}")


def _decided(sensor: str, version: int | None, event: Event | None, outcome: str) -> Answer:
    data = {"sensor": sensor, "changed": event is not None} | (event.summary() if event else {"version": version})
    return Answer(data, f"{sensor}: {outcome}" + (f" ({event.warning})." if event and event.warning else "."))


def audit(
    sensor: SensorName,
    /,
    *,
    at: Annotated[
        str | None, option("TIME", "Show instead what served at this time, and rebuild its last answer.")
    ] = None,
    row: Annotated[str | None, option("TIME", "Rebuild instead the answer for the row that has this time.")] = None,
    context: Context,
) -> Answer:
    """List a sensor's contests and decisions: who did what, when and why."""
    if at and row:
        raise Refused("Give --at or --row, not both.")
    if not (at or row):
        return _history(context.plant[sensor].audit())
    served = context.plant[sensor].served_at(at) if at else context.plant[sensor].answer_for(row or "")
    if served["version"] is None:
        text = f"{sensor} had no champion at {served['at']}." + " For a row with that time, use --row." * bool(at)
    else:
        shown = {
            name.replace("_", " "): value
            for name, value in served.items()
            if value and name not in {"sensor", "certain", "last_answer", "answers", "not_rebuilt"}
        }
        text = table(["sensor", sensor], list(shown.items()))
    doubt = (
        ""
        if served["certain"]
        else "\nThe alias was then moved by hand, at an unknown time that may be earlier than this."
    )
    if (last := served["last_answer"]) and not any(answer["logged"] for answer in served["answers"]):
        doubt += f"\nThe last answer that `serve` had given by then: {json.dumps(last)}"
    return Answer(served, text + doubt + rebuilt_answers(served))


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
