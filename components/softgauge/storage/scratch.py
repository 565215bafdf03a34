"""Folders for work under way. Each is locked by its owner, so that one left by a killed process can be removed."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from softgauge.storage.workspace import WorkspaceStorage


@contextmanager
def scratch(workspace: WorkspaceStorage) -> Iterator[Path]:
    for left in folders(workspace):
        if not is_in_use(left):
            discard(left)
    folder = workspace.state("scratch") / uuid.uuid4().hex
    with FileLock(folder.with_suffix(".lock")):
        try:
            folder.mkdir()
            yield folder
        finally:
            discard(folder)


def folders(workspace: WorkspaceStorage) -> list[Path]:
    return [path for path in workspace.state("scratch").iterdir() if path.is_dir()]


def is_in_use(folder: Path) -> bool:
    try:
        with FileLock(folder.with_suffix(".lock"), timeout=0):
            return False
    except Timeout:
        return True


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
