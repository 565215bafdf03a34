"""Runs the scoring server on a socket."""

import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress

import uvicorn

from softgauge.errors import Refused
from softgauge.server.app import build_app
from softgauge.server.following import Follower
from softgauge.server.origins import is_loopback
from softgauge.storage.workspace import WorkspaceStorage

TOKEN = "SOFTGAUGE_TOKEN"
SHORTEST_TOKEN = 16


def serve(
    workspace: WorkspaceStorage,
    sensors: list[str],
    host: str,
    port: int,
    shadow: bool,
    on_ready: Callable[[str], object],
) -> None:
    token = os.environ.get(TOKEN) or None
    if not is_loopback(host) and len(token or "") < SHORTEST_TOKEN:
        raise Refused(
            f"Serving on {host} needs a token.", f"Put at least {SHORTEST_TOKEN} random characters in {TOKEN}."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Refused(f"Cannot listen on {host}, port {port}: {error.strerror}.", "See --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's body waits 40 ms behind its headers

    with listener, ExitStack() as ending:
        follower = Follower(workspace, sensors, shadow)
        ending.callback(follower.stopped.set)
        follower.start()
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        app = build_app(follower, token)
        config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_keep_alive=120)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
