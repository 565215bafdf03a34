"""Folders that are made once in a run of the tests, by whichever worker needs them first."""

import os
import shutil

from filelock import FileLock


def made_once(tmp_path_factory, name, make):
    """`make` is given the folder's path. Tests must copy the folder, and not change it."""
    base = tmp_path_factory.getbasetemp()
    parent = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"once-{name}"
    with FileLock(parent.with_suffix(".lock")):
        if not (parent / "made").exists():
            shutil.rmtree(parent, ignore_errors=True)
            make(parent / "plant")
            (parent / "made").touch()
    return parent / "plant"
