"""Keeps a machine's data/ in step with its cluster: the remote holds the files, and the database the latest version."""

import logging
import shutil
import time
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from softgauge.data.dvc_store import Store, listing
from softgauge.data.partitions import NAME
from softgauge.errors import Fault, Refused, name_some
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage

log = logging.getLogger(__name__)

_LATEST = "data-version"


def latest(workspace: WorkspaceStorage) -> str | None:
    """None outside a cluster, or before its first version."""
    found = workspace.blobs.get(_LATEST) if workspace.cluster else None
    return found.decode() if found else None


def has_joined(workspace: WorkspaceStorage) -> bool:
    return _joined_mark(workspace).exists()


def exchange(workspace: WorkspaceStorage, store: Store, own: str) -> str:
    """Take the ingests that other machines made, then publish ours. Needs the data lock. Returns the joint version."""
    shared, theirs = latest(workspace), dict[str, str]()
    _check_storage(workspace, store, shared)
    if shared:
        _pull(store, [shared])
        theirs, ours = listing(store.path(shared)), listing(store.path(own))
        if theirs and not has_joined(workspace) and (foreign := sorted(_ingested(ours).keys() - theirs.keys())):
            raise Refused(
                f"This workspace has rows of its own that the cluster lacks: {name_some(foreign, 3)}.",
                f"Move {workspace.data} away to join, and ingest their exports again. Or give it a cluster of its own.",
            )
        if _adopt(workspace, store, ours, theirs):
            own = store.add()
    _joined_mark(workspace).touch()
    if own != shared:
        ours = listing(store.path(own))
        if not _ingested(theirs).items() <= ours.items():
            raise Fault("DVC's cache on this machine is damaged.", "Delete .dvc/cache. The data is then pulled again.")
        # A workspace that founds a cluster brings what its earlier models were built from.
        earlier = {} if theirs else {file.name: file for file in workspace.snapshots.glob("[0-9a-f]*")}
        store.push(earlier | {digest: store.path(digest) for digest in {own, *ours.values()} - set(theirs.values())})
        workspace.blobs.put(_LATEST, own.encode())
    return own


def _check_storage(workspace: WorkspaceStorage, store: Store, shared: str | None) -> None:
    """A share that is not mounted, or a mistyped folder, would take files where no other machine can find them."""
    assert workspace.cluster is not None
    storage = workspace.cluster.storage
    if storage.startswith("/") and not Path(storage).is_dir():
        raise Fault(f"The cluster's storage, {storage}, is not a folder.", "Make or mount it, or correct cluster.toml.")
    if shared and not store.is_on_remote(shared):
        raise Fault(
            f"The cluster's storage, {storage}, lacks the latest data version, {shared}.",
            "Check `storage` in cluster.toml, and that a share is mounted. If files are lost, restore a backup.",
        )


def _joined_mark(workspace: WorkspaceStorage) -> Path:
    assert workspace.cluster is not None
    return workspace.state("joined") / quote(workspace.cluster.data_remote, safe="")[-200:]


def _ingested(files: dict[str, str]) -> dict[str, str]:
    return {path: digest for path, digest in sorted(files.items()) if NAME.fullmatch(path.partition("/")[2])}


def _adopt(workspace: WorkspaceStorage, store: Store, own: dict[str, str], theirs: dict[str, str]) -> bool:
    """Returns whether data/ changed."""
    ours, wanted = _by_ingest(own), _by_ingest(theirs)
    missing = [ingest for ingest in wanted if ours.get(ingest) != wanted[ingest]]
    _pull(store, [digest for ingest in missing for digest in wanted[ingest].values()])

    # An ingest that stopped before it was published may have taken the number that another machine then used.
    numbers = {ingest.partition(".")[0] for ingest in missing}
    diverged = {ingest.partition("/")[0] for ingest in ours if ingest.partition(".")[0] in numbers}
    for ingest in ours:
        sensor, _, name = ingest.partition("/")
        if sensor in diverged and ours[ingest] != wanted.get(ingest):
            aside = workspace.set_aside(sensor) / f"unpublished-{time.time_ns()}-{name}"
            aside.parent.mkdir(parents=True, exist_ok=True)
            (workspace.data / ingest).rename(aside)
            log.warning("%s: this machine's ingest %s is not the cluster's, and was moved to %s", sensor, name, aside)

    with scratch(workspace) as folder:
        for ingest in missing:
            (draft := folder / "ingest").mkdir()
            for name, digest in wanted[ingest].items():
                shutil.copyfile(store.path(digest), draft / name)
            (workspace.data / ingest).parent.mkdir(exist_ok=True)
            draft.rename(workspace.data / ingest)
    return bool(missing)


def _by_ingest(files: dict[str, str]) -> dict[str, dict[str, str]]:
    ingests: dict[str, dict[str, str]] = defaultdict(dict)
    for path, digest in _ingested(files).items():
        ingest, _, name = path.rpartition("/")
        ingests[ingest][name] = digest
    return ingests


def _pull(store: Store, digests: list[str]) -> None:
    store.pull(digests)
    for digest in digests:
        if not store.path(digest).exists():
            raise Fault(
                f"The cluster's storage has no sound copy of the data file {digest}.",
                "Check `storage` in cluster.toml, or restore the storage from a backup.",
            )
