"""DVC's cache, its remote, and the pointer data.dvc. The only home of DVC."""

import json
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from softgauge.core.host import quietly, restoring
from softgauge.errors import Fault
from softgauge.storage.files import written_whole
from softgauge.storage.s3_keys import s3_keys
from softgauge.storage.workspace import GENERATED, WorkspaceStorage

# DVC is told that there is no git, so that a workspace works the same inside a repository, outside one, or copied.
_CONFIG = {"no_scm": True, "analytics": False, "check_update": False}
_STRAYS = (".DS_Store", "Thumbs.db", "desktop.ini")  # which file managers leave, and take away again
_IGNORED = "\n".join(
    ["# DVC would otherwise walk these every time.", *(f"/{name}" for name in (".venv", *GENERATED)), *_STRAYS, ""]
)
_REMOTE = "softgauge"
REMOTE_SECONDS = 30
_console = threading.Lock()


class Pointer(NamedTuple):
    version: str | None
    files: int


def create(workspace: WorkspaceStorage) -> None:
    """`Repo.init` takes no settings, and would write to a system-wide folder."""
    (workspace.root / ".dvc").mkdir(parents=True)
    _repo_type()
    from dvc.config import Config

    with Config.init(str(workspace.root / ".dvc")).edit() as config:
        config["core"].update(_CONFIG)
    (workspace.root / ".dvcignore").write_text(_IGNORED, encoding="utf-8")


def pointer(workspace: WorkspaceStorage) -> Pointer:
    """Needs the data lock. DVC writes the file in place, so the last whole one is put back if that was interrupted."""
    if (spare := _spare_pointer(workspace)).exists():
        if workspace.data_pointer.exists() and not workspace.data_pointer.stat().st_size:
            spare.replace(workspace.data_pointer)
        spare.unlink(missing_ok=True)
    if not workspace.data_pointer.exists() or not workspace.data_pointer.stat().st_size:
        workspace.data_pointer.unlink(missing_ok=True)
        return Pointer(None, 0)
    try:
        (recorded,) = YAML(typ="safe").load(workspace.data_pointer)["outs"]
        return Pointer(recorded["md5"], recorded.get("nfiles", 0))
    except YAMLError, TypeError, LookupError, ValueError:
        raise Fault(
            f"{workspace.data_pointer} is damaged.", "Restore it from git, or delete it to version data/ as it is."
        ) from None


def count_files(workspace: WorkspaceStorage) -> int:
    return sum(name not in _STRAYS for _, _, names in os.walk(workspace.data) for name in names)


def listing(file: Path) -> dict[str, str]:
    """A version's files and their hashes."""
    return {entry["relpath"]: entry["md5"] for entry in json.loads(file.read_bytes())}


class Store:
    def __init__(self, workspace: WorkspaceStorage, repo: Any) -> None:
        self._workspace, self._repo, self._cache = workspace, repo, repo.cache.local

    def add(self) -> str:
        """Version data/ as it is. Needs the data lock."""
        workspace, claims = self._workspace, Path(self._repo.tmp_dir, "rwlock")
        with suppress(FileNotFoundError):
            if not claims.stat().st_size:  # DVC was stopped while writing it, and would refuse to run from then on
                claims.unlink()
        workspace.data.mkdir(exist_ok=True)
        if pointer(workspace).version:
            with written_whole(_spare_pointer(workspace)) as draft:
                shutil.copyfile(workspace.data_pointer, draft)
        # To relink is to delete each file and copy it back from the cache, which a kill or a full disk would cut short.
        with _without_spinner():
            self._repo.add(str(workspace.data), relink=False)
        version = str(pointer(workspace).version)
        # DVC only logs a copy that failed.
        if not all(self.path(digest).exists() for digest in listing(self.path(version)).values()):
            raise Fault("DVC could not copy the new files to its cache.", "The next ingest or retraining tries again.")
        return version

    def path(self, digest: str) -> Path:
        return Path(self._cache.oid_to_path(digest))

    def cached(self) -> dict[str, Path]:
        return {digest: self.path(digest) for digest in self._cache.all()}

    def pull(self, digests: Iterable[str]) -> None:
        """Into the cache, from a cluster's remote. What is not there, or does not match its hash, stays missing."""
        if self._workspace.cluster and (wanted := sorted({d for d in digests if not self.path(d).exists()})):
            remote = self._repo.cloud.get_remote_odb(_REMOTE)
            with suppress(FileNotFoundError):
                self._cache.add([*map(remote.oid_to_path, wanted)], remote.fs, wanted, verify=True)

    def push(self, files: Mapping[str, Path]) -> None:
        """By hash. Listings go last: DVC takes one on a remote as proof that its files are there."""
        remote = self._repo.cloud.get_remote_odb(_REMOTE)
        for are_listings in (False, True):
            if digests := [digest for digest in files if digest.endswith(".dir") == are_listings]:
                remote.add([str(files[digest]) for digest in digests], self._cache.fs, digests, check_exists=False)

    def is_on_remote(self, digest: str) -> bool:
        remote = self._repo.cloud.get_remote_odb(_REMOTE)
        with suppress(FileNotFoundError):  # `exists` would say no for a server that is down, too
            remote.fs.fs.invalidate_cache()
            return bool(remote.fs.info(remote.oid_to_path(digest)))
        return False


@contextmanager
def opened(workspace: WorkspaceStorage) -> Iterator[Store]:
    config = {}
    if cluster := workspace.cluster:
        remote: dict[str, Any] = {"url": cluster.data_remote}
        if cluster.data_remote.startswith("s3://"):
            remote["connect_timeout"] = REMOTE_SECONDS
        if cluster.endpoint:
            remote |= {"endpointurl": cluster.endpoint, **s3_keys()}
        config = {"remote": {_REMOTE: remote}}
    repo_type = _repo_type()
    with quietly("dvc", "dvc_data", "dvc_objects"), repo_type(workspace, config) as repo:
        yield Store(workspace, repo)


@contextmanager
def _without_spinner() -> Iterator[None]:
    """DVC has one console in a process. Its spinner would take the streams over, and leave a widget in a notebook."""
    from dvc.ui import ui
    from rich.console import Console

    with _console:
        before, ui.error_console = ui.error_console, Console(quiet=True, force_jupyter=False, force_terminal=False)
        try:
            yield
        finally:
            ui.error_console = before


def _spare_pointer(workspace: WorkspaceStorage) -> Path:
    return workspace.state() / "data.dvc.before"


@cache
def _repo_type() -> Any:
    with restoring("aiohttp", "asyncio"):
        import rich.console  # noqa: F401  It draws from `random`.
        from dvc import version_tuple
        from dvc.repo import Repo

    class WorkspaceRepo(Repo):  # type: ignore[misc]
        def __init__(self, workspace: WorkspaceStorage, config: dict[str, Any]) -> None:
            # DVC's own choice is a system-wide folder, and it clears the process's umask to make any.
            self.site_cache_dir = str(workspace.state("dvc", str(version_tuple[0])))
            super().__init__(str(workspace.root), config=config)

    return WorkspaceRepo
