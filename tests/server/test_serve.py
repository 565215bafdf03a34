import shutil
import subprocess
import sys
import threading

import mlflow
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import softgauge
from browser import needs_browser, open_page
from harness.commands import as_records, serving, wait_for
from softgauge.monitoring.health import check
from softgauge.server.endpoint import Endpoint
from softgauge.server.metrics import Metrics

STEP, PREDICT = "/sensors/loading/step", "/sensors/loading/predict"


@pytest.fixture
def wagons(contested):
    return contested.simulate("loading", rows=3000, seed=7, start="2026-03-01", drift=1).drop(columns="simulated")


def table_of(response):
    assert response.status_code == 200, response.text
    table = pd.DataFrame(response.json()["rows"])
    return table.assign(time=pd.to_datetime(table["time"]))


def version_served(client):
    return client.get("/sensors").json()["loading"]["champion"]


def test_all_four_interfaces_agree_and_the_answers_are_on_record(contested, wagons, monkeypatch):
    rows = wagons.head(250).copy()
    rows.loc[30, "flow_tps"], rows.loc[31, "truck"] = None, None
    expected = contested.table("predict", "loading", contested.save(rows))
    assert set(expected["status"]) == {"ok", "degraded"}
    assert_frame_equal(softgauge.load("loading", contested.root).predict(rows), expected)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", contested.workspace.mlflow_uri)
    typed = rows.drop(columns="mass_t").assign(time=rows["time"].astype(str), point=rows["point"].astype(float))
    assert_frame_equal(mlflow.pyfunc.load_model("models:/loading@champion").predict(typed), expected)

    with serving(contested.root, "--shadow") as client:
        whole = table_of(client.post(PREDICT, json={"rows": as_records(rows)}))
        steps = pd.concat([table_of(client.post(STEP, json={"rows": [row]})) for row in as_records(rows)])
        for found in (whole, steps.reset_index(drop=True)):
            assert_frame_equal(found, expected, check_dtype=False)
        wait_for(lambda: 'role="shadow",sensor="loading",status="ok"} 496' in client.get("/metrics").text, 10)

    last = contested.run("audit", "loading", "--at", "2100-01-01")["last_answer"]
    assert (last["model_version"], last["total_t"]) == (1, pytest.approx(expected["total_t"].iloc[-1]))
    contested.ingest("loading", rows.assign(simulated=1))
    served = check(contested.workspace, "loading").served
    assert [(each.role, each.version, each.request, each.rows) for each in served] == [
        ("champion", 1, "predict", 250),
        ("champion", 1, "step", 250),
        ("shadow", 2, "predict", 250),
        ("shadow", 2, "step", 250),
    ]
    for champion in served[:2]:
        assert champion.rmse == pytest.approx(((expected["prediction"] - rows["mass_t"]) ** 2).mean() ** 0.5)


def test_a_what_if_and_a_late_row_leave_the_streams_record_alone(contested, wagons):
    rows, endpoint = wagons.head(200), Endpoint(contested.workspace, "loading", Metrics())
    endpoint.load("champion", softgauge.load("loading", contested.root))
    live = pd.DataFrame(endpoint.step(as_records(rows)))
    endpoint.step(as_records(rows.head(1)))
    last = contested.run("audit", "loading", "--at", "2100-01-01")["last_answer"]
    assert (last["request"], last["prediction"]) == ("step", live["prediction"].iloc[-1])

    endpoint.predict(as_records(rows.assign(flow_tps=rows["flow_tps"] * 0.9)))
    contested.ingest("loading", rows.assign(simulated=1))
    rmse = {each.request: each.rmse for each in check(contested.workspace, "loading").served}
    assert rmse["step"] == pytest.approx(((live["prediction"] - rows["mass_t"]) ** 2).mean() ** 0.5)
    assert rmse["predict"] != pytest.approx(rmse["step"])


def test_no_request_fails_through_ten_changes_of_champion(contested, wagons):
    alone = {version: softgauge.load("loading", contested.root, version).predict(wagons) for version in (1, 2)}
    answers, sent = [], iter(as_records(wagons))
    with serving(contested.root) as client:
        stopped = threading.Event()

        def keep_asking(path, rows):
            while not stopped.wait(0.01):
                answers.append((path, client.post(path, json={"rows": rows()})))

        jobs = [(STEP, lambda: [next(sent)]), (PREDICT, lambda: as_records(wagons.head(20)))]
        for thread in (threads := [threading.Thread(target=keep_asking, args=job) for job in jobs]):
            thread.start()
        try:
            for _ in range(5):
                contested.run("approve", "loading", 2, "--force", "--reason", "again")
                wait_for(lambda: version_served(client) == 2)
                contested.run("rollback", "loading")
                wait_for(lambda: version_served(client) == 1)
        finally:
            stopped.set()
            for thread in threads:
                thread.join()
    assert {response.status_code for _, response in answers} == {200}
    steps = [response.json()["rows"][0] for path, response in answers if path == STEP]
    assert {row["model_version"] for row in steps} == {1, 2}
    for number, row in enumerate(steps):  # each version takes over the wagon where the last left off
        assert row["total_t"] == pytest.approx(alone[row["model_version"]]["total_t"][number])


