"""Keeps an hourly check from repeating itself every hour."""

import json
from datetime import UTC, datetime, timedelta

from softgauge.storage.workspace import Workspace


def is_due(workspace: Workspace, sensor: str, subject: str, cool_down: timedelta) -> bool:
    """True at most once in each `cool_down`, for this sensor and subject."""
    name, now = f"monitor/{sensor}.json", datetime.now(UTC)
    with workspace.lock("monitor"):
        last = json.loads(workspace.shelf.get(name) or "{}")
        if subject in last and now - datetime.fromisoformat(last[subject]) < cool_down:
            return False
        workspace.shelf.put(name, json.dumps(last | {subject: now.isoformat()}).encode())
    return True
