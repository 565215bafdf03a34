"""Pulls from a real InfluxDB server."""

import shutil
import subprocess

import httpx
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from harness.commands import free_port, wait_for
from softgauge.errors import Refused
from softgauge.ingestion.ingest import Arrival
from softgauge.ingestion.pulling import pull
from softgauge.kinds.sensor_files import read_sensor

pytestmark = pytest.mark.skipif(not shutil.which("influxd"), reason="InfluxDB is not installed")
LOGIN = ("reader", "a test password")


@pytest.fixture
def server(tmp_path, monkeypatch):
    port = free_port()
    (tmp_path / "influxdb.conf").write_text(
        f'reporting-disabled = true\nreporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
        f'[meta]\ndir = "{tmp_path}/meta"\n[data]\ndir = "{tmp_path}/data"\nwal-dir = "{tmp_path}/wal"\n'
        f'[monitor]\nstore-enabled = false\n[http]\nbind-address = "127.0.0.1:{port}"\n'
        "auth-enabled = true\nmax-row-limit = 50\n"
    )
    command = ["influxd", "-config", tmp_path / "influxdb.conf"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=httpx.HTTPTransport(retries=8), timeout=30)
        try:
            wait_for(lambda: client.get("/ping").is_success)
            client.post("/query", data={"q": "CREATE USER {} WITH PASSWORD '{}' WITH ALL PRIVILEGES".format(*LOGIN)})
            client.auth = LOGIN
            client.post("/query", data={"q": "CREATE DATABASE plant"}).raise_for_status()
            monkeypatch.setenv("SOFTGAUGE_INFLUXDB_USER", LOGIN[0])
            monkeypatch.setenv("SOFTGAUGE_INFLUXDB_PASSWORD", LOGIN[1])
            yield client
        finally:
            process.kill()


def write(server, rows, tags=("site",)):
    from influxdb.line_protocol import make_line

    lines = [
        make_line(
            'strand "A"', {tag: row.pop(tag, "north side") for tag in tags}, time=row.pop("time").value, fields=row
        )
        for row in rows.to_dict("records")
    ]
    server.post("/write", params={"db": "plant"}, content="\n".join(lines)).raise_for_status()


def connect(plant, sensor, server, database="plant"):
    table = f"[influxdb]\nurl = '{server.base_url}'\ndatabase = '{database}'\n"
    table += "measurements = ['strand \"A\"']\noverlap = '1h'"
    plant.edit(sensor, suffix=table)


def test_a_run_pulls_new_and_late_rows_and_no_others(plant, server):
    rows = plant.simulate("btp", rows=1500).filter(regex="time|box")
    connect(plant, "btp", server)
    assert plant.run("ingest", "btp")["rows_read"] == 0
    write(server, rows.head(1000).drop(index=990))
    assert plant.run("ingest", "btp")["rows_new"] == 999
    write(server, rows.iloc[[990, *range(1000, 1500)]])
    assert plant.run("ingest", "btp", "--dry-run")["rows_read"] == (500 + 61) * 24
    assert plant.spawn("retrain", "--candidate", "ridge", "--trials", 1)[0]["outcome"] == "challenger"
    assert_frame_equal(plant.table("export", "btp")[rows.columns], rows)


def test_late_labels_fields_of_any_name_and_a_silent_measurement(plant, server, monkeypatch):
    monkeypatch.setenv("SOFTGAUGE_INFLUXDB_PASSWORD", f"{LOGIN[1]}\r")
    table = f"[influxdb]\nurl = '{server.base_url}'\ndatabase = 'plant'\nmeasurements = ['kiln', 'lab', 'klin']"
    plant.add("lab", f'kind = "estimate"\nperiod = "1h"\ntarget = "result"\nlabel_delay = "48h"\n{table}')

    def send(line, hours):
        lines = "\n".join(f"{line} {1_772_323_200 + 3600 * hour}" for hour in hours)
        server.post("/write", params={"db": "plant", "precision": "s"}, content=lines).raise_for_status()

    send("kiln table=1,tags=2", range(120))
    send("lab result=5", range(8, 72, 8))
    done = plant.run("ingest", "lab")
    assert (done["rows_read"], done["rows_set_aside"], done["empty_measurements"]) == (248, 0, ["klin"])
    plant.ingest("lab", pd.DataFrame({"time": ["2026-03-03 16:00"], "result": [6]}))  # which no pull may put back
    send("kiln table=1,tags=2", range(120, 144))
    send("lab result=5", [0, 72, 80, 88])
    plant.run("ingest", "lab")
    assert plant.table("export", "lab")["result"].dropna().tolist() == [5] * 7 + [6] + [5] * 3
    assert plant.run("ingest", "lab", "--since", "2026-03-01")["rows_changed"] == 1
    assert plant.table("export", "lab").iloc[0, 1:].to_dict() == {"result": 5, "kiln.table": 1, "kiln.tags": 2}

    send("kiln table=3", range(100, 144))
    with pytest.raises(Refused, match=r"44 stored values.*`softgauge ingest lab`"):
        pull(plant.workspace, read_sensor(plant.workspace, "lab"), arrival=Arrival(unattended=True))


def test_tags_become_a_kinds_keys(plant, server):
    wagons = plant.simulate("loading", rows=200).drop(columns="simulated").assign(truck="0622220")
    connect(plant, "loading", server)
    write(server, wagons, tags=("loading", "truck"))
    plant.run("ingest", "loading")
    assert_frame_equal(plant.table("export", "loading")[wagons.columns], wagons, check_dtype=False)


def test_a_wrong_database_or_login_and_a_dead_server_are_named(plant, server, monkeypatch):
    connect(plant, "btp", server, "plnat")
    assert "database not found" in plant.refusal("ingest", "btp")
    monkeypatch.setenv("SOFTGAUGE_INFLUXDB_PASSWORD", "wrong")
    assert "SOFTGAUGE_INFLUXDB_PASSWORD" in plant.refusal("ingest", "btp")
    file = plant.workspace.sensor_file("btp")
    file.write_text(file.read_text().replace(str(server.base_url.port), str(free_port())))
    assert "no whole answer" in plant.run("ingest", "btp", status=1)["error"]
