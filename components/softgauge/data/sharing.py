"""Keeps a machine's data/ in step with its cluster: the remote holds the files, and the database the latest version."""

from __future__ import annotations

import logging
import shutil
import time
from collections import defaultdict
from fnmatch import fnmatch

from softgauge.data.dvc_store import Store, listing
from softgauge.data.partitions import PATTERN
from softgauge.errors import Fault
from softgauge.scratch import scratch
from softgauge.workspace import Workspace

log = logging.getLogger(__name__)

_LATEST = "data-version"


def latest(workspace: Workspace) -> str | None:
    """None outside a cluster, or before its first version."""
    found = workspace.shelf.get(_LATEST) if workspace.cluster else None
    return found.decode() if found else None


def exchange(workspace: Workspace, store: Store, own: str) -> str:
    """Take the ingests that other machines made, then publish ours. Needs the data lock. Returns the joint version."""
    if (shared := latest(workspace)) == own:
        return own
    theirs: dict[str, str] = {}
    if shared:
        _pull(store, [shared])
        theirs = listing(store.path(shared))
        if _adopt(workspace, store, listing(store.path(own)), theirs):
            own = store.add()
    if own != shared:
        new = {own, *listing(store.path(own)).values()} - set(theirs.values())
        # A workspace that founds a cluster brings what its earlier models were built from.
        earlier = (
            {} if shared else {file.name: file for file in workspace.snapshots.glob("[0-9a-f]*") if file.is_file()}
        )
        store.push(earlier | {digest: store.path(digest) for digest in new})
        workspace.shelf.put(_LATEST, own.encode())
    return own


def _adopt(workspace: Workspace, store: Store, own: dict[str, str], theirs: dict[str, str]) -> bool:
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
    for path, digest in sorted(files.items()):
        if fnmatch(path, f"*/{PATTERN}"):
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
