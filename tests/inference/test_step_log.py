"""A step is read once, and the log keeps the columns that the model does not read."""

from dataclasses import replace

import pytest

from fitted import CASES, trained
from softgauge.core.sensor import Simulation
from softgauge.inference.predictor import Predictor
from softgauge.inference.step_log import StepLog
from softgauge.io.readers.reading import Reader
from softgauge.storage.workspace import WorkspaceStorage


@pytest.fixture
def predictor():
    return Predictor(trained("estimate", "ridge")[0], 1)


@pytest.fixture
def rows():
    frame = CASES["estimate"].kind.simulate(Simulation(3, 1))
    return frame.assign(time=frame["time"].dt.strftime("%d %b %Y %H:%M")).to_dict("records")


def test_rows_that_need_the_reader_are_read_once_and_logged_whole(predictor, rows, tmp_path, monkeypatch):
    readings, read = [], Reader.frame
    monkeypatch.setattr(Reader, "frame", lambda *given: readings.append(1) or read(*given))
    log, stream = StepLog(WorkspaceStorage(tmp_path), "y"), predictor.stream()
    for sent in (rows[1:], rows[:1]):  # the second is late
        step = predictor.reader.read([row | {"spare": "1.5"} for row in sent], partial=True, others=True)
        log.append(predictor, step, predictor.answer(step, stream))
    assert len(readings) == 2
    logged = log.rows(replace(predictor.schema, optional=(*predictor.schema.optional, "spare")), 10)
    assert logged["spare"].tolist() == [1.5, 1.5]
    assert len(log.labels_file.read_bytes().split()) == 3


@pytest.mark.parametrize("spare", [(1, 2), ("1,234", "1,234")])
def test_other_columns_do_not_decide_what_is_scored(predictor, rows, spare):
    """Rows that differ only there would contradict each other, and such a comma would be refused."""
    sent = [rows[0] | {"spare": spare[0]}, rows[1] | {"spare": spare[0]}, rows[0] | {"spare": spare[1]}]
    step = predictor.reader.read(sent, partial=True, others=True)
    (answers,) = predictor.answer(step, predictor.stream())
    assert answers.records() == predictor.answers(rows[:2])[0].records()
