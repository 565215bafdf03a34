"""In a replay the past never changes, so a model that meets one contest after another answers each row once."""

from weakref import WeakKeyDictionary

import pandas as pd

from softgauge.core.sensor import Kind
from softgauge.core.settings import Settings
from softgauge.data import partitions
from softgauge.evaluation.contest import as_it_serves
from softgauge.inference.predictor import Predictor
from softgauge.inference.stream import Stream

TICK = pd.Timedelta(microseconds=1)


class RememberedAnswers:
    def __init__(self, kind: Kind[Settings], files: list[partitions.Partition]) -> None:
        self._kind, self._files = kind, files
        self._known = WeakKeyDictionary[Predictor, tuple[Stream, pd.Timestamp, pd.DataFrame]]()

    def __call__(self, predictor: Predictor, table: pd.DataFrame, since: pd.Timestamp) -> pd.DataFrame:
        """For one predictor, `since` must never go back. Labels are read whole: a stream waits out their delay."""
        first, last = table["time"].iloc[[0, -1]]
        new_stream = as_it_serves(predictor, self._kind.settings).stream
        stream, until, answers = self._known.get(predictor) or (new_stream(), first - TICK, pd.DataFrame())
        if len(rows := partitions.load(self._files, self._kind.schema, until + TICK, last)):
            new = stream.step(predictor.inputs(rows), None if stream.learns else since)[-1].frame()
            answers = pd.concat([answers, new]) if len(answers) else new
            answers = answers.drop_duplicates(self._kind.schema.row_name, keep="last")
            self._known[predictor] = stream, last, answers
        return answers
