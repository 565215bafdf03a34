"""Data versions, and the files that a model was built from."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from softgauge.data import dvc_store, sharing
from softgauge.data.partitions import NAME, Partition, in_force
from softgauge.errors import Fault, Refused
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage


@dataclass(frozen=True)
class Snapshot:
    """One sensor's part of a data version."""

    version: str  # DVC's hash of all of data/, as in data.dvc
    partitions: list[Partition]  # in the order in which they apply, each file named by its hash


def check_complete(workspace: WorkspaceStorage) -> None:
    """Versioning a data folder that was never pulled would overwrite the only pointer to the data."""
    recorded, found = dvc_store.pointer(workspace).files, dvc_store.count_files(workspace)
    if found < recorded and not sharing.latest(workspace):
        raise Refused(
            f"data.dvc records {recorded} files, but {workspace.data} holds {found}.",
            "Restore them with `dvc checkout` or `dvc pull`. If you removed them on purpose, run `dvc add data`.",
        )


def catch_up(workspace: WorkspaceStorage) -> None:
    """Bring in what a cluster's other machines have ingested."""
    if workspace.cluster:
        with workspace.lock("data"):
            in_step = dvc_store.pointer(workspace) == (sharing.latest(workspace), dvc_store.count_files(workspace))
            if not (in_step and sharing.has_joined(workspace)):
                commit(workspace)


def commit(workspace: WorkspaceStorage) -> str:
    """Version data/ as it is now."""
    with workspace.lock("data"), dvc_store.opened(workspace) as store:
        return _commit(workspace, store)


def take(workspace: WorkspaceStorage, sensor: str) -> Snapshot:
    """Version the data, and keep this sensor's files where `dvc gc` cannot reach them."""
    with workspace.lock("data"), dvc_store.opened(workspace) as store:
        version = _commit(workspace, store)
        if not (workspace.snapshots / version).exists() or unclaimed_mark(workspace, version).exists():
            unclaimed_mark(workspace, version).parent.mkdir(parents=True, exist_ok=True)
            unclaimed_mark(workspace, version).touch()
        _retain(workspace, store, [version])
        _retain(workspace, store, _hashes(workspace, version, sensor).values())
    return recall(workspace, sensor, version)


def claim(workspace: WorkspaceStorage, version: str) -> None:
    """A model is being registered from this version, so it stays for good."""
    unclaimed_mark(workspace, version).unlink(missing_ok=True)


def unclaimed_mark(workspace: WorkspaceStorage, version: str) -> Path:
    """`gc` frees only the snapshots that bear one, so that the wrong registry cannot mislead it."""
    return workspace.snapshots / "unclaimed" / version


def recall(workspace: WorkspaceStorage, sensor: str, version: str) -> Snapshot:
    """What this machine has not kept comes from DVC's cache, or a cluster's remote."""
    version = Path(version).name
    with suppress(FileNotFoundError):
        return _kept(workspace, sensor, version)
    try:
        with dvc_store.opened(workspace) as store:
            _retain(workspace, store, [version])
            _retain(workspace, store, _hashes(workspace, version, sensor).values())
        return _kept(workspace, sensor, version)
    except FileNotFoundError as error:
        raise Fault(
            f"Data version {version} is incomplete: {error.filename} is missing.",
            f"Restore {workspace.cluster.data_remote if workspace.cluster else workspace.snapshots} from a backup.",
        ) from None


def _commit(workspace: WorkspaceStorage, store: dvc_store.Store) -> str:
    check_complete(workspace)
    version = store.add()
    return sharing.exchange(workspace, store, version) if workspace.cluster else version


def _kept(workspace: WorkspaceStorage, sensor: str, version: str) -> Snapshot:
    kept = ((name, workspace.snapshots / md5) for name, md5 in _hashes(workspace, version, sensor).items())
    return Snapshot(version, [Partition(name, file.resolve(strict=True)) for name, file in kept])


def _hashes(workspace: WorkspaceStorage, version: str, sensor: str) -> dict[str, str]:
    files = dvc_store.listing(workspace.snapshots / version).items()
    own = {path.partition("/")[2]: md5 for path, md5 in files if path.startswith(f"{sensor}/")}
    used = in_force([Partition(name, Path(name)) for name in own if NAME.fullmatch(name)])
    return {partition.name: own[partition.name] for partition in used}


def _retain(workspace: WorkspaceStorage, store: dvc_store.Store, digests: Iterable[str]) -> None:
    workspace.snapshots.mkdir(exist_ok=True)
    missing = {digest for digest in digests if not (workspace.snapshots / digest).exists()}
    store.pull(missing)
    for digest in missing:
        cached, kept = store.path(digest), workspace.snapshots / digest
        try:
            kept.hardlink_to(cached)  # cache files are read-only, so a second name costs no space and carries no risk
        except OSError:  # the cache is on another disk
            with written_whole(kept) as draft:
                shutil.copyfile(cached, draft)
