"""MLflow's client. Other modules take MLflow's names from here, where its import leaves the host's loggers alone."""

import time

from softgauge.core.host import restoring
from softgauge.storage.cluster import Cluster

with restoring("alembic", "huey", "sqlalchemy.engine"):
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param, RunStatus, ViewType
    from mlflow.exceptions import MlflowException

__all__ = ["Client", "Metric", "MlflowException", "Param", "ViewType"]


class Client(MlflowClient):
    def __init__(self, uri: str, cluster: Cluster | None = None) -> None:
        super().__init__(tracking_uri=uri, registry_uri=uri)
        self.cluster = cluster

    def set_terminated(self, run_id: str, status: str | None = None, end_time: int | None = None) -> None:
        """MLflow's own prints two links for each run on a server."""
        ended = RunStatus.from_string(status or "FINISHED"), end_time or int(time.time() * 1000)
        self._tracking_client.store.update_run_info(run_id, *ended, run_name=None)
