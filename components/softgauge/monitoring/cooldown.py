"""Keeps an hourly check from repeating itself every hour."""

import json
from datetime import UTC, datetime, timedelta

from softgauge.workspace import Workspace, written_whole


def is_due(workspace: Workspace, sensor: str, subject: str, cool_down: timedelta) -> bool:
    """True at most once in each `cool_down`, for this sensor and subject."""
    file, now = workspace.state("monitor") / f"{sensor}.json", datetime.now(UTC)
    with workspace.lock("monitor"):
        last = json.loads(file.read_bytes()) if file.exists() else {}
        if subject in last and now - datetime.fromisoformat(last[subject]) < cool_down:
            return False
        with written_whole(file) as draft:
            draft.write_text(json.dumps(last | {subject: now.isoformat()}), encoding="utf-8")
    return True
