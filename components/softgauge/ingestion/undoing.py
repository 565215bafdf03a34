"""Takes back an ingest, or single values. Both add to data/ and delete nothing, so earlier versions keep their rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd

from softgauge.core.sensor import Schema, SensorConfig
from softgauge.data import partitions, snapshots
from softgauge.data.partitions import Draft, Partition
from softgauge.errors import Refused, name_some, suggest
from softgauge.ingestion.changes import SHOWN_VALUES, TableDiff
from softgauge.ingestion.journal import Change, Entry, Journal, Record
from softgauge.storage.workspace import WorkspaceStorage


@dataclass(frozen=True)
class Undone:
    entry: Entry
    also_given_by: list[int]  # later ingests that repeated some of its values, which therefore stay
    unsure: list[int]  # later ingests from before the journal, which did not note the rows that they repeated
    data_version: str | None  # None in a dry run

    def __repr__(self) -> str:
        return f"Took back ingest {self.entry.number}." + " It was a dry run." * (self.data_version is None)


@dataclass(frozen=True)
class Withdrawn:
    number: int | None  # None in a dry run
    record: Record
    data_version: str | None


def undo(
    workspace: WorkspaceStorage,
    sensor: SensorConfig,
    number: int | None = None,
    reason: str = "",
    dry_run: bool = False,
) -> Undone:
    """With no number, the latest that stands."""
    with _changing(workspace, sensor) as (journal, draft):
        # An undo that was cut off after it landed is finished by the same command, which must not take back another.
        begun = workspace.state("undoing") / sensor.name
        last = journal.files[-1].undoes if journal.files else None
        cut_off = [each for each in journal.entries if each.folder == last and begun.exists()]
        resumed = bool(cut_off) and begun.read_text() == str(last) and number in {None, cut_off[0].number}
        entry = cut_off[0] if resumed else _chosen(journal, sensor.name, number)
        own = [part for part in journal.stored if part.owner == entry.folder]
        later = [each for each in journal.standing if each.number > entry.number]
        unsure = [each.number for each in later if not each.record]
        _restore(journal, own, later, sensor.kind.schema, draft)
        owners = {part.owner for part in draft.written()}
        also_given_by = [each.number for each in later if each.folder in owners]
        if dry_run:
            return Undone(entry, also_given_by, unsure, None)
        if not resumed:
            begun.write_text(str(entry.folder))
            record = Record(action="undo", reason=reason).model_dump_json()
            draft.land(workspace, sensor.name, partitions.is_simulated(entry.parts), record, undoes=entry.folder)
        version = snapshots.commit(workspace)
        begun.unlink()
    return Undone(entry, also_given_by, unsure, version)


def withdraw(
    workspace: WorkspaceStorage,
    sensor: SensorConfig,
    times: Sequence[pd.Timestamp],
    columns: Sequence[str] | None,
    reason: str,
    dry_run: bool = False,
) -> Withdrawn:
    """With no `columns`, whole rows."""
    if not reason.strip():
        raise Refused("A withdrawal needs a reason.", "Give it with --reason.")
    schema = sensor.kind.schema
    with _changing(workspace, sensor) as (journal, draft):
        rows = partitions.merge([_stored_at(time, columns, journal, sensor) for time in times], schema)
        values = rows.drop(columns=schema.row_name).dropna(axis=1, how="all")
        rows = rows[[*schema.keys, "time", *values.columns]]
        stored = TableDiff(rows, rows, schema)
        shown = stored.examples(values.notna(), SHOWN_VALUES)
        record = Record(
            action="withdraw",
            reason=reason,
            rows_changed=len(rows),
            values_changed=int(values.count().sum()),
            changes=[Change(time=each.time, column=each.column, old=each.old, new=None) for each in shown],
        )
        if dry_run:
            return Withdrawn(None, record, None)
        draft.add(rows, partitions.WITHDRAWN)
        draft.land(workspace, sensor.name, partitions.is_simulated(journal.stored), record.model_dump_json())
        return Withdrawn(len(journal.entries) + 1, record, snapshots.commit(workspace))


@contextmanager
def _changing(workspace: WorkspaceStorage, sensor: SensorConfig) -> Iterator[tuple[Journal, Draft]]:
    with workspace.lock("data"), partitions.drafting(workspace) as draft:
        snapshots.catch_up(workspace)
        snapshots.check_complete(workspace)
        yield Journal(workspace, sensor.name), draft


def _chosen(journal: Journal, sensor: str, number: int | None) -> Entry:
    listed = f"See `softgauge ingest {sensor} --list`."
    if number is None:
        if not journal.standing:
            raise Refused(f"{sensor} has no ingest to undo.")
        return journal.standing[-1]
    if not 1 <= number <= len(journal.entries):
        raise Refused(f"{sensor} has no ingest {number}.", listed)
    if not journal.entries[number - 1].stands:
        raise Refused(f"Ingest {number} of {sensor} is already undone.", listed)
    return journal.entries[number - 1]


def _restore(journal: Journal, gone: list[Partition], later: list[Entry], schema: Schema, draft: Draft) -> None:
    """Later ingests did not store the values that they found stored. Store for each what it now lacks."""
    owners = {part.owner for part in gone}
    left = [part for part in journal.stored if part.owner not in owners]
    for entry in later:
        if not any(part.role in {partitions.REPEATED, partitions.HELD} for part in entry.parts):
            continue
        for lost in gone:
            since, until = lost.span
            if not (parts := partitions.overlapping(entry.parts, since, until)):
                continue
            upto = sorted((part for part in left if part.owner <= entry.folder), key=lambda part: part.owner)
            table = partitions.load(upto, schema, since, until)
            given = []
            for part in sorted(parts, key=lambda part: part.role != partitions.HELD):
                rows = journal.given(part, schema, since, until)
                if part.role == partitions.HELD and len(rows):  # it steps in where what overruled it is gone
                    then = TableDiff.with_stored(rows, journal.before(part), schema)
                    rows = then.only(then.replaces & partitions.cells_at(table, rows, schema).isna())
                given.append(rows)
            columns = dict.fromkeys(name for rows in given for name in rows.columns)
            incoming = TableDiff(partitions.merge(given, schema).filter(list(columns)), table, schema)
            if incoming.is_news.any():
                draft.add(incoming.rows[incoming.is_news], owner=entry.folder)
                left.append(draft.written()[-1])


def _stored_at(
    time: pd.Timestamp, columns: Sequence[str] | None, journal: Journal, sensor: SensorConfig
) -> pd.DataFrame:
    """`export` shows a value at its period's end, so that time names it too, if the period has no other."""
    kind, schema = sensor.kind, sensor.kind.schema
    reach = pd.Timedelta(kind.period_ns) or pd.Timedelta(minutes=1)
    near = partitions.load(journal.stored, schema, time - reach, time + reach)
    if columns is not None:
        known = [name for name in near.columns if name not in schema.row_name]
        for column in columns:
            if column not in known:
                raise Refused(f"{sensor.name} has no column {column!r} at {time.isoformat()}.", suggest(column, known))
        near = near[[*schema.row_name, *dict.fromkeys(columns)]].dropna(subset=list(columns), how="all")
    if len(exact := near[near["time"] == time]):
        return exact
    if len(in_period := near[kind.stamps(near["time"]) == time]) == 1:
        return in_period
    nearest = near["time"].loc[(near["time"] - time).abs().sort_values().index].drop_duplicates()
    raise Refused(
        f"{sensor.name} has no {f'value of {name_some(columns)}' if columns else 'row'} at {time.isoformat()}.",
        f"The nearest are at {name_some(each.isoformat() for each in nearest.head(4))}."
        if len(nearest)
        else f"A time with no offset is read in {sensor.settings.source.timezone}.",
    )
