"""`softgauge ingest`: adds exports, lists them, and takes them back."""

from argparse import Namespace
from typing import Any

from softgauge import Sensor
from softgauge.errors import Refused, name_some
from softgauge_flows.cli.answer import Answer, sensor_of, table


def ingest(arguments: Namespace) -> Answer:
    sensor = sensor_of(arguments)
    undoes = arguments.undo is not None
    if arguments.files and (arguments.list or undoes or arguments.withdraw or arguments.since):
        raise Refused("--list, --undo, --withdraw and --since take no file.", "Run the two commands one by one.")
    if (arguments.column or arguments.whole_row) and not arguments.withdraw:
        raise Refused("--column and --whole-row go with --withdraw TIME.")
    if arguments.reason and not (undoes or arguments.withdraw):
        raise Refused("--reason goes with --withdraw or --undo.")
    act = _list if arguments.list else _undo if undoes else _withdraw if arguments.withdraw else _add
    return act(sensor, arguments)


def gap_lines(gaps: dict[str, int], causes: dict[str, int]) -> list[str]:
    if not gaps:
        return []
    return [
        f"  Cells taken as gaps: {name_some(f'{name} ({count:,})' for name, count in gaps.items())}",
        f"  They held: {name_some((f'{word!r} ({count:,})' for word, count in causes.items()), 20)}",
    ]


def _add(sensor: Sensor, arguments: Namespace) -> Answer:
    done = sensor.ingest(*arguments.files, dry_run=arguments.dry_run, force=arguments.force, since=arguments.since)
    lines = [
        done.headline(),
        *(f"  {row['file']}, line {row['line']}: {row['reason']}" for row in done.set_aside[:5]),
        *([f"  Listed in {done.set_aside_file}"] if done.set_aside_file else []),
        *(f"  {remark}" for remark in done.remarks()),
        *gap_lines(done.gaps, done.gap_causes),
        _closing(done.data_version, done.number) if done.rows_read else "The historian has no new rows.",
    ]
    return Answer(done.model_dump(mode="json"), "\n".join(lines))


def _undo(sensor: Sensor, arguments: Namespace) -> Answer:
    done = sensor.undo(arguments.undo or None, reason=arguments.reason, dry_run=arguments.dry_run)
    entry = done.entry.summary()
    lines = [f"{sensor.name}: took back ingest {done.entry.number} ({_subject(entry)})."]
    if done.also_given_by:
        lines.append(f"  Values that later ingests gave too stay in the table: see {name_some(done.also_given_by)}.")
    if done.unsure:
        lines.append(
            f"  Ingests {name_some(done.unsure)} are older than the journal, and did not note the rows that they "
            "repeated. If their files overlapped this one, ingest them again."
        )
    data = {"sensor": sensor.name, "undone": done.entry.number, "files": entry["files"]}
    data |= {"also_given_by": done.also_given_by}
    return Answer(data | {"data_version": done.data_version}, "\n".join([*lines, _closing(done.data_version)]))


def _withdraw(sensor: Sensor, arguments: Namespace) -> Answer:
    what = {"columns": arguments.column or (), "whole_row": arguments.whole_row}
    done = sensor.withdraw(*arguments.withdraw, reason=arguments.reason, dry_run=arguments.dry_run, **what)
    lines = [
        f"{sensor.name}: withdrew {done.record.values_changed:,} values.",
        *(f"  {each.time:%F %T} UTC  {each.column}: {each.old}" for each in done.record.changes),
        _closing(done.data_version, done.number),
    ]
    data = done.record.model_dump(mode="json", include={"reason", "values_changed", "changes"})
    data |= {"sensor": sensor.name, "number": done.number, "data_version": done.data_version}
    return Answer(data, "\n".join(lines))


def _list(sensor: Sensor, _: Namespace) -> Answer:
    entries = sensor.ingests()
    header = ["N", "when (UTC)", "by", "what", "new rows", "changed values", "notes"]
    rows = [
        [
            entry["number"],
            entry["at"] and entry["at"][:19].replace("T", " "),
            entry["by"] or (entry["at"] and "unattended"),
            _subject(entry),
            entry["rows_new"],
            entry["values_changed"],
            "; ".join(_notes(entry)),
        ]
        for entry in entries
    ]
    return Answer(entries, table(header, rows) if rows else f"{sensor.name} has no ingests yet.")


def _subject(entry: dict[str, Any]) -> str:
    if entry["action"] == "withdraw":
        return f"withdrawal: {entry['reason']}"
    return name_some(entry["files"], 3) or f"rows from {entry['first']} to {entry['last']}"


def _notes(entry: dict[str, Any]) -> list[str]:
    notes = (
        [f"undone by {undo['by']}" + f": {undo['reason']}" * bool(undo["reason"])] if (undo := entry["undone"]) else []
    )
    notes += [f"{entry['values_held']:,} values held back"] if entry.get("values_held") else []
    notes += ["labels disagree"] if entry.get("disagreements") else []
    return notes + ([f"not stored: {name_some(entry['ignored_columns'])}"] if entry["ignored_columns"] else [])


def _closing(version: str | None, number: int | None = None) -> str:
    if version is None:
        return "A dry run: nothing was changed."
    return f"Ingest {number}, data version {version}" if number else f"Data version {version}"
