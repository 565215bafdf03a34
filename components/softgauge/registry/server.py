"""MLflow's server as an ASGI application. `mlflow server` admits pages from any local port, and takes no guard."""

import os
import uuid
from typing import cast

from mlflow.environment_variables import _MLFLOW_SERVER_BOOT_ID, _MLFLOW_SGI_NAME
from starlette.types import ASGIApp

from softgauge.registry import schemas
from softgauge.registry.connection import connect
from softgauge.storage.workspace import WorkspaceStorage


def build_app(workspace: WorkspaceStorage, with_login: bool) -> ASGIApp:
    """Set up as `mlflow server --no-serve-artifacts` does for its web workers. It takes the process over."""
    from mlflow.server import constants

    uri = connect(workspace).tracking_uri  # makes or checks the tables, and follows a moved workspace
    os.chdir(workspace.mlruns)  # where MLflow keeps its users' file
    os.environ.update(
        {
            constants.BACKEND_STORE_URI_ENV_VAR: uri,
            constants.REGISTRY_STORE_URI_ENV_VAR: uri,
            constants.ARTIFACT_ROOT_ENV_VAR: (workspace.cluster or workspace).artifact_uri,
            _MLFLOW_SGI_NAME.name: "uvicorn",
            _MLFLOW_SERVER_BOOT_ID.name: uuid.uuid4().hex,  # by this it knows that it must run no stored code
        }
    )
    if workspace.cluster and workspace.cluster.endpoint:
        # With no keys, the S3 client would ask Amazon's metadata address for some.
        os.environ.update(MLFLOW_S3_ENDPOINT_URL=workspace.cluster.endpoint, AWS_EC2_METADATA_DISABLED="true")
    if with_login:
        from mlflow.server.auth import create_app

        schemas.check_logins(workspace)
        schemas.create_logins(workspace)
        return cast(ASGIApp, create_app())
    from mlflow.server.asgi import app

    return cast(ASGIApp, app)
