"""Runs flows with no server to start: Prefect's API in a thread, over the workspace's own database.

Prefect's own embedded server is a child process. It costs a second import of everything, outlives a killed run,
and is stopped before it has stored the last tasks.
"""

from __future__ import annotations

import json
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from softgauge.errors import Fault
from softgauge.workspace import Workspace

log = logging.getLogger("softgauge")

STARTUP_SECONDS = 120


def own_database(workspace: Workspace) -> dict[str, str]:
    """The settings under which Prefect keeps its records in the workspace."""
    return {
        "PREFECT_HOME": str(workspace.state("prefect")),
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",  # several runs may share the file
        "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT": "60",
    }


def without_proxy(host: str) -> dict[str, str]:
    """A plant's HTTP proxy could not reach a local port, and must not see what is sent to it."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    return {"no_proxy": f"{listed},{host}" if listed else host}


def serving_lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.state("locks") / "up.lock")


def serving_file(workspace: Workspace) -> Path:
    return workspace.state() / "up.json"


def _join_running_servers(workspace: Workspace) -> None:
    """While `softgauge up` runs, a command's events must reach its automations, which only its own API feeds."""
    try:
        serving_lock(workspace).acquire(timeout=0).lock.release()
    except Timeout:
        # Where the server wants a login that this shell lacks, the embedded API still reaches the same database.
        if serving_file(workspace).exists():
            found = json.loads(serving_file(workspace).read_bytes())
            os.environ.setdefault("SOFTGAUGE_MLFLOW_UI", found["mlflow"])
            if not found["login"] or os.environ.get("PREFECT_API_AUTH_STRING"):
                os.environ.update(own_database(workspace), **without_proxy("127.0.0.1"), PREFECT_API_URL=found["api"])


@contextmanager
def prefect_api(workspace: Workspace) -> Iterator[None]:
    """Use PREFECT_API_URL, or `up`'s server, or else one in this process. Enter before Prefect is first imported."""
    os.environ.setdefault(
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL"
    )  # we print progress and errors ourselves
    if not os.environ.get("PREFECT_API_URL"):
        _join_running_servers(workspace)
    if url := os.environ.get("PREFECT_API_URL"):
        _check_reachable(url)
        yield
        _drain()
        return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        migrated = workspace.state("prefect") / "migrated-to"
        with workspace.lock("prefect"):  # two first runs must not both create the tables
            current = migrated.exists() and migrated.read_text(encoding="utf-8") == version("prefect")
            current &= migrated.with_name("prefect.db").exists()
            if not current:
                log.info("Setting up Prefect's database")
            os.environ.update(
                own_database(workspace),
                PREFECT_API_URL=f"http://127.0.0.1:{listener.getsockname()[1]}/api",
                PREFECT_SERVER_DATABASE_MIGRATE_ON_START=str(not current),
                PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
                PREFECT_SERVER_LOGGING_LEVEL="CRITICAL",
                PREFECT_SERVER_CORS_ALLOWED_ORIGINS="http://127.0.0.1",
                **without_proxy("127.0.0.1"),
            )
            server, thread = _start(listener)
            migrated.write_text(version("prefect"), encoding="utf-8")
        try:
            yield
        finally:
            _drain()
            server.should_exit = True
            thread.join(timeout=10)
            del os.environ["PREFECT_API_URL"]


def _start(listener: socket.socket) -> tuple[Any, threading.Thread]:
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(ephemeral=True), log_config=None, lifespan="on", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="prefect-api", daemon=True)
    thread.start()
    deadline = time.monotonic() + STARTUP_SECONDS
    while not server.started:
        if not thread.is_alive() or time.monotonic() > deadline:
            raise Fault("Prefect's API did not start.", f"Its database is in {os.environ['PREFECT_HOME']}.")
        time.sleep(0.02)
    return server, thread


def _drain() -> None:
    """Logs and events are sent in the background, and would be lost with the server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)


def _check_reachable(url: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise Fault(f"The Prefect server at {url} does not answer: {error}.", "Start it, or unset PREFECT_API_URL.")
