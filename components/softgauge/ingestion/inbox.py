"""Ingests what has been dropped in `inbox/<sensor>/`.

Files stay where they are. One is read again when it changes, so an export that was still growing loses no rows, and
when the sensor's columns change, if it had columns that were not stored.
"""

import hashlib
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from softgauge.core.sensor import SensorConfig
from softgauge.data.partitions import partitions
from softgauge.errors import Refused
from softgauge.ingestion.journal import Journal
from softgauge.kinds.sensor_files import read_sensor
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

log = logging.getLogger(__name__)

QUIET_SECONDS = 3  # a file must have been left alone for this long
STALLED_SECONDS = 3600  # after which one that looks unfinished is read as it is
_TEMPORARY = (".tmp", ".part", ".partial", ".filepart", ".crdownload", ".lock")


class Seen(BaseModel):
    stamp: tuple[int, int]  # size and time of change
    refusal: str | None = None
    read_for: str | None = None  # the sensor's columns when the file, as it is, was last ingested
    is_stored_whole: bool = False  # no column of it was left out


_SEEN = TypeAdapter(dict[str, Seen])


def waiting(workspace: WorkspaceStorage, sensor: str) -> list[Path]:
    """Oldest first, so that a later export's corrections win."""
    found = (file for file in workspace.inbox(sensor).glob("*") if file.is_file())
    kept = (file for file in found if not file.name.startswith((".", "~")) and file.suffix.lower() not in _TEMPORARY)
    return sorted(kept, key=lambda file: (_stamp(file)[1], file.name))


def has_data(workspace: WorkspaceStorage, sensor: str) -> bool:
    """Stored, in the inbox, or to be pulled."""
    with suppress(Refused):  # the run itself reports a broken sensor file
        if read_sensor(workspace, sensor).settings.has_connector:
            return True
    return bool(partitions(workspace, sensor) or waiting(workspace, sensor))


def refusals(workspace: WorkspaceStorage, sensor: str) -> list[str]:
    """Of files that are still there, and that nobody has ingested by hand since."""
    present = {file.name for file in waiting(workspace, sensor)}
    refused = {name: seen for name, seen in _read_seen(workspace, sensor).items() if seen.refusal and name in present}
    if refused:
        tried = _seen_file(workspace, sensor).stat().st_mtime
        for entry in Journal(workspace, sensor).standing:
            if entry.record and entry.record.at.timestamp() > tried:
                for export in entry.exports:
                    refused.pop(export.name.removeprefix(f"inbox/{sensor}/"), None)
    return [seen.refusal for seen in refused.values() if seen.refusal]


def collect(workspace: WorkspaceStorage, sensor: SensorConfig) -> list[str]:
    """Returns any new refusals. A refused file holds up no other, and is tried again each time."""
    from softgauge.ingestion.ingest import Arrival, ingest

    refused, columns = [], _columns(sensor)
    with workspace.lock(f"inbox-{sensor.name}", this_machine_only=True):
        files, seen = waiting(workspace, sensor.name), _read_seen(workspace, sensor.name)
        seen = {file.name: seen[file.name] for file in files if file.name in seen}
        read = {file: last for file in files if (last := seen.get(file.name)) and _was_read(file, last)}
        done = {file for file, last in read.items() if last.is_stored_whole or last.read_for == columns}
        for file, stamp in _finished([file for file in files if file not in done]).items():
            # An older file may land late, and must not undo the corrections in newer ones.
            arrival = Arrival(unattended=True, newer=files[files.index(file) + 1 :], unchanged=file in read)
            try:
                added = ingest(workspace, sensor, [file], arrival=arrival)
                log.info("%s: %s gave %d new rows", sensor.name, file.name, added.rows_new)
                for remark in added.remarks():
                    log.warning("%s: %s: %s", sensor.name, file.name, remark)
                is_whole = added.rows_read > 0 and not added.ignored_columns
                now = Seen(stamp=stamp, read_for=columns, is_stored_whole=is_whole)
            except Refused as error:
                now = Seen(stamp=stamp, refusal=str(error), read_for="" if file in read else None)
                log.warning("%s: %s", sensor.name, error)
                refused += [str(error)] if seen.get(file.name) != now else []
            seen[file.name] = now
            with written_whole(_seen_file(workspace, sensor.name)) as draft:
                draft.write_bytes(_SEEN.dump_json(seen))
    return refused


def _was_read(file: Path, last: Seen) -> bool:
    return last.stamp == _stamp(file) and (last.refusal is None or last.read_for is not None)


def _columns(sensor: SensorConfig) -> str:
    schema = sensor.kind.schema
    described = sorted(schema.known), schema.open_ended, sorted(sensor.settings.source.columns.items())
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _finished(files: list[Path]) -> dict[Path, tuple[int, int]]:
    if not files:
        return {}
    stamps = {file: _stamp(file) for file in files}
    youngest = time.time() - max(changed for _, changed in stamps.values()) / 1e9
    time.sleep(min(max(QUIET_SECONDS - youngest, 0), QUIET_SECONDS))
    being_written, finished = _open_for_writing(), {}
    for file, stamp in stamps.items():
        stalled = time.time() - stamp[1] / 1e9 > STALLED_SECONDS
        if stamp == _stamp(file) and str(file.resolve()) not in being_written and (stalled or _has_its_ending(file)):
            finished[file] = stamp
        else:
            log.info("%s is still being written, and is left for the next run", file)
    return finished


def _has_its_ending(file: Path) -> bool:
    """A text file cut in the middle of a number would parse, and give a wrong value."""
    if not os.access(file, os.R_OK):
        return True  # for `ingest` to refuse
    with file.open("rb") as content:
        content.seek(max(_stamp(file)[0] - 4, 0))
        ending = content.read()
    endings = {".parquet": (b"PAR1",), ".xlsx": (b"\0\0",), ".xlsm": (b"\0\0",), ".xls": (b"",)}
    return ending.endswith(endings.get(file.suffix.lower(), (b"\n", b"\r", b"\n\0")))


def _open_for_writing() -> set[str]:
    import psutil

    paths = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            paths |= {opened.path for opened in process.open_files() if getattr(opened, "mode", "r") != "r"}
    return paths


def _stamp(file: Path) -> tuple[int, int]:
    with suppress(FileNotFoundError):  # renamed by whoever is writing it
        return (found := file.stat()).st_size, found.st_mtime_ns
    return 0, 0


def _seen_file(workspace: WorkspaceStorage, sensor: str) -> Path:
    return workspace.state("inbox") / f"{sensor}.json"


def _read_seen(workspace: WorkspaceStorage, sensor: str) -> dict[str, Seen]:
    file = _seen_file(workspace, sensor)
    return _SEEN.validate_json(file.read_bytes()) if file.exists() else {}
