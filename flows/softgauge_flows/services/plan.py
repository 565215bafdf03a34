"""Which programs `up` runs, on which addresses, with which settings."""

import ipaddress
import os
import secrets
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from softgauge.errors import Refused
from softgauge.storage.workspace import WORK_POOL, WorkspaceStorage
from softgauge_flows.embedded import PREFECT_LOGIN, without_proxy
from softgauge_flows.prefect_store import store_settings

MLFLOW_LOGIN = "MLFLOW_AUTH_ADMIN_PASSWORD"


@dataclass(frozen=True)
class ServicePlan:
    workspace: WorkspaceStorage
    host: str
    prefect_port: int
    mlflow_port: int
    public_name: str | None  # what browsers on other machines call this one

    def address(self, port: int, public: bool = False) -> str:
        own = "127.0.0.1" if self.host == "0.0.0.0" else self.host
        return f"http://{(public and self.public_name) or own}:{port}"

    @property
    def api(self) -> str:
        """Dask's workers are given it too, so in a cluster it is the address that other machines know."""
        return f"{self.address(self.prefect_port, public=bool(self.workspace.cluster))}/api"

    def check(self) -> None:
        try:
            loopback = ipaddress.IPv4Address(self.host).is_loopback
        except ValueError:
            raise Refused(f"--host {self.host!r} is not an IPv4 address, such as 127.0.0.1.") from None
        # Whoever reaches Prefect can run programs here, and whoever reaches MLflow can approve models.
        if not loopback and (missing := [name for name in (PREFECT_LOGIN, MLFLOW_LOGIN) if not os.environ.get(name)]):
            raise Refused(
                f"Binding to {self.host} needs a login on both servers, and {' and '.join(missing)} is not set.",
                f"Set {PREFECT_LOGIN} to USER:PASSWORD, and {MLFLOW_LOGIN} to twelve characters or more.",
            )
        if self.prefect_port == self.mlflow_port:
            raise Refused("The two servers need different ports.")
        for name, variable, port in (
            ("prefect", "PREFECT_API_URL", self.prefect_port),
            ("mlflow", "MLFLOW_TRACKING_URI", self.mlflow_port),
        ):
            if (url := os.environ.get(variable)) and urlsplit(url).netloc not in self._names(port):
                raise Refused(
                    f"{variable} names another server, and `up` serves this workspace's own stores.", "Unset it."
                )
            try:
                socket.create_server((self.host, port)).close()
            except OSError as error:
                raise Refused(
                    f"Port {port} on {self.host} cannot be used: {os.strerror(error.errno or 0).lower()}.",
                    f"Stop what listens there, or choose another with --{name}-port.",
                ) from None

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"}
        login = {"PREFECT_API_AUTH_STRING": os.environ[PREFECT_LOGIN]} if os.environ.get(PREFECT_LOGIN) else {}
        mlflow_names = self._names(self.mlflow_port)
        return {
            "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(32),
            "PREFECT_WORKER_QUERY_SECONDS": "3",
            # Runs go after 90 days. Those of `promote` alone would take 11 GB a year.
            "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
            **inherited,
            **store_settings(self.workspace),
            **without_proxy(urlsplit(self.api).hostname or ""),
            **login,
            "PREFECT_API_URL": self.api,
            "PREFECT_SERVER_UI_API_URL": "/api",
            # MLflow's own check would refuse the public name.
            "MLFLOW_SERVER_ALLOWED_HOSTS": ",".join(mlflow_names),
            "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": ",".join(f"http://{name}" for name in mlflow_names),
            # Neither is of use here, and both take memory.
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_ENABLE_AI_GATEWAY": "false",
            "SOFTGAUGE_WORKSPACE": str(self.workspace.root),
            "SOFTGAUGE_MLFLOW_UI": self.address(self.mlflow_port, public=True),
        }

    def server(self, which: Literal["prefect", "mlflow"]) -> list[str]:
        port = self.prefect_port if which == "prefect" else self.mlflow_port
        names = [self.public_name] if self.public_name else []
        return _module("softgauge_flows.services.servers", which, self.host, str(port), *names)

    def worker(self) -> list[str]:
        # The worker makes the pool: `prefect work-pool create` would have the server call GitHub.
        return _module(
            "prefect", "worker", "start", "--pool", WORK_POOL, "--type", "process", "--install-policy", "never"
        )

    def deploy(self, file: Path) -> list[str]:
        return _module("prefect", "--no-prompt", "deploy", "--all", "--prefect-file", str(file))

    def _names(self, port: int) -> list[str]:
        return [
            f"{name}:{port}" for name in dict.fromkeys([self.host, "127.0.0.1", "localhost", self.public_name]) if name
        ]


def _module(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", *arguments]
