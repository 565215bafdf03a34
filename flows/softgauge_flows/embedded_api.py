"""Prefect's API for one command: `python -m softgauge_flows.embedded_api WORKSPACE SOCKET`.

It serves on a socket that its parent already listens on, and ends when its standard input closes.
So the parent need not wait for it to start, and cannot leave it behind, even when killed.
"""

import gc
import os
import socket
import sys
import threading
import time
from importlib.metadata import version
from pathlib import Path

from softgauge.workspace import Workspace


def serve(workspace: Workspace, listener: int) -> None:
    gc.set_threshold(200_000, 20, 50)
    migrated = workspace.state("prefect") / "migrated-to"
    with workspace.lock("prefect"):  # two first runs must not both create the tables
        current = migrated.exists() and migrated.read_text(encoding="utf-8") == version("prefect")
        os.environ.update(
            PREFECT_SERVER_DATABASE_MIGRATE_ON_START=str(not (current and migrated.with_name("prefect.db").exists())),
            PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
            # It would lock SQLite just as the first request arrives, which then waits two seconds to retry.
            PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED="false",
            PREFECT_SERVER_CORS_ALLOWED_ORIGINS="http://127.0.0.1",  # the default lets in any web page
        )
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=True, final=True)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="on", timeout_graceful_shutdown=2))
        thread = threading.Thread(target=server.run, args=([socket.socket(fileno=listener)],), daemon=True)
        thread.start()
        while not server.started:
            if not thread.is_alive():
                sys.exit(1)
            time.sleep(0.02)
        migrated.write_text(version("prefect"), encoding="utf-8")
    sys.stdin.read()
    server.should_exit = True
    thread.join(timeout=10)
    os._exit(0)  # the database is closed, and tearing the interpreter down would only keep the parent waiting


if __name__ == "__main__":
    serve(Workspace(Path(sys.argv[1])), int(sys.argv[2]))
