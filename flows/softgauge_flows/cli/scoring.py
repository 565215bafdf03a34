"""The command that scores over HTTP."""

import json
import os
import socket
import sys
from argparse import Namespace
from contextlib import suppress

import uvicorn

from softgauge.errors import Refused
from softgauge.server.app import build_app
from softgauge.server.following import Follower
from softgauge.server.origins import is_loopback
from softgauge_flows.cli.answer import Answer, workspace_of

TOKEN = "SOFTGAUGE_TOKEN"
SHORTEST_TOKEN = 16


def serve(arguments: Namespace) -> Answer:
    workspace, host, token = workspace_of(arguments), arguments.host, os.environ.get(TOKEN) or None
    for sensor in arguments.sensors:
        workspace.require(sensor)
    if not is_loopback(host) and len(token or "") < SHORTEST_TOKEN:
        raise Refused(
            f"Serving on {host} needs a token.", f"Put at least {SHORTEST_TOKEN} random characters in {TOKEN}."
        )
    try:
        listener = socket.create_server(
            (host, arguments.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise Refused(
            f"Cannot listen on {host}, port {arguments.port}: {error.strerror}.", "See --host and --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an answer's body waits 40 ms behind its headers

    follower = Follower(workspace, arguments.sensors, arguments.shadow)
    follower.start()
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    as_json = getattr(arguments, "json", False)
    print(
        f"Serving on {address}, described at {address}/docs. Ctrl-C stops it.",
        file=sys.stderr if as_json else arguments.stdout,
        flush=True,
    )
    if as_json:
        print(json.dumps({"address": address}), file=arguments.stdout, flush=True)
    config = uvicorn.Config(build_app(follower, token), log_level="warning", access_log=False, timeout_keep_alive=120)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
    return Answer(None, "Stopped.")
