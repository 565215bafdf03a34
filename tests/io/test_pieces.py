"""What is read from a file does not depend on where its pieces fall."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from softgauge.core.sensor import Schema
from softgauge.core.settings import Source
from softgauge.io.readers.reading import Reader
from softgauge.io.readers.time_order import by_time

OPEN = Schema(inputs=(), open_ended=True)
ORDERS = {
    "wide": lambda rows: rows,
    "newest first": lambda rows: rows[::-1],
    "tag by tag": lambda rows: rows.melt("time", var_name="tag"),
    "tags in turn": lambda rows: rows.melt("time", var_name="tag", ignore_index=False).sort_index(kind="stable"),
}


def readings(step, start="2026-03-01", count=24):
    return pd.DataFrame({"time": pd.date_range(start, periods=count, freq=step), "u": 0.5, "y": np.arange(count) + 0.5})


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Returns the table and the lines set aside, having checked that small pieces give the same as one."""

    def in_pieces(size, source):
        monkeypatch.setattr("softgauge.io.readers.files.PIECE_BYTES", size)
        reader = Reader(OPEN, Source(**source))
        pieces = list(reader.file(tmp_path / "export.csv"))
        assert (len(pieces) > 1) == (size < 1000)
        return pd.concat(pieces, ignore_index=True), reader.account

    def both_ways(rows, **source):
        rows.to_csv(tmp_path / "export.csv", index=False)
        whole, account = in_pieces(1 << 20, source)
        for size in (130, 200):
            table, other = in_pieces(size, source)
            assert_frame_equal(table, whole)
            assert_frame_equal(other.lines_set_aside(), account.lines_set_aside())
            assert other.rows_kept + len(other.lines_set_aside()) == len(rows)
        return whole, account.lines_set_aside()

    return both_ways


@pytest.mark.parametrize("order", ORDERS)
def test_rows_with_one_stamp_and_other_values_are_both_set_aside(read, order):
    rows = readings("s")
    table, set_aside = read(ORDERS[order](pd.concat([rows, rows[2:3].assign(y=99), rows[5:6]], ignore_index=True)))
    assert table["y"].dropna().tolist() == rows["y"].drop(2).tolist()
    assert set_aside["reason"].str.contains("other values").sum() == 2


@pytest.mark.parametrize(("step", "kept"), [("s", np.arange(2.5, 24, 3)), ("h", [])])
@pytest.mark.parametrize("order", ["wide", "tags in turn"])
def test_neighbours_share_a_stamp_only_in_a_fast_log(read, order, step, kept):
    rows = readings(step).assign(time=lambda rows: rows["time"][:8].repeat(3).to_numpy())
    table, _ = read(ORDERS[order](pd.concat([readings(step, "2026-02-01", 9), rows], ignore_index=True)))
    assert table["y"].dropna()[9:].tolist() == list(kept)


@pytest.mark.parametrize("order", ORDERS)
def test_both_passes_of_the_autumn_hour_are_kept(read, order):
    rows = readings("10min", "2025-10-25 23:00Z")
    local = rows.assign(time=rows["time"].dt.tz_convert("Europe/Berlin").dt.tz_localize(None))
    table, _ = read(ORDERS[order](local), timezone="Europe/Berlin")
    assert_frame_equal(table, rows)


def test_sorting_holds_a_few_pieces_in_memory(monkeypatch):
    monkeypatch.setattr("softgauge.io.readers.time_order.BLOCKS", 16)
    piece = pd.DataFrame(np.ones((10_000, 10))).assign(time=pd.date_range("2026", periods=10_000, freq="s"))
    tracemalloc.start()
    count = sum(map(len, by_time(piece.copy() for _ in range(30))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 30 * len(piece)
    assert peak < 12 * piece.memory_usage().sum()


def test_a_frames_rows_are_kept_however_many_others_have_no_time():
    rows, reader = readings("h").astype({"time": "str"}), Reader(OPEN, Source())
    rows.loc[::2, "time"] = "n/a"
    assert sum(map(len, reader.frame(rows))) == len(reader.account.lines_set_aside()) == 12


def test_a_frame_may_have_its_times_in_an_index_without_a_name():
    rows = readings("h", "2026-03-01 00:00Z")
    (table,) = Reader(OPEN, Source()).frame(rows.set_index("time").rename_axis(None))
    assert_frame_equal(table, rows)
