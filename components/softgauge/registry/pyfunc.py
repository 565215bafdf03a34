"""A bundle as an MLflow pyfunc. The model names this module and holds no code of its own."""

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd

from softgauge.core.host import ignoring_warnings, quietly
from softgauge.inference import storage
from softgauge.inference.bundle import MANIFEST
from softgauge.inference.in_service import InService
from softgauge.inference.predictor import Predictor
from softgauge.registry import learning_events, moving
from softgauge.registry.requirements import with_plugins
from softgauge.registry.versions import Registry
from softgauge.storage.workspace import WorkspaceStorage


def wrap(bundle: Path, predictor: Predictor, destination: Path) -> None:
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    schema = predictor.schema
    # Doubles and strings only: MLflow refuses a blank in an integer column, and a time that has a zone.
    types = {name: "string" if name == "time" or name in schema.text else "double" for name in schema.required}
    late = [ColSpec("double", name, required=False) for name in schema.labels]
    signature = ModelSignature(inputs=Schema([*(ColSpec(kind, name) for name, kind in types.items()), *late]))
    plugins = json.loads((bundle / MANIFEST).read_bytes()).get("plugins", {})
    with quietly("mlflow"), ignoring_warnings(".*input example"):  # the bundle has its own reference rows
        pyfunc.save_model(
            str(destination),
            loader_module=__name__,
            data_path=str(bundle),
            signature=signature,
            pip_requirements=with_plugins(plugins),
            metadata={"softgauge_plugins": plugins} if plugins else None,
        )


class _Model:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def predict(self, frame: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self._predictor.predict(frame)


def _load_pyfunc(data_path: str) -> _Model:
    """MLflow's entry point, by name."""
    folder = Path(data_path)
    number = folder / "version.txt"
    version = int(number.read_text(encoding="utf-8")) if number.exists() else None
    workspace = _workspace()
    if workspace is None:
        return _Model(storage.load(folder, version))
    predictor = InService.load(folder, version, workspace)
    if workspace.cluster:  # another machine may have paused learning
        learning_events.fetch(Registry(workspace, predictor.sensor))
    return _Model(predictor)


def _workspace() -> WorkspaceStorage | None:
    """The one whose registry MLflow has open, or the one that the environment names."""
    from mlflow import get_tracking_uri

    if moving.is_a_workspaces(file := Path(get_tracking_uri().removeprefix("sqlite:///"))):
        return WorkspaceStorage.find(file.parents[1])
    return WorkspaceStorage.find() if os.environ.get("SOFTGAUGE_WORKSPACE") else None
