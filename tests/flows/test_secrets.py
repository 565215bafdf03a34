import logging
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from softgauge.core.failures import redacting_errors
from softgauge.core.redaction import redacted, trimmed_secrets
from softgauge.errors import Fault

TOKEN = "Zq8/kept+secret=="


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"Token {TOKEN}\r", "Token ***\r"),
        (repr(f"Token {TOKEN}\r".encode()), "b'Token ***\\r'"),
        ("/query?p=Zq8%2Fkept%2Bsecret%3D%3D", "/query?p=***"),
        ("401 for url 'http://admin:p@ss@prefect:4200/api'", "401 for url 'http://prefect:4200/api'"),
        ("postgresql://plant:unheard-of@db/mlflow?password=other", "postgresql://plant:***@db/mlflow?password=***"),
        ("no login for with/slash", "no login for ***"),
        ("`softgauge doctor` at postgresql://plant@db:5432/d", "`softgauge doctor` at postgresql://plant@db:5432/d"),
    ],
)
def test_each_form_of_a_secret_goes_and_the_rest_stays(monkeypatch, text, shown):
    monkeypatch.setenv("SOFTGAUGE_INFLUXDB_TOKEN", f"{TOKEN}\r")
    monkeypatch.setenv("PGPASSWORD", "softgauge")
    monkeypatch.setenv("PREFECT_API_URL", "http://admin:with/slash@prefect/api")
    assert redacted(text) == Fault(text).headline == shown


def test_logs_and_errors_hold_no_secret_and_a_windows_line_end_is_dropped(monkeypatch, caplog):
    monkeypatch.setenv("SOFTGAUGE_INFLUXDB_TOKEN", f"{TOKEN}\r")
    logging.getLogger("any.library").error("sent %r", TOKEN, exc_info=ValueError(TOKEN))
    assert "sent '***'\nValueError: ***" in caplog.text
    with pytest.raises(KeyError, match=r"^'\*\*\*'$"), redacting_errors():
        raise KeyError(TOKEN)
    with pytest.raises(Fault, match=r"gone: '\*\*\*'$"), redacting_errors():
        raise OSError(2, "gone", TOKEN)
    assert trimmed_secrets()["SOFTGAUGE_INFLUXDB_TOKEN"] == TOKEN


@contextmanager
def answering(answer):
    class Handler(BaseHTTPRequestHandler):
        do_GET = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_token_that_a_librarys_error_quotes_is_in_none_of_prefects_records(plant, webhook):
    with answering(lambda request: request.wfile.write(f"{request.headers['Authorization']}\r\n".encode())) as echo:
        plant.edit("btp", suffix=f'[influxdb]\nurl = "http://{echo}"\ndatabase = "plant"\nmeasurements = ["sinter"]')
        said = plant.spawn("monitor", "btp", status=1, SOFTGAUGE_INFLUXDB_TOKEN=f"{TOKEN}\r", **webhook[0])
    assert "InfluxDB" in webhook[1][0]["message"]
    stored = b"".join(file.read_bytes() for file in plant.workspace.state().rglob("*") if file.is_file())
    assert b"BadStatusLine: Token ***" in stored
    assert TOKEN not in f"{said} {webhook[1]} {stored}"


def test_a_password_in_prefects_address_is_not_printed_with_a_401(plant):
    with answering(lambda request: request.send_error(401)) as locked:
        environment = {"PREFECT_API_URL": f"http://admin:hunter22@{locked}/api", "PREFECT_HOME": str(plant.root)}
        said = plant.spawn("promote", status=1, **environment)["error"]
    assert ("401" in said, locked in said, "hunter22" in said) == (True, True, False)