def test_it_serves_and_restarts_without_the_registry(contested, wagons):
    body, database = {"rows": as_records(wagons.head(3))}, contested.root / "mlruns" / "mlflow.db"
    with serving(contested.root) as client:
        assert client.get("/health").json() == {"status": "ok", "registry": "up"}
        expected, sound = client.post(PREDICT, json=body).json(), database.read_bytes()
        database.write_bytes(b"broken" * 1000)
        wait_for(lambda: client.get("/health").json() == {"status": "degraded", "registry": "down"})
        assert client.post(PREDICT, json=body).json() == expected
        database.write_bytes(sound)
        wait_for(lambda: client.get("/health").json()["status"] == "ok")

        shutil.rmtree(next(contested.root.glob("mlruns/**/" + contested.registry("loading").version(2).run_id)))
        contested.registry("loading").point("champion", 2)
        wait_for(lambda: "missing" in client.get("/sensors").json()["loading"]["problem"])
        assert client.post(PREDICT, json=body).json() == expected
    database.write_bytes(b"broken" * 1000)
    with serving(contested.root) as client:
        assert client.post(PREDICT, json=body).json() == expected


def test_a_champion_that_needs_a_column_which_clients_lack_waits(plant):
    plant.add("lab", 'kind = "estimate"\nperiod = "1h"\ntarget = "y"\ninputs = ["a"]')
    rows = plant.simulate("lab", rows=3000).assign(b=lambda table: table["y"] + np.sin(table.index) / 100)
    plant.ingest("lab", rows.head(1500))
    plant.run("approve", "lab", plant.retrain("lab").version)
    file = plant.workspace.sensor_file("lab")
    file.write_text(file.read_text().replace('["a"]', '["a", "b"]'))
    plant.ingest("lab", rows)
    version, endpoint = plant.retrain("lab").version, Endpoint(plant.workspace, "lab", Metrics())
    old, new = (softgauge.load("lab", plant.root, number) for number in (1, version))
    endpoint.load("champion", old)
    endpoint.step(as_records(rows[["time", "a"]].head(50)))
    with pytest.raises(softgauge.Refused, match="lacks the column b"):
        endpoint.load("champion", new)
    endpoint.step(as_records(rows[50:100]))
    endpoint.step(as_records(rows[98:99].assign(a=0.123)))  # late, so it must not reach the next version either
    endpoint.load("champion", new)
    assert [(row["model_version"], row["status"]) for row in endpoint.step(as_records(rows[100:101]))] == [(2, "ok")]


def test_bad_requests_are_refused_with_their_cause(contested, wagons):
    row = as_records(wagons.head(1))[0]
    without_flow = {name: value for name, value in row.items() if name != "flow_tps"}
    with serving(contested.root) as client:
        for path, request, code, cause in [
            (PREDICT, {"json": {"rows": [without_flow]}}, 422, "flow_tps"),
            (STEP, {"json": {"rows": [row | {"time": "soon"}]}}, 422, "soon"),
            (STEP, {"json": {"rows": [row | {"point": [1]}]}}, 422, "number, text or null"),
            (PREDICT, {"json": [row]}, 422, '"rows"'),
            (PREDICT, {"json": {"rows": [{"x": 1}] * 10_001}}, 413, "10,000 rows"),
            (PREDICT, {"content": b" " * (17 << 20)}, 413, "16 MB"),
            (PREDICT, {"content": iter([b"{}"])}, 411, "Content-Length"),
            ("/sensors/loadng/step", {"json": {"rows": [row]}}, 404, "Did you mean 'loading'"),
            ("/sensors/btp/step", {"json": {"rows": [row]}}, 503, "no champion"),
            (STEP, {"json": {"rows": [row]}, "headers": {"host": "plant.example"}}, 403, "localhost"),
            (STEP, {"json": {"rows": [row]}, "headers": {"origin": "https://plant.example"}}, 403, "localhost"),
        ]:
            response = client.post(path, **request)
            assert (response.status_code, cause in response.json()["error"]) == (code, True), response.text
        impossible = client.post(STEP, json={"rows": [row | {"flow_tps": 99, "flow_adj": "Bad"}]}).json()["rows"][0]
        assert (impossible["status"], impossible["prediction"]) == ("no_estimate", None)
        assert "flow_tps is outside" in impossible["reason"]


def test_a_token_is_needed_beyond_loopback_and_then_checked(contested):
    assert "SOFTGAUGE_TOKEN" in contested.refusal("serve", "--host", "0.0.0.0")
    with serving(contested.root, SOFTGAUGE_TOKEN="a token of some length") as client:
        for header, code in (("", 401), ("Bearer wrong", 401), ("Bearer a token of some length", 200)):
            assert {
                client.get(path, headers={"authorization": header}).status_code for path in ("/sensors", "/metrics")
            } == {code}
        assert client.post(STEP, json={}).status_code == 401
        assert client.get("/health").status_code == 200


@needs_browser
def test_the_openapi_page_works_offline(plant):
    with serving(plant.root) as client, open_page() as (page, outside):
        page.goto(f"{client.base_url}/docs")
        page.get_by_text("/sensors/{sensor}/step").first.click()
        page.get_by_text("one live stream").wait_for()
    assert not outside


def test_scoring_imports_no_training_tool_and_contacts_no_one(contested, wagons, outside_contacts):
    environment, outside = outside_contacts
    for tool in ("torch", "prefect", "great_expectations", "dvc", "optuna"):
        (contested.root.parent / "listening" / f"{tool}.py").write_text("import os; os._exit(9)")
    contested.spawn("predict", "loading", contested.save(wagons), "-o", contested.root / "out.csv", **environment)
    with serving(contested.root, **environment) as client:
        assert client.post(STEP, json={"rows": as_records(wagons.head(2))}).status_code == 200
    proof = "import socket; socket.getaddrinfo('127.0.0.1', 0); import torch"  # both traps are set
    assert subprocess.run([sys.executable, "-c", proof], env=environment, check=False).returncode == 9
    assert not outside()
