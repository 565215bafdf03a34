"""Rebuilds a past answer from the version's bundle and the stored rows and labels, and says why the two differ."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.rows import nanoseconds
from softgauge.data import partitions
from softgauge.inference import answer_log
from softgauge.inference.in_service import InService
from softgauge.inference.step_log import Logged, StepLog
from softgauge.ingestion.journal import Journal, read_record
from softgauge.registry.records import Event

Answer = dict[str, Any]

TOLERANCE = 1e-4  # of the interval's width. Runtimes round differently
MOST_NAMED = 3  # labels, for each cause
NOT_STORED = "Its row is not stored. The rows sent to /predict are not kept, so they must be ingested too."


def compared(model: InService, time: pd.Timestamp, logged: list[Answer], events: list[Event]) -> list[dict[str, Any]]:
    """For each row at that time, or each that was `logged`: its answers, whether they agree, and if not, why."""
    keys = model.schema.keys
    rebuilt = {tuple(map(row.get, keys)): row for row in model.rebuilt(time.value, time.value)}
    if not logged:
        return [{"logged": None, "rebuilt": row, "agree": None, "reasons": []} for row in rebuilt.values()]
    found = []
    for given in logged:
        again = rebuilt.get(tuple(map(given.get, keys)))
        agree = again is not None and _agree(model, given, again)
        reasons = [] if agree else [*_causes(model, given, events)] if again else [NOT_STORED]
        found.append({"logged": given, "rebuilt": again, "agree": agree if again else None, "reasons": reasons})
    return found


def newest_row(model: InService, until: pd.Timestamp) -> pd.Timestamp | None:
    times = model.bundle.kind.stamps(model.stored_rows().readings(until.value, 1)["time"])
    return times.iloc[-1] if len(times) else None


def _agree(model: InService, logged: Answer, rebuilt: Answer) -> bool:
    """A forecast's intervals follow its stream, so only those that learn from labels are compared."""
    wanted = ("prediction", "lower", "upper") if model.label_store else ("prediction",)
    names = [name for name in rebuilt if name.startswith(wanted)]
    ours, theirs = (np.array([answer.get(name) for name in names], float) for answer in (logged, rebuilt))
    slack = 2 * TOLERANCE * min((model.bundle.half_widths or {"ok": [0.0]})["ok"])
    return bool(np.allclose(ours, theirs, rtol=1e-9, atol=slack, equal_nan=True))


def _causes(model: InService, logged: Answer, events: list[Event]) -> list[str]:
    """What has changed since the answer, among all that it follows from."""
    workspace, sensor = model.workspace, model.sensor
    row, then = pd.Timestamp(str(logged["time"])), datetime.fromisoformat(logged["answered_at"])
    causes = [*_changes_to_data(model, row, then)]
    causes += [
        f"Event {event.number}, {event.action.replace('_', ' ')}, came after this answer and before its row was stored."
        for event in events
        if event.newest and event.time > then and (event.newest.row is None or event.newest.row < row)
    ]
    again = answer_log.for_row(workspace, sensor, row)
    if logged["request"] == "predict":
        causes.append("It answered /predict, whose rows and history may differ from the stored ones.")
    elif any(each["request"] == "step" and each["answered_at"] > logged["answered_at"] for each in again):
        causes += ["More readings came for its period, or the row was sent again."] * (not model.schema.keys)
    if datetime.fromtimestamp(workspace.sensor_file(sensor).stat().st_mtime, UTC) > then:
        causes.append("The sensor file has been edited since, and its [running] and [[exclude]] apply to past rows.")
    return causes or ["Its stream had other rows before it than are stored now: some came later, or were forgotten."]


def _changes_to_data(model: InService, row: pd.Timestamp, then: datetime) -> Iterator[str]:
    schema, journal, steps = (
        model.schema,
        Journal(model.workspace, model.sensor),
        StepLog(model.workspace, model.sensor),
    )
    records = {file.folder: read_record(file) for file in journal.files if file.name.endswith(partitions.ENTRY)}
    later = {
        folder
        for folder, record in records.items()
        if record.at > then and [export.name for export in record.exports] != ["/step"]
    }

    def table(files: list[partitions.Partition]) -> pd.DataFrame:
        def ingested() -> pd.DataFrame:
            return partitions.load_latest(files, schema, model.stored_rows().most, row)

        whole = model.inputs(steps.with_labels(schema, ingested) if schema.labels else ingested())
        return whole[whole["time"] <= row].set_index(schema.row_name)

    earlier = partitions.in_force([file for file in journal.files if file.folder not in later])
    old, new = table(earlier).align(table(journal.stored), axis=0)
    times, readings = pd.Series(old.index.get_level_values("time")), schema.readings(new)
    if len(new.dropna(how="all")) >= model.stored_rows().most:  # the two were cut at different rows
        old[(times < times[new.notna().any(axis=1).to_numpy()].iloc[0]).to_numpy()] = np.nan
    changed = old.notna() & (old != new)
    yield from _named("The readings", times[changed[readings].any(axis=1).to_numpy()], "were changed since")
    if model.bundle.correction is None:
        return
    label, due = schema.labels[0], model.bundle.correction.delay.newest_known(row.value)
    ends = model.bundle.kind.period_ends(nanoseconds(times))
    was, now, counts = old[label].to_numpy(), new[label].to_numpy(), (ends > model.trained_until) & (ends <= due)
    receipts = answer_log.receipts_since(model.workspace, model.sensor, then)
    resent = np.isin(ends, [pd.Timestamp(receipt["time"]).value for receipt in receipts]) & np.isfinite(now)
    versions = _versions_sent(model, steps).reindex(nanoseconds(times), fill_value=0).to_numpy()
    for cause, holds in {
        "was corrected since": (np.isfinite(was + now) & (was != now)) | (resent & (versions > 1)),
        "was withdrawn since": np.isfinite(was) & np.isnan(now),
        "came later than its delay": np.isnan(was) & np.isfinite(now),
        "was sent to /step after this answer, late or as a correction": resent & (versions <= 1),
    }.items():
        yield from _named("The label", times[holds & counts], cause)


def _versions_sent(model: InService, steps: StepLog) -> pd.Series:
    """For each time, how many different labels the log holds. Rows with keys share their times, so it cannot tell."""
    logs = [Logged(file, model.schema) for file in (steps.waiting_file, steps.labels_file)]
    lines = pd.Series(np.concatenate([log.digests for log in logs]), np.concatenate([log.times for log in logs]))
    return (lines.iloc[:0] if model.schema.keys else lines).groupby(level=0).nunique()


def _named(what: str, times: pd.Series, happened: str) -> Iterator[str]:
    times = times.drop_duplicates()
    yield from (f"{what} of {time:%F %T} UTC {happened}." for time in times.tail(MOST_NAMED))
    if len(times) > MOST_NAMED:
        yield f"The same holds for {len(times) - MOST_NAMED:,} earlier times."
