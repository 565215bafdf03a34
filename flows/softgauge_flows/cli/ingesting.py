"""`softgauge ingest`: adds exports, lists them, and takes them back."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from softgauge.errors import Refused, name_some
from softgauge_flows.cli.answer import Answer, table
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.options import SensorName, described, number, option, repeated

if TYPE_CHECKING:
    from softgauge import Sensor
    from softgauge.ingestion.ingest import Ingested
    from softgauge.ingestion.undoing import Undone, Withdrawn


def ingest(
    sensor: SensorName,
    /,
    *files: Annotated[Path, described("The exports to store. With none, rows are pulled from the sensor's historian.")],
    dry_run: Annotated[bool, described("Report what would change, and change nothing.")] = False,
    force: Annotated[
        bool,
        described("Also store values that were overruled before, or whose times or units differ from the stored ones."),
    ] = False,
    since: Annotated[str | None, option("TIME", "Pull the historian's rows again from this time on.")] = None,
    listing: Annotated[bool, described("List each ingest, and what it changed.", name="--list")] = False,
    undo: Annotated[
        int | bool,
        option("[N]", "Take back ingest N of --list, or else the latest that is not yet undone.", number(int, 1)),
    ] = False,
    withdraw: Annotated[tuple[str, ...], repeated("TIME", "Take out the label stored at this time.")] = (),
    column: Annotated[tuple[str, ...], repeated("NAME", "Withdraw this column's value instead of the label.")] = (),
    whole_row: Annotated[bool, described("Withdraw every value at that time.")] = False,
    reason: Annotated[str, option("TEXT", "Why you withdraw or undo. --withdraw needs it.")] = "",
    context: Context,
) -> Answer:
    """Store exports as a new version of a sensor's data, or take stored data back."""
    modes = sum(map(bool, [listing, undo, withdraw, since]))
    if modes > 1 or (column and whole_row):
        choices = "--list, --undo, --withdraw and --since" if modes > 1 else "--column and --whole-row"
        raise Refused(f"Give only one of {choices}.")
    if files and modes:
        raise Refused("--list, --undo, --withdraw and --since take no file.", "Run the two commands one by one.")
    if (column or whole_row) and not withdraw:
        raise Refused("--column and --whole-row go with --withdraw TIME.")
    if reason and not (undo or withdraw):
        raise Refused("--reason goes with --withdraw or --undo.")
    found = context.plant[sensor]
    if listing:
        return _list(found)
    if undo:
        return _undone(sensor, found.undo(None if undo is True else undo, reason=reason, dry_run=dry_run))
    if withdraw:
        done = found.withdraw(*withdraw, reason=reason, columns=column, whole_row=whole_row, dry_run=dry_run)
        return _withdrawn(sensor, done)
    return _stored(found.ingest(*files, dry_run=dry_run, force=force, since=since))


def gap_lines(gaps: dict[str, int], causes: dict[str, int]) -> list[str]:
    if not gaps:
        return []
    return [
        f"  Cells taken as gaps: {name_some(f'{name} ({count:,})' for name, count in gaps.items())}",
        f"  They held: {name_some((f'{word!r} ({count:,})' for word, count in causes.items()), 20)}",
    ]


def _stored(done: Ingested) -> Answer:
    lines = [
        done.headline(),
        *(f"  {row['file']}, line {row['line']}: {row['reason']}" for row in done.set_aside[:5]),
        *([f"  Listed in {done.set_aside_file}"] if done.set_aside_file else []),
        *(f"  {remark}" for remark in done.remarks()),
        *gap_lines(done.gaps, done.gap_causes),
        _closing(done.data_version, done.number) if done.rows_read else "The historian has no new rows.",
    ]
    return Answer(done.model_dump(mode="json"), "\n".join(lines))


def _undone(sensor: str, done: Undone) -> Answer:
    entry = done.entry.summary()
    lines = [f"{sensor}: took back ingest {done.entry.number} ({_subject(entry)})."]
    if done.also_given_by:
        lines.append(f"  Values that later ingests gave too stay in the table: see {name_some(done.also_given_by)}.")
    if done.unsure:
        lines.append(
            f"  Ingests {name_some(done.unsure)} are older than the journal, and did not note the rows that they "
            "repeated. If their files overlapped this one, ingest them again."
        )
    data = {"sensor": sensor, "undone": done.entry.number, "files": entry["files"]}
    data |= {"also_given_by": done.also_given_by}
    return Answer(data | {"data_version": done.data_version}, "\n".join([*lines, _closing(done.data_version)]))


def _withdrawn(sensor: str, done: Withdrawn) -> Answer:
    lines = [
        f"{sensor}: withdrew {done.record.values_changed:,} values.",
        *(f"  {each.time:%F %T} UTC  {each.column}: {each.old}" for each in done.record.changes),
        _closing(done.data_version, done.number),
    ]
    data = done.record.model_dump(mode="json", include={"reason", "values_changed", "changes"})
    data |= {"sensor": sensor, "number": done.number, "data_version": done.data_version}
    return Answer(data, "\n".join(lines))


def _list(sensor: Sensor) -> Answer:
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
