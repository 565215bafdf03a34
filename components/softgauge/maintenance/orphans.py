"""Data and models outlive their sensor's file, and would pass for those of the next sensor of that name."""

import os
from collections.abc import Iterator

from softgauge.core.sensor import SensorConfig
from softgauge.data import partitions
from softgauge.errors import Fault, name_some
from softgauge.storage.workspace import WorkspaceStorage


def orphaned_data(workspace: WorkspaceStorage) -> Iterator[Fault]:
    for name in sorted({folder.name for folder in workspace.data.glob("*/")} - set(workspace.sensors())):
        if partitions.partitions(workspace, name):
            # In a cluster, deleted rows come back.
            retire = f" Or, to retire it, move data/{name} away and run `dvc add data`." * (not workspace.cluster)
            yield Fault(f"data/{name} is orphaned: it has no sensor file.", f"Put sensors/{name}.toml back.{retire}")


def orphaned_models(workspace: WorkspaceStorage) -> Iterator[Fault]:
    from softgauge.registry.connection import all_pages, connect

    client, sensors = connect(workspace), workspace.sensors()
    is_shared = not workspace.cluster and client.tracking_uri != workspace.mlflow_uri  # with other plants, perhaps
    for name in (model.name for model in all_pages(client.search_registered_models) if model.name not in sensors):
        was_here = not is_shared or workspace.suite_file(name).exists() or (workspace.data / name).exists()
        if was_here and client.get_experiment_by_name(f"{name}/history"):
            yield Fault(
                f"The registered model {name} is orphaned: it has no sensor file.",
                f"Put sensors/{name}.toml back. Or, to retire it, delete that model in MLflow.",
            )


def conflicts(workspace: WorkspaceStorage, sensor: SensorConfig) -> list[str]:
    """What is stored under this sensor's name, and is of another quantity."""
    return [*_other_data(workspace, sensor), *_other_model(workspace, sensor)]


def _other_data(workspace: WorkspaceStorage, sensor: SensorConfig) -> Iterator[str]:
    if stored := partitions.partitions(workspace, sensor.name):
        schema, columns = sensor.kind.schema, set(partitions.column_names(stored))
        targets = schema.labels[:1] if "target" in type(sensor.settings).model_fields else ()  # others may be derived
        if lacking := [name for name in (*targets, *schema.required) if name not in columns]:
            yield f"The rows in data/{sensor.name} have no {name_some(lacking)}."


def _other_model(workspace: WorkspaceStorage, sensor: SensorConfig) -> Iterator[str]:
    """The champion, or else the newest version."""
    if not (workspace.cluster or workspace.mlflow_database.exists() or os.environ.get("MLFLOW_TRACKING_URI")):
        return  # which spares making a registry
    from softgauge.inference.in_service import OtherQuantity
    from softgauge.registry.versions import Registry

    registry = Registry(workspace, sensor.name, needs_file=False)
    if not (number := registry.aliases().get("champion") or max(registry.versions(), default=0)):
        return
    version = registry.version(number)
    if "sensor" not in version.tags or not version.run_id:
        yield f"Version {number} of the registered model {sensor.name} was not made by softgauge."
        return
    try:
        registry.require_same_quantity(number, sensor)
    except OtherQuantity as refusal:
        yield refusal.headline
