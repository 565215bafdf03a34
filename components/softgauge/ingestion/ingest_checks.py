"""What an ingest is refused for, or reports, once its rows are set beside the stored ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from softgauge.core.sensor import Kind, SensorConfig
from softgauge.core.settings import Settings
from softgauge.data import partitions
from softgauge.data.partitions import Partition
from softgauge.errors import Refused, name_some
from softgauge.ingestion.changes import TableDiff, Tally
from softgauge.ingestion.journal import Disagreement, Entry, Export, Journal
from softgauge.io.readers import units
from softgauge.io.readers.reading import Reader
from softgauge.storage.workspace import WorkspaceStorage

# More than a few values, and this share of what a column holds in the export's span, is no correction.
FEW_IN_A_COLUMN, FEW_IN_ALL, MUCH = 10, 100, 0.25
COMPARED_ROWS, COMPARED_COLUMNS = 200, 16
FEWEST_TELLING_ROWS = 5  # different ones, before a match at other times is more than chance
ZONES_APART = pd.Timedelta(hours=26)
OFFSETS = [pd.Timedelta(minutes=15 * step) for step in range(-56, 57) if step]
MOST_SAMPLES = 3  # labels in one period. More come from an analyser, whose readings are meant to be averaged
PERIODS_AROUND = 5


def check_origin(workspace: WorkspaceStorage, sensor: str, origins: set[bool], stored: Sequence[Partition]) -> bool:
    origins |= {partitions.is_simulated(stored)} if stored else set()
    remedy = "Give the plant a workspace of its own with `softgauge init DIR`."
    if False in origins and workspace.demo_marker.exists():
        raise Refused("The demo ran in this workspace, so it takes simulated data only.", remedy)
    if len(origins) > 1:
        raise Refused(f"That would mix simulated and real rows in {sensor!r}.", remedy)
    return origins.pop()


def check_units(reader: Reader, sensor: SensorConfig, journal: Journal, alongside: Sequence[Export] = ()) -> None:
    schema = sensor.kind.schema
    remembered = {column: unit for export in [*journal.exports, *alongside] for column, unit in export.units.items()}
    stored = [*partitions.column_names(journal.stored), *remembered] if schema.open_ended else []
    spellings = {name: name for name in [*stored, *schema.known]} | sensor.settings.source.columns
    units.check(reader.account.units, dict.fromkeys(reader.columns), remembered, spellings)


def check_extent(tally: Tally, what: str, command: str) -> None:
    differing = tally.replaced + tally.outdated
    much = {column: count for column, count in differing.items() if count > MUCH * tally.within_span[column]}
    if much and (max(much.values()) > FEW_IN_A_COLUMN or sum(much.values()) > FEW_IN_ALL):
        counts = name_some(f"{name} ({count:,} of {tally.within_span[name]:,})" for name, count in much.items())
        raise Refused(
            f"{what} would change {differing.total():,} stored values: {counts}.",
            f"If that is meant, run `{command}`. With --dry-run it shows old and new values, and --undo takes it back.",
        )


def check_same_times(export: Export, sensor: str, journal: Journal, tally: Tally) -> None:
    """The very same file, under other settings."""
    for entry in journal.standing:
        for earlier in entry.exports:
            if earlier.digest == export.digest and earlier.first != export.first:
                for key in ("timezone", "date_order"):
                    if (then := getattr(earlier, key)) != getattr(export, key):
                        raise moved(sensor, [entry], f"`{key}` was {then}", tally)


def shifted_from(incoming: TableDiff, timezone: str, journal: Journal) -> tuple[list[Entry], str] | None:
    """The ingests that stored these rows under another time zone, told by their values: the file may have grown."""
    since, until = incoming.rows["time"].iloc[0] - ZONES_APART, incoming.rows["time"].iloc[-1] + ZONES_APART
    zones: dict[str | None, list[Entry]] = {}
    for entry in journal.standing:
        if entry.record is None and partitions.overlapping(entry.parts, since, until):
            zones.setdefault(None, []).append(entry)
        for zone in {each.timezone for each in entry.exports if each.last >= since and each.first <= until}:
            if zone not in {None, timezone}:
                zones.setdefault(zone, []).append(entry)
    if not zones:
        return None
    schema, sample = incoming.schema, incoming.rows[incoming.differs.any(axis=1)].head(COMPARED_ROWS)
    if sample.empty:
        return None
    varied = sample.drop(columns=schema.row_name).nunique().nlargest(COMPARED_COLUMNS).index
    sample, times = sample[[*schema.row_name, *varied]], sample["time"]
    table = partitions.load(journal.stored, schema, times.iloc[0] - ZONES_APART, times.iloc[-1] + ZONES_APART)
    table = table.reindex(columns=sample.columns)
    for zone, entries in zones.items():
        for then in _as_read_in(times, timezone, zone):
            old = partitions.cells_at(table, sample.assign(time=then), schema)
            shared = old.notna() & sample[varied].notna()
            matches = shared.any(axis=1) & (old.eq(sample[varied]) | ~shared).all(axis=1)
            matches &= then != times
            if 2 * matches.sum() > shared.any(axis=1).sum() and (
                len(old[matches].drop_duplicates()) >= FEWEST_TELLING_ROWS
            ):
                first = then[matches].iloc[0]
                holding = [entry for entry in entries if partitions.overlapping(entry.parts, first, until)]
                return holding or entries, f"`timezone` was {zone or 'another'}"
    return None


def _as_read_in(times: pd.Series, timezone: str, zone: str | None) -> Iterator[pd.Series]:
    """In any zone, if it is not on record."""
    if zone is None:
        yield from (times + offset for offset in OFFSETS)
    else:
        wall = times.dt.tz_convert(timezone).dt.tz_localize(None)
        yield wall.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").dt.tz_convert("UTC")


def moved(sensor: str, entries: Sequence[Entry], cause: str, tally: Tally) -> Refused:
    numbers = [entry.number for entry in entries]
    others = f", and likewise {name_some(numbers[1:])}" if numbers[1:] else ""
    return Refused(
        f"its rows are already stored at other times, from when {cause}. "
        f"It would add {tally.rows_new:,} rows and change {tally.replaced.total():,} stored values.",
        f"Take the earlier ingest back with `softgauge ingest {sensor} --undo {numbers[0]}`{others}. "
        "Then ingest the file by hand. To keep both, use --force.",
    )


def disagreements(news: pd.DataFrame, stored: Sequence[Partition], kind: Kind[Settings]) -> list[Disagreement]:
    """Different labels for one period, of which `news` brought at least one."""
    if not kind.period_ns or not kind.schema.labels or (label := kind.schema.labels[0]) not in news:
        return []
    labels = news[["time", label]].dropna()
    if labels.empty:
        return []
    period, brought = pd.Timedelta(kind.period_ns), labels["time"]
    since, until = brought.iloc[0] - PERIODS_AROUND * period, brought.iloc[-1] + PERIODS_AROUND * period
    if len(around := partitions.load(stored, kind.schema, since, until)[["time", label]].dropna()):
        labels = pd.concat([around, labels]).drop_duplicates("time", keep="last").sort_values("time")
    times = labels["time"]
    # Two stamps may also lie just either side of a period's end.
    follows = (kind.stamps(times).diff() == pd.Timedelta(0)) | (times.diff() < period / 10)
    if not follows.any():
        return []
    group = (~follows).cumsum().to_numpy()
    sizes = np.bincount(group)[1:]
    if (sizes > 1).mean() > 0.5 and (len(sizes) > MOST_SAMPLES or sizes.max() > MOST_SAMPLES):
        return []
    several = sizes[group - 1] > 1
    several &= np.isin(group, group[times.isin(brought)])
    return [
        Disagreement(column=label, values=dict(zip(own["time"], own[label], strict=True)))
        for _, own in labels[several].groupby(group[several])
        if own[label].nunique() > 1
    ]
