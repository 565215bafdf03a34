"""Gives a command a Prefect API with no server to start, over the workspace's own database.

Prefect's own embedded server makes a run wait for its start, outlives a killed run, and loses the last tasks.
"""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from softgauge.errors import Fault
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.prefect_store import store_settings

PREFECT_LOGIN = "PREFECT_SERVER_API_AUTH_STRING"


def without_proxy(host: str) -> dict[str, str]:
    """A plant's HTTP proxy could not reach a local port, and must not see what is sent to it."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    return {"no_proxy": f"{listed},{host}" if listed else host}


def serving_file(workspace: WorkspaceStorage) -> Path:
    return workspace.state() / "up.json"


def _join_running_servers(workspace: WorkspaceStorage) -> None:
    """While `softgauge up` runs, a command's events must reach its automations, which only its own API feeds."""
    if not serving_file(workspace).exists():
        return
    with workspace.lock_if_free("up", this_machine_only=True) as has_ended:
        if has_ended:
            return
    found = json.loads(serving_file(workspace).read_bytes())
    os.environ.setdefault("SOFTGAUGE_MLFLOW_UI", found["mlflow"])
    # Where the server wants a login that this shell lacks, the embedded API still reaches the same database.
    if not found["login"] or os.environ.get("PREFECT_API_AUTH_STRING"):
        direct = without_proxy(urlsplit(found["api"]).hostname or "")
        os.environ.update(store_settings(workspace), **direct, PREFECT_API_URL=found["api"])


@contextmanager
def prefect_api(workspace: WorkspaceStorage) -> Iterator[None]:
    """Use PREFECT_API_URL, or `up`'s server, or else one of our own. Enter before Prefect is first imported."""
    # We print progress and errors ourselves.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if not os.environ.get("PREFECT_API_URL"):
        if login := os.environ.get(PREFECT_LOGIN):  # which `up`'s server asks for, and so will ours
            os.environ.setdefault("PREFECT_API_AUTH_STRING", login)
        _join_running_servers(workspace)
    if url := os.environ.get("PREFECT_API_URL"):
        _check_reachable(url)
        yield
        drain()
        return

    log_file = workspace.state("logs") / "embedded.log"
    os.environ.update(store_settings(workspace), **without_proxy("127.0.0.1"))
    if workspace.cluster:  # Prefect's five retries of each call are for SQLite's lock, and take a minute
        os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")
    with socket.create_server(("127.0.0.1", 0)) as listener, log_file.open("wb") as log:
        os.environ["PREFECT_API_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__name__}_api", workspace.root, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # after Ctrl-C it must still record how the run ended
        )
    with server:
        try:
            yield
        except Exception as error:
            workspace.confirm_locks()  # our API fails with a cluster's database, and the user can mend only that
            if server.poll() is None:
                raise
            raise Fault("Prefect's API stopped.", f"See {log_file}.") from error
        finally:
            if server.poll() is None:
                drain()
            del os.environ["PREFECT_API_URL"]


def drain(seconds: float = 10) -> None:
    """Logs and events are sent in the background, and would be lost with the server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=seconds)
    APILogWorker.drain_all(timeout=seconds)


def _check_reachable(url: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise Fault(f"The Prefect server at {url} does not answer: {error}.", "Start it, or unset PREFECT_API_URL.")
