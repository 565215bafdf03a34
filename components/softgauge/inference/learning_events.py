"""When people paused, resumed or reset a sensor's learning, in the time of its rows.

The sensor's history is the record. served/SENSOR/learning.json is its copy, which requests can check cheaply.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from softgauge.errors import Fault
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import WorkspaceStorage

LearningAction = Literal["learning_paused", "learning_resumed", "learning_reset"]
DAWN, DOOM = -(2**62), 2**63 - 1  # before and after every time, in nanoseconds


class Newest(BaseModel):
    """The newest row and label that the workspace held. A plant may replay old data, so the clock does not say."""

    row: AwareDatetime | None
    label: AwareDatetime | None


class LearningEvent(BaseModel):
    number: int  # in the history
    action: LearningAction
    newest: Newest


_STORED = TypeAdapter(list[LearningEvent])


class LearningEvents:
    """Each acts on the rows and labels that are later than its `newest`. Times are nanoseconds."""

    def __init__(self, events: Sequence[LearningEvent] = ()) -> None:
        self.events = events
        # Data that was taken back must not put an event before an earlier one.
        rows = accumulate((_nanoseconds(event.newest.row) for event in events), max)
        self.labels = list(accumulate((_nanoseconds(event.newest.label) for event in events), max))
        self.reset_rows, self.reset_labels = list[int](), list[int]()
        self.pause_rows, self.pause_labels, self._resume_labels = list[int](), list[int](), list[int]()
        for event, row, label in zip(events, rows, self.labels, strict=True):
            if event.action == "learning_reset":
                self.reset_rows.append(row)
                self.reset_labels.append(label)
            elif event.action == "learning_paused":
                self.pause_rows.append(row)
                self.pause_labels.append(label)
                self._resume_labels.append(DOOM)
            elif self.paused:
                self._resume_labels[-1] = label

    @property
    def paused(self) -> bool:
        return self._resume_labels[-1:] == [DOOM]

    def in_a_pause(self, label_time: int) -> bool:
        begun = bisect_left(self.pause_labels, label_time)
        return begun > 0 and label_time <= self._resume_labels[begun - 1]

    def pause_since(self, label_time: int) -> int | None:
        """The number of the first pause that began once that label was stored, if there is one."""
        place = bisect_left(self.pause_labels, label_time)
        return place if place < len(self.pause_labels) else None

    @classmethod
    def read(cls, workspace: WorkspaceStorage, sensor: str) -> LearningEvents:
        try:
            return cls(_STORED.validate_json(events_file(workspace, sensor).read_bytes()))
        except FileNotFoundError:
            return cls()
        except ValidationError:
            remedy = f"`softgauge learning {sensor}` restores it from the history."
            raise Fault(f"{events_file(workspace, sensor)} is damaged.", remedy) from None

    def write(self, workspace: WorkspaceStorage, sensor: str) -> None:
        with written_whole(events_file(workspace, sensor)) as draft:
            draft.write_bytes(_STORED.dump_json([*self.events], indent=1))


def events_file(workspace: WorkspaceStorage, sensor: str) -> Path:
    return workspace.served(sensor) / "learning.json"


def _nanoseconds(time: AwareDatetime | None) -> int:
    return pd.Timestamp(time).value if time else DAWN
