"""Adds exports to a sensor's stored rows, whole or not at all, a bounded piece at a time."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from softgauge.core.sensor import SensorConfig
from softgauge.core.settings import Source
from softgauge.data import partitions, snapshots
from softgauge.data.partitions import Draft
from softgauge.errors import Refused, name_some
from softgauge.ingestion import ingest_checks
from softgauge.ingestion.changes import SHOWN_VALUES, Precedence, TableDiff, Tally
from softgauge.ingestion.journal import Change, Disagreement, Export, Journal, Record
from softgauge.io.readers.columns import Account
from softgauge.io.readers.files import explained
from softgauge.io.readers.reading import Reader
from softgauge.io.writing import write_table
from softgauge.storage.workspace import WorkspaceStorage

SHOWN_WORDS = 20


@dataclass(frozen=True)
class Arrival:
    """How exports came, which decides what they may change."""

    unattended: bool = False  # by the inbox or a scheduled pull
    force: bool = False  # store every value as it is
    pulled_from: str | None = None  # the server, which then stands in for the file's name
    called: Mapping[Path, str] = field(default_factory=dict)  # files that only carry a table from memory
    newer: Collection[Path] = ()  # files that were read earlier, and whose values still win
    unchanged: bool = False  # it has been read as it is, and is read again for columns that the sensor has gained


class Ingested(BaseModel):
    sensor: str
    number: int | None = None  # in `ingest --list`. None if there was nothing to record
    rows_read: int = 0  # lines of a wide export, readings of any other
    rows_kept: int = 0
    rows_set_aside: int = 0
    rows_new: int = 0  # in the sensor's table
    rows_changed: int = 0
    values_changed: int = 0  # stored values that were replaced. Filling a blank is not among them
    changes: list[Change] = []  # the first few
    values_held: int = 0  # not stored, because they had been corrected, withdrawn or undone
    held: list[Change] = []
    labels_disagreeing: int = 0  # periods
    disagreements: list[Disagreement] = []
    set_aside_reasons: dict[str, int] = {}
    set_aside: list[dict[str, object]] = []  # the first few, with file and line
    set_aside_file: str | None = None  # all of them
    gaps: dict[str, int] = {}  # cells that held no usable number, by column
    gap_causes: dict[str, int] = {}
    ignored_columns: list[str] = []
    empty_measurements: list[str] = []  # of InfluxDB
    simulated: bool = False
    data_version: str | None = None  # None in a dry run

    def headline(self) -> str:
        return (
            f"{self.sensor}: read {self.rows_read:,} rows, kept {self.rows_kept:,} "
            f"({self.rows_new:,} new, {self.rows_changed:,} changed), set aside {self.rows_set_aside:,}."
        )

    def __str__(self) -> str:
        return "\n  ".join([self.headline(), *self.remarks()])

    __repr__ = __str__

    def remarks(self) -> list[str]:
        """What a person should hear of, also when nobody ran the command."""
        lines = [f"{count:,} set aside: {reason}" for reason, count in self.set_aside_reasons.items()]
        if self.values_changed:
            lines += [f"{self.values_changed:,} stored values changed:", *_shown(self.changes)]
        if self.values_held:
            lines += [
                f"{self.values_held:,} values were held back, since they have been corrected, withdrawn or undone "
                "(--force stores them):",
                *(f"  {each.time:%F %T} UTC  {each.column}: not {each.new}" for each in self.held[:5]),
            ]
        if self.labels_disagreeing:
            lines += [
                f"Labels disagree within {self.labels_disagreeing:,} periods. Withdraw a wrong one with "
                f"`softgauge ingest {self.sensor} --withdraw TIME --reason TEXT`:",
                *(
                    f"  {each.column}: " + ", ".join(f"{y} at {time.isoformat()}" for time, y in each.values.items())
                    for each in self.disagreements[:5]
                ),
            ]
        if self.ignored_columns:
            lines += [f"Columns not stored: {name_some(self.ignored_columns, SHOWN_WORDS)}"]
        if self.empty_measurements:
            lines += [f"Measurements that returned nothing: {name_some(self.empty_measurements, SHOWN_WORDS)}"]
        return lines


def _shown(changes: Sequence[Change]) -> list[str]:
    return [f"  {each.time:%F %T} UTC  {each.column}: {each.old} -> {each.new}" for each in changes[:10]]


def name_of(workspace: WorkspaceStorage, file: Path) -> str:
    path, root = file.absolute().parent.resolve() / file.name, workspace.root.resolve()
    if path.parent.parent == workspace.inbox("").resolve():  # which may be a link to a share
        return f"inbox/{path.parent.name}/{path.name}"
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def digest_of(file: Path) -> str:
    with explained(file), file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def ingest(
    workspace: WorkspaceStorage,
    sensor: SensorConfig,
    files: Sequence[Path],
    dry_run: bool = False,
    source: Source | None = None,
    arrival: Arrival = Arrival(),
) -> Ingested:
    with workspace.lock("data"), partitions.drafting(workspace) as draft:
        snapshots.catch_up(workspace)
        snapshots.check_complete(workspace)
        journal = Journal(workspace, sensor.name)
        reading = _Reading(workspace, sensor, source or sensor.settings.source, arrival, journal, draft)
        for file in files:
            digest = digest_of(file)
            if not (arrival.unattended and journal.was_undone(digest)):
                reading.add(file, digest)
        if not reading.exports:
            return Ingested(sensor=sensor.name)
        origins = {account.simulated for account in reading.accounts}
        simulated = ingest_checks.check_origin(workspace, sensor.name, origins, journal.stored)
        if arrival.unattended:
            named = [] if arrival.pulled_from else [str(file) for file in files]
            command = shlex.join(["softgauge", "ingest", sensor.name, *named])
            ingest_checks.check_extent(reading.tally, arrival.pulled_from or name_some(named), command)

        done, set_aside = reading.summary(simulated)
        if dry_run or (arrival.unchanged and not reading.is_worth_recording()):
            return done
        if len(set_aside):
            listed_in = workspace.set_aside(sensor.name) / f"ingest-{pd.Timestamp.now('UTC'):%Y%m%dT%H%M%S%f}.csv"
            write_table(set_aside, listed_in)
            done.set_aside_file = str(listed_in)
        if reading.is_worth_recording():
            counts = done.model_dump(include=set(Record.model_fields))
            record = Record(exports=reading.exports, **counts, **({"by": None} if arrival.unattended else {}))
            draft.land(workspace, sensor.name, simulated, record.model_dump_json())
            done.number = len(journal.entries) + 1
        done.data_version = snapshots.commit(workspace)
    return done


class _Reading:
    """One ingest's files, on their way into its draft."""

    def __init__(
        self,
        workspace: WorkspaceStorage,
        sensor: SensorConfig,
        source: Source,
        arrival: Arrival,
        journal: Journal,
        draft: Draft,
    ) -> None:
        self._workspace, self._sensor, self._source = workspace, sensor, source
        self._arrival, self._journal, self._draft = arrival, journal, draft
        self._shown, self._disagreements = list[str](), list[Disagreement]()
        self.exports, self.accounts, self.tally = list[Export](), list[Account](), Tally()

    def add(self, file: Path, digest: str) -> None:
        arrival, journal, draft, zone = self._arrival, self._journal, self._draft, self._source.timezone
        kind, schema = self._sensor.kind, self._sensor.kind.schema
        name, shown = arrival.pulled_from or name_of(self._workspace, file), arrival.pulled_from or str(file)
        if file in arrival.called:  # the digest keeps another table from passing for this one read again
            name, shown = f"{arrival.called[file]} {digest[:8]}", arrival.called[file]
        newer = {name_of(self._workspace, each) for each in arrival.newer}
        with explained(shown):
            written = datetime.fromtimestamp(file.stat().st_mtime, UTC)
        precedence = Precedence(journal, name, digest, zone, arrival.unattended, newer=newer, written=written)
        earlier, first_part = [*journal.stored, *draft.written()], len(draft)
        spellings = partitions.column_names(earlier) if schema.open_ended else []
        reader = Reader(schema, self._source, spellings, True, any_columns=arrival.unchanged, past_only=True)
        times, shift = list[pd.Timestamp](), None
        for piece in reader.file(file, shown, self._workspace.state("scratch")):
            times += [piece["time"].iloc[0], piece["time"].iloc[-1]]
            incoming = TableDiff.with_stored(piece, [*journal.stored, *draft.written(since=times[-2])], schema)
            if reader.clock.saw_local_times and not shift:
                shift = ingest_checks.shifted_from(incoming, zone, journal)
            news = self.tally.store(incoming, None if arrival.force else precedence.overruled(incoming), draft)
            self._disagreements += ingest_checks.disagreements(news, earlier, kind)

        account = reader.account
        self.tally.outdated += precedence.outdated
        with explained(shown):
            if not arrival.force:
                ingest_checks.check_units(reader, self._sensor, journal, self.exports)
                if shift:
                    raise ingest_checks.moved(self._sensor.name, *shift, self.tally)
        if not times:
            causes = account.lines_set_aside()["reason"]
            raise Refused(f"{shown} has no usable rows" + (f": {causes.mode()[0]}." if len(causes) else "."))
        export = Export(
            name=name,
            digest=digest,
            first=min(times),
            last=max(times),
            timezone=zone if reader.clock.saw_local_times else None,
            date_order=reader.clock.date_order,
            units=account.units,
            ignored_columns=list(account.ignored),
            parts=(first_part, len(draft)),
            written=written,
        )
        if not arrival.force and (self.tally.rows_new or self.tally.rows_changed):
            with explained(shown):
                ingest_checks.check_same_times(export, self._sensor.name, journal, self.tally)
        self.exports.append(export)
        self.accounts.append(account)
        self._shown.append(shown)

    def is_worth_recording(self) -> bool:
        """A new file is, even if it changes nothing: its rows stay when the ingest that first gave them is undone."""
        if self.tally.rows_new or self.tally.rows_changed:
            return True
        known = {export.digest for export in self._journal.exports}
        is_new_file = not (self._arrival.pulled_from or self._arrival.unchanged)
        return is_new_file and any(export.digest not in known for export in self.exports)

    def summary(self, simulated: bool) -> tuple[Ingested, pd.DataFrame]:
        """With every line that was set aside."""
        accounts, tally = self.accounts, self.tally
        set_aside = pd.concat(
            account.lines_set_aside().assign(file=file) for file, account in zip(self._shown, accounts, strict=True)
        )[["file", "line", "reason"]]
        kept = sum(account.rows_kept for account in accounts)
        return Ingested(
            sensor=self._sensor.name,
            rows_read=kept + len(set_aside),
            rows_kept=kept,
            rows_set_aside=len(set_aside),
            rows_new=tally.rows_new,
            rows_changed=tally.rows_changed,
            values_changed=tally.replaced.total(),
            changes=tally.changes,
            values_held=tally.values_held,
            held=tally.held,
            labels_disagreeing=len(self._disagreements),
            disagreements=self._disagreements[:SHOWN_VALUES],
            set_aside_reasons=dict(Counter(set_aside["reason"])),
            set_aside=[{str(key): cell for key, cell in row.items()} for row in set_aside.head(20).to_dict("records")],
            gaps=dict(sum((account.gaps for account in accounts), Counter())),
            gap_causes=dict(sum((account.words for account in accounts), Counter[str]()).most_common(SHOWN_WORDS)),
            ignored_columns=list(dict.fromkeys(name for account in accounts for name in account.ignored)),
            simulated=simulated,
        ), set_aside
