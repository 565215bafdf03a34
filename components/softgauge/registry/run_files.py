"""The files of MLflow's runs, in a folder, on an S3 server or behind MLflow's server."""

import threading
from functools import partial
from pathlib import Path
from typing import Any, cast

from softgauge.storage.cluster import Cluster
from softgauge.storage.s3_keys import s3_keys

_making_client = threading.Lock()  # boto3's session cannot make two at once


class RunFiles:
    """MLflow's artifact repository, told of the cluster's S3 server directly, and without its progress bars."""

    def __init__(self, uri: str, cluster: Cluster | None, tracking_uri: str | None = None) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        self.is_local = uri.startswith("file:")
        self._repository = cast(Any, get_artifact_repository(uri, tracking_uri=tracking_uri))
        if cluster and cluster.endpoint:  # MLflow takes it from the environment, which all clusters share
            self._repository._get_s3_client = partial(_s3_client, cluster.endpoint, s3_keys())

    def list_artifacts(self, folder: str | None) -> list[str]:
        return [found.path for found in self._repository.list_artifacts(folder)]

    def log_artifact(self, file: Path, folder: str | None) -> None:
        self._repository.log_artifact(str(file), folder)

    def log_artifacts(self, folder: Path) -> None:
        self._repository.log_artifacts(str(folder))

    def delete_artifacts(self, path: str) -> None:
        self._repository.delete_artifacts(path)

    def download_artifacts(self, path: str, folder: str | None) -> Path:
        """Local files are read where they are, and need no `folder`."""
        repository = self._repository
        if self.is_local:
            return Path(repository.download_artifacts(path))
        assert folder is not None

        def download(file: str) -> None:
            repository._download_file(file, repository._create_download_destination(file, folder))

        inside = [found.path for found in repository._iter_artifacts_recursive(path) if not found.is_dir]
        list(repository.thread_pool.map(download, inside or [path]))
        return Path(folder, path)


def _s3_client(endpoint: str, keys: dict[str, str]) -> Any:
    from mlflow.store.artifact.s3_artifact_repo import _get_s3_client

    with _making_client:
        return _get_s3_client(s3_endpoint_url=endpoint, **keys)
