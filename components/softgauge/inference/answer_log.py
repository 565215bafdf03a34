"""What `serve` answered: served/SENSOR/DAY.jsonl, one row a line, by the UTC day of the answer."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from softgauge.inference.stream import LATE
from softgauge.storage.workspace import WorkspaceStorage


def append(workspace: WorkspaceStorage, sensor: str, role: str, request: str, rows: list[dict[str, Any]]) -> None:
    now, folder = datetime.now(UTC), workspace.served(sensor)
    stamp = {"answered_at": now.isoformat(timespec="microseconds"), "role": role, "request": request}
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{now:%F}.jsonl").open("ab", buffering=0) as file:  # one write, so that threads cannot interleave
        file.write(b"".join(to_json(stamp | row) + b"\n" for row in rows))


def latest(workspace: WorkspaceStorage, sensor: str, most: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for file in reversed(_files(workspace, sensor)):
        if len(rows) < most:
            rows = [*deque(_rows(file), most - len(rows)), *rows]
    return rows


def last_before(workspace: WorkspaceStorage, sensor: str, time: datetime) -> dict[str, Any] | None:
    """The last answer that a client got, other than a late label's receipt."""
    until = time.astimezone(UTC).isoformat(timespec="microseconds")
    for file in (file for file in reversed(_files(workspace, sensor)) if file.stem <= until):
        given = (row for row in _rows(file) if row["role"] == "champion" and row["reason"] != LATE)
        if found := deque((row for row in given if row["answered_at"] <= until), 1):
            return found[0]
    return None


def for_row(workspace: WorkspaceStorage, sensor: str, time: datetime) -> list[dict[str, Any]]:
    """Every answer that a client got for the rows at that time, the oldest first."""
    found = _holding(_files(workspace, sensor), f'"time":"{time.astimezone(UTC):%FT%T}')
    return [row for row in found if row["reason"] != LATE and datetime.fromisoformat(row["time"]) == time]


def receipts_since(workspace: WorkspaceStorage, sensor: str, time: datetime) -> Iterator[dict[str, Any]]:
    """For the labels that were sent after their rows."""
    since = time.astimezone(UTC).isoformat(timespec="microseconds")
    found = _holding([file for file in _files(workspace, sensor) if file.stem >= since[:10]], LATE)
    return (row for row in found if row["answered_at"] > since)


def _holding(files: list[Path], text: str) -> Iterator[dict[str, Any]]:
    return (row for file in files for row in _rows(file, text.encode()) if row["role"] == "champion")


def _files(workspace: WorkspaceStorage, sensor: str) -> list[Path]:
    return sorted(workspace.served(sensor).glob("*.jsonl"))


def _rows(file: Path, holding: bytes = b"") -> Iterator[dict[str, Any]]:
    with file.open("rb") as lines:
        for line in (line for line in lines if holding in line):
            with suppress(ValueError):  # cut short by a full disk
                yield json.loads(line)
