"""Data versions. The only home of DVC."""

from __future__ import annotations

import json
import logging
import os
import shutil
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from softgauge.data.partitions import PATTERN, Partition
from softgauge.errors import Fault, Refused
from softgauge.workspace import GENERATED, Workspace, written_whole

# DVC is told that there is no git, so that a workspace works the same inside a repository, outside one, or copied.
_CONFIG = {"no_scm": True, "analytics": False, "check_update": False}
_IGNORED = "# DVC would otherwise walk these every time.\n" + "".join(f"/{name}\n" for name in (".venv", *GENERATED))


@dataclass(frozen=True)
class Snapshot:
    """One sensor's part of a data version."""

    version: str  # DVC's hash of all of data/, as in data.dvc
    partitions: list[Partition]  # oldest first, each file named by its hash


def start_versioning(workspace: Workspace) -> None:
    with _dvc(workspace).init(str(workspace.root), no_scm=True) as repo, repo.config.edit() as config:
        config["core"].update(_CONFIG)
    (workspace.root / ".dvcignore").write_text(_IGNORED, encoding="utf-8")
    commit(workspace)


def check_complete(workspace: Workspace) -> None:
    """Versioning a data folder that was never pulled would overwrite the only pointer to the data."""
    pointer = workspace.root / "data.dvc"
    recorded = YAML(typ="safe").load(pointer)["outs"][0].get("nfiles", 0) if pointer.exists() else 0
    found = sum(file.is_file() for file in workspace.data.rglob("*"))
    if found < recorded:
        raise Refused(
            f"data.dvc records {recorded} files, but {workspace.data} holds {found}.",
            "Restore them with `dvc checkout` or `dvc pull`. If you removed them on purpose, run `dvc add data`.",
        )


def commit(workspace: Workspace) -> tuple[str, Any]:
    """Version data/ as it is now, under the data lock. Returns the version and DVC's object store."""
    with workspace.lock("data"):
        workspace.data.mkdir(exist_ok=True)
        check_complete(workspace)
        with _dvc(workspace)(str(workspace.root)) as repo:
            (stage,) = repo.add(str(workspace.data))
            return stage.outs[0].hash_info.value, repo.cache.local


def take(workspace: Workspace, sensor: str) -> Snapshot:
    """Version the data, and keep this sensor's files where `dvc gc` cannot reach them."""
    with workspace.lock("data"):
        version, cache = commit(workspace)
        _retain(Path(cache.oid_to_path(version)), workspace.snapshots / version)
        for digest in _hashes(workspace, version, sensor).values():
            _retain(Path(cache.oid_to_path(digest)), workspace.snapshots / digest)
    return recall(workspace, sensor, version)


def recall(workspace: Workspace, sensor: str, version: str) -> Snapshot:
    try:
        kept = ((name, workspace.snapshots / md5) for name, md5 in _hashes(workspace, version, sensor).items())
        return Snapshot(version, [Partition(name, file.resolve(strict=True)) for name, file in kept])
    except FileNotFoundError as error:
        raise Fault(
            f"Data version {version} is incomplete: {error.filename} is missing.",
            f"Restore {workspace.snapshots} from a backup.",
        ) from None


def _hashes(workspace: Workspace, version: str, sensor: str) -> dict[str, str]:
    entries = json.loads((workspace.snapshots / Path(version).name).read_bytes())
    own = (entry for entry in entries if fnmatch(entry["relpath"], f"{sensor}/{PATTERN}"))
    return dict(sorted((entry["relpath"].partition("/")[2], entry["md5"]) for entry in own))


def _retain(cached: Path, kept: Path) -> None:
    if kept.exists():
        return
    kept.parent.mkdir(exist_ok=True)
    try:
        kept.hardlink_to(cached)  # cache files are read-only, so a second name costs no space and carries no risk
    except OSError:  # the cache is on another disk
        with written_whole(kept) as draft:
            shutil.copyfile(cached, draft)


def _dvc(workspace: Workspace) -> Any:
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.ERROR)
    os.environ["DVC_SITE_CACHE_DIR"] = str(workspace.state("dvc"))  # the default is a system-wide folder
    return Repo
