"""`softgauge ingest`: adds exports, lists them, and takes them back."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from softgauge.data import snapshots
from softgauge.errors import Refused, name_some
from softgauge.ingestion import undoing
from softgauge.ingestion.influxdb import pull
from softgauge.ingestion.ingest import Arrival
from softgauge.ingestion.ingest import ingest as add_exports
from softgauge.ingestion.journal import Entry, Journal, read_record
from softgauge.ingestion.sent_labels import store_sent_labels
from softgauge.io.readers.times import read_time
from softgauge.kinds.sensor_files import read_sensor
from softgauge_flows.cli.answer import Answer, table, workspace_of

if TYPE_CHECKING:
    from softgauge.core.sensor import SensorConfig
    from softgauge.storage.workspace import WorkspaceStorage


def ingest(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    sensor = read_sensor(workspace, arguments.sensor)
    undoes = arguments.undo is not None
    if arguments.files and (arguments.list or undoes or arguments.withdraw or arguments.since):
        raise Refused("--list, --undo, --withdraw and --since take no file.", "Run the two commands one by one.")
    if (arguments.column or arguments.whole_row) and not arguments.withdraw:
        raise Refused("--column and --whole-row go with --withdraw TIME.")
    if arguments.reason and not (undoes or arguments.withdraw):
        raise Refused("--reason goes with --withdraw or --undo.")
    act = _list if arguments.list else _undo if undoes else _withdraw if arguments.withdraw else _add
    if act in {_add, _withdraw} and not arguments.dry_run:
        store_sent_labels(workspace, sensor)
    return act(workspace, sensor, arguments)


def gap_lines(gaps: dict[str, int], causes: dict[str, int]) -> list[str]:
    if not gaps:
        return []
    return [
        f"  Cells taken as gaps: {name_some(f'{name} ({count:,})' for name, count in gaps.items())}",
        f"  They held: {name_some((f'{word!r} ({count:,})' for word, count in causes.items()), 20)}",
    ]


def _add(workspace: WorkspaceStorage, sensor: SensorConfig, arguments: Namespace) -> Answer:
    arrival = Arrival(force=arguments.force)
    if arguments.files:
        done = add_exports(workspace, sensor, arguments.files, arguments.dry_run, arrival=arrival)
    elif sensor.settings.influxdb:
        since = read_time(arguments.since, sensor.settings.source.timezone) if arguments.since else None
        done = pull(workspace, sensor, arguments.dry_run, since, arrival)
    else:
        raise Refused(f"Name the files to ingest: {sensor.name} has no [influxdb] table to pull from.")
    lines = [
        f"{done.sensor}: read {done.rows_read:,} rows, kept {done.rows_kept:,} "
        f"({done.rows_new:,} new, {done.rows_changed:,} changed), set aside {done.rows_set_aside:,}.",
        *(f"  {row['file']}, line {row['line']}: {row['reason']}" for row in done.set_aside[:5]),
        *([f"  Listed in {done.set_aside_file}"] if done.set_aside_file else []),
        *(f"  {remark}" for remark in done.remarks()),
        *gap_lines(done.gaps, done.gap_causes),
        _closing(done.data_version, done.number) if done.rows_read else "InfluxDB has no new rows.",
    ]
    return Answer(done.model_dump(mode="json"), "\n".join(lines))


def _undo(workspace: WorkspaceStorage, sensor: SensorConfig, arguments: Namespace) -> Answer:
    done = undoing.undo(workspace, sensor, arguments.undo or None, arguments.reason, arguments.dry_run)
    entry = _described(done.entry)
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


def _withdraw(workspace: WorkspaceStorage, sensor: SensorConfig, arguments: Namespace) -> Answer:
    times = [read_time(time, sensor.settings.source.timezone) for time in arguments.withdraw]
    columns = None if arguments.whole_row else arguments.column or sensor.kind.schema.labels[:1]
    if columns is not None and not columns:
        raise Refused(f"{sensor.name} stores no labels.", "Say what to withdraw with --column or --whole-row.")
    done = undoing.withdraw(workspace, sensor, times, columns, arguments.reason, arguments.dry_run)
    lines = [
        f"{sensor.name}: withdrew {done.record.values_changed:,} values.",
        *(f"  {each.time:%F %T} UTC  {each.column}: {each.old}" for each in done.record.changes),
        _closing(done.data_version, done.number),
    ]
    data = done.record.model_dump(mode="json", include={"reason", "values_changed", "changes"})
    data |= {"sensor": sensor.name, "number": done.number, "data_version": done.data_version}
    return Answer(data, "\n".join(lines))


def _list(workspace: WorkspaceStorage, sensor: SensorConfig, _: Namespace) -> Answer:
    snapshots.catch_up(workspace)
    entries = [_described(entry) for entry in Journal(workspace, sensor.name).entries]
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


def _described(entry: Entry) -> dict[str, Any]:
    unknown = dict.fromkeys(["at", "by", "rows_new", "rows_changed", "values_changed"]) | {"action": "ingest"}
    spans = [part.span for part in entry.parts]
    undo = entry.undone_by and read_record(entry.undone_by).model_dump(mode="json", include={"at", "by", "reason"})
    return {
        "number": entry.number,
        "files": [export.name for export in entry.exports],
        **(entry.record.model_dump(mode="json", exclude={"exports"}) if entry.record else unknown),
        "first": min(first for first, _ in spans).isoformat() if spans else None,
        "last": max(last for _, last in spans).isoformat() if spans else None,
        "ignored_columns": list(dict.fromkeys(name for export in entry.exports for name in export.ignored_columns)),
        "undone": undo,
    }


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
