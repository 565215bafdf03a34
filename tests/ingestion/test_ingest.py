import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from softgauge.data import partitions, snapshots
from softgauge.kinds.sensor_files import read_sensor

SENSOR = 'kind = "forecast"\nperiod = "1h"\ntarget = "y"\n'


@pytest.fixture
def export(plant):
    plant.add("tank", SENSOR)

    def write(text, name="in.csv"):
        (file := plant.root.parent / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    return write


def test_csv_and_parquet_give_the_same_table_and_keep_leading_zeros(plant, tmp_path):
    wagons = plant.simulate("loading", rows=2000, faults=0.02)
    plant.ingest("loading", wagons)
    assert plant.run("ingest", "loading", tmp_path / "simulated.parquet")["rows_changed"] == 0
    stored = plant.table("export", "loading")
    assert "0622220" in set(stored["truck"])
    assert_frame_equal(stored[wagons.columns], wagons, check_dtype=False)


def test_overlaps_are_stored_once_and_corrections_win(plant, export):
    first = plant.run("ingest", "tank", export("time,y,u\n2026-01-01 01:00,1,5\n2026-01-01 02:00,2,6\n"))
    assert plant.run("ingest", "tank", plant.root.parent / "in.csv")["data_version"] == first["data_version"]
    second = plant.run("ingest", "tank", export("time,y,u\n2026-01-01 02:00,9,\n2026-01-01 03:00,3,7\n"))
    assert (second["rows_new"], second["rows_changed"]) == (1, 1)
    assert second["data_version"] in (plant.root / "data.dvc").read_text()
    assert plant.table("export", "tank")[["y", "u"]].to_numpy().tolist() == [[1, 5], [9, 6], [3, 7]]


def test_late_labels_update_their_rows_and_leave_older_versions_alone(plant):
    wagons = plant.simulate("loading", rows=300)
    first = plant.ingest("loading", wagons.drop(columns="mass_t"))
    snapshots.take(plant.workspace, "loading")
    late = plant.ingest("loading", wagons[["time", "loading", "point", "mass_t", "simulated"]])
    assert (late["rows_new"], late["rows_changed"]) == (0, 300)
    assert_frame_equal(plant.table("export", "loading")[wagons.columns], wagons, check_dtype=False)
    (old,) = snapshots.recall(plant.workspace, "loading", first["data_version"]).partitions
    assert "mass_t" not in pd.read_parquet(old.file)


def test_a_large_file_is_read_in_pieces_and_lands_whole_or_not_at_all(plant, export, monkeypatch):
    monkeypatch.setattr("softgauge.io.readers.files.PIECE_BYTES", 1000)
    rows = pd.DataFrame({"time": pd.date_range("2026", periods=500, freq="h", tz="UTC"), "y": np.arange(500.0)})
    lines = rows.to_csv(index=False).splitlines(keepends=True)
    assert "cut short" in plant.refusal("ingest", "tank", export("".join(lines) + "2026-02-01 0"))
    assert not list(plant.workspace.data.iterdir())
    lines[100:100], lines[400:400] = ["  \n", "2026-01-01,1,1\n"], ["\n", "total,5\n"]
    done = plant.run("ingest", "tank", export("".join(lines)))
    assert [row["line"] for row in done["set_aside"]] == [102, 402]
    assert_frame_equal(plant.table("export", "tank"), rows)
    stored, schema = partitions.partitions(plant.workspace, "tank"), read_sensor(plant.workspace, "tank").kind.schema
    assert len(stored) > 10
    for old in stored[:5]:  # the newest rows must be found without opening the oldest
        old.file.unlink()
    assert partitions.load_latest(stored, schema, 120)["y"].tolist() == list(range(380, 500))


def test_rows_with_one_stamp_in_different_pieces_are_both_set_aside(plant, export, monkeypatch):
    monkeypatch.setattr("softgauge.io.readers.files.PIECE_BYTES", 1000)
    rows = pd.DataFrame({"time": pd.date_range("2026", periods=100, freq="h", tz="UTC"), "y": np.arange(100.0)})
    done = plant.run("ingest", "tank", export(pd.concat([rows, rows[:1].assign(y=7)]).to_csv(index=False)))
    assert ([row["line"] for row in done["set_aside"]], done["rows_new"], done["values_changed"]) == ([2, 102], 99, 0)
    assert_frame_equal(plant.table("export", "tank"), rows[1:].reset_index(drop=True))


def test_every_row_is_kept_or_set_aside_with_its_reason(plant, export):
    lines = ["2026-01-01 01:00,1", "2026-01-01 01:00,1", ",2", "2026-01-01 02:00,3", "2026-01-01 02:00,4"]
    lines += ["0001-01-01 00:00,5", "2026-01-01 03:00,Bad Input", "2026-01-01 04:00,inf"]
    file = export("\n".join(["time,y", *lines]))
    assert plant.run("ingest", "tank", file, "--dry-run")["rows_kept"] == 3
    assert not list(plant.workspace.data.iterdir())
    done = plant.run("ingest", "tank", file)
    assert (done["rows_read"], done["rows_set_aside"], done["gaps"]) == (8, 5, {"y": 2})
    assert pd.read_csv(done["set_aside_file"])["line"].tolist() == [3, 4, 5, 6, 7]
    np.testing.assert_array_equal(plant.table("export", "tank")["y"], [1, np.nan, np.nan])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("time,y\n", "no usable rows"),
        ("time,x\n2026-01-01,1\n", "lacks the column y"),
        ("time,y,Y\n2026-01-01,1,2\n", "more than one column"),
        ("time,y\n06/11/2026 01:00,1\n", "06/11/2026"),
        ("time,y\n2026-01-01 01:00,1\n2026-01-01 02", "cut short"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause_and_nothing_lands(plant, export, content, cause):
    good = export("time,y\n2026-01-01,1\n", "good.csv")
    assert cause in plant.refusal("ingest", "tank", good, export(content))
    assert not list(plant.workspace.data.iterdir())


def test_the_plants_names_zone_and_encoding(plant, export):
    source = '[source]\ntimezone = "Europe/Berlin"\nencoding = "cp1252"\n[source.columns]\ntime = "Zeit"\ny = "T °C"\n'
    plant.edit("tank", suffix=source)
    hours = "".join(f"2026-10-25 0{hour}:00,{value}\r\n" for value, hour in enumerate([1, 2, 2, 3]))
    plant.run("ingest", "tank", export(f"Zeit,T °C\r\n{hours}".encode("cp1252")))
    assert plant.table("export", "tank")["time"].dt.hour.tolist() == [23, 0, 1, 2]


def test_simulated_and_real_rows_never_mix(plant):
    strand = plant.simulate("btp", rows=50)
    plant.ingest("btp", strand.drop(columns="simulated"))
    assert "mix simulated and real" in plant.refusal("ingest", "btp", plant.save(strand))
    assert "softgauge init" in plant.refusal("demo")


def test_data_that_was_never_pulled_is_not_overwritten(plant):
    plant.feed("btp", rows=50)
    pointer = (plant.root / "data.dvc").read_text()
    shutil.rmtree(plant.workspace.data)
    assert "dvc checkout" in plant.refusal("ingest", "btp", plant.root.parent / "export.csv")
    assert (plant.root / "data.dvc").read_text() == pointer


def test_users_text_stays_text_in_a_spreadsheet(plant, tmp_path):
    plant.ingest("loading", plant.simulate("loading", rows=3).assign(loading='=HYPERLINK("x")'))
    plant.run("export", "loading", "-o", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["loading"][0] == '\'=HYPERLINK("x")'


def test_a_missing_file_and_an_output_inside_data(plant):
    assert "No such file" in plant.refusal("ingest", "btp", "nowhere.csv")
    assert "inside data/" in plant.refusal("simulate", "btp", "-o", plant.workspace.data / "x.csv")
