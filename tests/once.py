"""Folders that are made once in a run of the tests, by whichever worker needs them first."""

import shutil

from filelock import FileLock

shared = None  # the folder that the workers share. conftest.py sets it


def made_once(name, make):
    """`make` is given the folder's path. Tests must copy the folder, and not change it."""
    parent = shared / f"once-{name}"
    with FileLock(parent.with_suffix(".lock")):
        if not (parent / "made").exists():
            shutil.rmtree(parent, ignore_errors=True)
            make(parent / "plant")
            (parent / "made").touch()
    return parent / "plant"
