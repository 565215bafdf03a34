"""Web pages must not reach our servers. test_up.py and test_flow.py ask the same of Prefect's and MLflow's."""

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from softgauge.server.guard import Guard
from softgauge.server.metrics import Metrics
from softgauge.server.origins import SameOrigin

OWN = "http://127.0.0.1:8000"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": OWN}, 200),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),  # through an SSH tunnel
        ({"host": "[::1]:8000"}, 200),
        ({"host": "Sensors.Plant.example:8000", "origin": "http://sensors.plant.example:8000"}, 200),
        ({"origin": "https://proxy.example", "sec-fetch-site": "same-origin"}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),  # a link
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document", "origin": "null"}, 403),  # a form
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, 403),
        ({"origin": "http://127.0.0.1:8001"}, 403),
        ({"origin": "http://127.0.0.1"}, 403),
        ({"origin": "http://elsewhere.example"}, 403),
        ({"host": "elsewhere.example", "origin": "http://elsewhere.example", "sec-fetch-site": "same-origin"}, 403),
        ({"host": "localhost.elsewhere.example:8000"}, 403),
        ({"host": "["}, 403),
    ],
)
def test_only_its_own_pages_and_names_are_answered(headers, status):
    client = TestClient(SameOrigin(PlainTextResponse("in"), ["sensors.plant.example"]), OWN)
    assert client.post("/", headers=headers).status_code == status


@pytest.mark.parametrize("token", [None, "a token of some length"])
def test_serve_refuses_another_local_port_and_takes_any_name_only_with_its_token(token):
    client = TestClient(Guard(PlainTextResponse("in"), token, Metrics()), OWN)
    assert client.post("/", headers={"host": "plant.example"}).status_code == (401 if token else 403)
    client.headers["authorization"] = f"Bearer {token}"
    assert client.post("/", headers={"origin": OWN}).status_code == 200
    assert client.post("/", headers={"origin": "http://127.0.0.1:8001"}).status_code == 403
    assert client.post("/", headers={"host": "plant.example"}).status_code == (200 if token else 403)
