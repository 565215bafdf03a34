"""One of `up`'s servers, closed to other web pages: its arguments are `prefect` or `mlflow`, HOST PORT [NAME]."""

import gc
import os
import sys

import uvicorn
from starlette.types import ASGIApp

from softgauge.errors import SoftgaugeError
from softgauge.server.origins import SameOrigin
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.services.plan import MLFLOW_LOGIN


def prefect() -> ASGIApp:
    from prefect.server.api.server import create_app

    return create_app(final=True)


def mlflow() -> ASGIApp:
    from softgauge.registry.server import build_app

    return build_app(WorkspaceStorage.find(), with_login=bool(os.environ.get(MLFLOW_LOGIN)))


def serve(which: str, host: str, port: str, *names: str) -> None:
    gc.set_threshold(200_000, 20, 50)
    try:
        app = {"prefect": prefect, "mlflow": mlflow}[which]()
    except SoftgaugeError as error:
        sys.exit(str(error))
    uvicorn.run(SameOrigin(app, names), host=host, port=int(port), log_level="warning", timeout_graceful_shutdown=2)


if __name__ == "__main__":
    serve(*sys.argv[1:])
