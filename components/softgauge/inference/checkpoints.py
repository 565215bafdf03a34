"""Checkpoints on disk, which spare a new process the labels before them. They are a cache, and hold only data.

    .softgauge/checkpoints/SENSOR/MODEL/TIME_LABELS_DIGEST.npz

MODEL stands for the bundle, the settings and the code, and DIGEST for all that is stored until TIME. So a checkpoint
that no longer follows from them is not found.
"""

import json
import math
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from softgauge.core.arrays import Floats
from softgauge.data.label_faults import LabelCheck
from softgauge.inference.correction import Bias
from softgauge.inference.label_cursor import Account, Checkpoint, Cursor, thinned
from softgauge.inference.learner import Example, Issued, Knowledge, State
from softgauge.models.kalman import Belief
from softgauge.models.mixing import Mixture
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

_NAME = re.compile(r"(-?\d+)_(\d+)_(\w+)\.npz")
_RECORDS: dict[str, Callable[..., Any]] = {
    record.__name__: record
    for record in (Checkpoint, Cursor, Account, State, Knowledge, Bias, Belief, Mixture, Example, Issued)
}


def folder_of_checkpoints(workspace: WorkspaceStorage) -> Path:
    return workspace.root / ".softgauge" / "checkpoints"


class Saved(NamedTuple):
    time: int
    labels: int
    digest: str
    file: Path


class Checkpoints:
    """Of one model. In its methods, `digest_until` describes what is stored now."""

    def __init__(self, workspace: WorkspaceStorage, sensor: str, model: str) -> None:
        self._folder = folder_of_checkpoints(workspace) / sensor / model

    def newest(self, until: int, digest_until: Callable[[int], str], spare: int = 0) -> Checkpoint | None:
        """It lies at least `spare` labels before the newest of all."""
        most = math.inf
        for saved in reversed(self._saved()):
            if saved.time <= until and saved.digest == digest_until(saved.time):
                most = saved.labels - spare if most == math.inf else most
                if saved.labels <= most and (checkpoint := _read(saved.file)):
                    return checkpoint
        return None

    def save(self, checkpoint: Checkpoint, digest_until: Callable[[int], str]) -> None:
        name = f"{checkpoint.next_time}_{checkpoint.cursor.place}_{digest_until(checkpoint.next_time)}.npz"
        numbers: list[Floats] = [np.zeros(0)]
        tree = json.dumps(_plain(checkpoint, numbers)).encode()
        with suppress(OSError):  # a full disk must not stop the estimates
            with written_whole(self._folder / name) as draft:
                np.savez(draft, tree=np.frombuffer(tree, np.uint8), numbers=np.concatenate(numbers))
            every = self._saved()
            sound = [saved for saved in every if saved.digest == digest_until(saved.time)]
            for saved in set(every).difference(thinned(sound, attrgetter("labels")) if sound else ()):
                saved.file.unlink(missing_ok=True)

    def _saved(self) -> list[Saved]:
        named = ((_NAME.fullmatch(file.name), file) for file in self._folder.glob("*.npz"))
        return sorted(Saved(int(name[1]), int(name[2]), name[3], file) for name, file in named if name)


def _read(file: Path) -> Checkpoint | None:
    with suppress(OSError, BadZipFile, EOFError, ValueError, KeyError), file.open("rb") as opened:
        stored = np.load(opened, allow_pickle=False)
        checkpoint: Checkpoint = json.loads(stored["tree"].tobytes(), object_hook=_Reviver(stored["numbers"]))
        return checkpoint
    return None


def _plain(value: Any, numbers: list[Floats]) -> Any:
    """For JSON. An array leaves its shape there, and adds its cells to `numbers`."""
    match value:
        case np.ndarray():
            numbers.append(value.ravel())
            return {"array": value.shape}
        case bytes():
            return {"bytes": value.hex()}
        case None | str() | int() | float():
            return value
        case list():
            return [_plain(each, numbers) for each in value]
        case deque():
            return {"deque": [[_plain(each, numbers) for each in value], value.maxlen]}
        case Mapping():
            return {"dict": [[key, _plain(each, numbers)] for key, each in value.items()]}
        case LabelCheck():
            return {"LabelCheck": _plain(vars(value), numbers)}
        case tuple() if type(value) is tuple or type(value).__name__ in _RECORDS:
            return {type(value).__name__: [_plain(each, numbers) for each in value]}
    raise TypeError(f"A checkpoint cannot hold a {type(value).__name__}.")


class _Reviver:
    """Undoes `_plain`. JSON's parser meets the arrays in the order in which they were added."""

    def __init__(self, numbers: Floats) -> None:
        self._rest = numbers

    def __call__(self, tagged: dict[str, Any]) -> Any:
        ((tag, content),) = tagged.items()
        if tag == "array":
            cells, self._rest = np.split(self._rest, [math.prod(content)])
            return cells.reshape(content).copy()
        if tag == "LabelCheck":
            vars(check := LabelCheck()).update(content)
            return check
        if tag == "deque":
            return deque(*content)
        plain: dict[str, Callable[[Any], Any]] = {"bytes": bytes.fromhex, "dict": dict, "tuple": tuple}
        return plain[tag](content) if tag in plain else _RECORDS[tag](*content)
