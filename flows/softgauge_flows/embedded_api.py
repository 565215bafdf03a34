"""Prefect's API for one command: `python -m softgauge_flows.embedded_api WORKSPACE SOCKET`.

It serves on a socket that its parent already listens on, and ends when its standard input closes.
So the parent need not wait for it to start, and cannot leave it behind, even when killed.
"""

import gc
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from softgauge.server.origins import SameOrigin
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.prefect_store import migrating

_SET_STATE = re.compile(r"/api/flow_runs/([0-9a-f-]+)/set_state")


def serve(workspace: WorkspaceStorage, listener: int) -> None:
    gc.set_threshold(200_000, 20, 50)
    with migrating(workspace) as must_migrate:
        os.environ.update(
            PREFECT_SERVER_DATABASE_MIGRATE_ON_START=str(must_migrate),
            PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
            # Trimming events would lock SQLite just as the first request arrives, which then waits two seconds to
            # retry. "false" still trims them; this is the one job that an embedded server does not run.
            PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED="orphans",
        )
        import uvicorn
        from prefect.server.api.server import create_app

        api, runs, listening = create_app(ephemeral=True, final=True), set[str](), socket.socket(fileno=listener)

        async def app(scope: Any, receive: Any, send: Any) -> None:
            runs.update(_SET_STATE.findall(scope.get("path", "")))
            await api(scope, receive, send)

        config = uvicorn.Config(SameOrigin(app), log_level="warning", lifespan="on", timeout_graceful_shutdown=2)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
        thread.start()
        while not server.started:
            if not thread.is_alive():
                sys.exit(1)
            time.sleep(0.02)
    sys.stdin.read()
    _end_as_crashed(runs, listening.getsockname()[1])
    server.should_exit = True
    thread.join(timeout=10)
    os._exit(0)  # the database is closed, and tearing the interpreter down would only keep the parent waiting


def _end_as_crashed(runs: set[str], port: int) -> None:
    """They would show as Running for good."""
    import httpx

    with suppress(httpx.HTTPError), httpx.Client(base_url=f"http://127.0.0.1:{port}/api/flow_runs") as client:
        for run in list(runs):
            if client.get(run).raise_for_status().json()["state_type"] in {"PENDING", "RUNNING"}:
                crashed = {"type": "CRASHED", "message": "Its command was killed. The next run carries on."}
                client.post(f"{run}/set_state", json={"state": crashed, "force": True})


if __name__ == "__main__":
    serve(WorkspaceStorage(Path(sys.argv[1])), int(sys.argv[2]))
