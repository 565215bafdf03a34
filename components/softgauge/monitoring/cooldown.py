"""Keeps the hourly check from sending the same notice every hour."""

import json
from datetime import UTC, datetime, timedelta

from softgauge.storage.workspace import WorkspaceStorage


def is_due(workspace: WorkspaceStorage, sensor: str, subject: str, cool_down: timedelta) -> bool:
    """True at most once in each `cool_down`, for this sensor and subject."""
    name, now = f"monitor/{sensor}.json", datetime.now(UTC)
    with workspace.lock("monitor"):
        last = json.loads(workspace.blobs.get(name) or "{}")
        if subject in last and now - datetime.fromisoformat(last[subject]) < cool_down:
            return False
        workspace.blobs.put(name, json.dumps(last | {subject: now.isoformat()}).encode())
    return True
