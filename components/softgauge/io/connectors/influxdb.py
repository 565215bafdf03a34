"""Queries InfluxDB, through the InfluxQL endpoint that versions 1, 2 and 3 all have."""

import csv
import json
import os
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pandas as pd

from softgauge.core.settings import InfluxDb
from softgauge.errors import Fault, Refused
from softgauge.io.connectors.connector import Connector, Fetched

TIMEOUT_SECONDS = 120


class InfluxDbConnector(Connector[InfluxDb]):
    settings_type = InfluxDb

    @property
    def name(self) -> str:
        return f"InfluxDB {self.settings.database}"

    def fetch(self, since: pd.Timestamp | None, folder: Path) -> Fetched:
        server = self.settings
        export, answered = folder / "influxdb.csv", set()
        with export.open("w", encoding="utf-8", newline="") as text:
            rows = csv.writer(text)
            for series in _query(server, since.value if since else 0):
                tags = ",".join(f"{_escape(key)}={_escape(value)}" for key, value in series.get("tags", {}).items())
                rows.writerow(["name", "tags", *series["columns"]])
                rows.writerows([series["name"], tags, *values] for values in series["values"])
                answered.add(series["name"])
        empty = [measurement for measurement in server.measurements if measurement not in answered]
        return Fetched(export if answered else None, {"layout": "influx", "encoding": "utf-8", "decimal": "."}, empty)


def _query(server: InfluxDb, since: int) -> Iterator[dict[str, Any]]:
    try:
        from influxdb import InfluxDBClient
        from influxdb.exceptions import InfluxDBClientError, InfluxDBServerError
        from influxdb.line_protocol import quote_ident
    except ModuleNotFoundError:
        raise Refused(
            "Pulling from InfluxDB needs its client.", "Install softgauge with the extra [influxdb]."
        ) from None

    address, token = urlsplit(server.url), _login("TOKEN")
    client = InfluxDBClient(
        host=address.hostname,
        port=address.port or (443 if address.scheme == "https" else 80),
        path=address.path.strip("/"),
        ssl=address.scheme == "https",
        verify_ssl=True,  # the client's default is not to
        username=_login("USER"),
        password=_login("PASSWORD"),
        headers={"Accept": "application/json", **({"Authorization": f"Token {token}"} if token else {})},
        timeout=TIMEOUT_SECONDS,
    )
    query = f"SELECT * FROM {', '.join(map(quote_ident, server.measurements))} WHERE time >= {since} GROUP BY *"
    where = f"InfluxDB at {server.url}"
    try:
        # Not `client.query`, which drops an error that comes after the first chunk, and so hides a cut-short answer.
        params = {"db": server.database, "q": query, "epoch": "u", "chunked": "true"}
        with closing(client), client.request("query", params=params, stream=True) as response:
            for line in response.iter_lines(chunk_size=1 << 16):
                answer = json.loads(line)
                for result in answer.get("results", [answer]):
                    if "error" in result:
                        raise Refused(f"{where} says: {result['error']}.", "Check [influxdb] in the sensor file.")
                    yield from result.get("series", [])
    except InfluxDBClientError as error:
        remedy = "Set SOFTGAUGE_INFLUXDB_TOKEN, or SOFTGAUGE_INFLUXDB_USER and SOFTGAUGE_INFLUXDB_PASSWORD."
        raise Refused(
            f"{where} refused the query: {str(error).strip()[:300]}", remedy * (error.code in {401, 403})
        ) from None
    except (InfluxDBServerError, OSError, ValueError) as error:
        raise Fault(f"{where} gave no whole answer: {type(error).__name__}.", "Check that it runs.") from error


def _login(part: str) -> str | None:
    """An env file from Windows leaves a carriage return, and the client's error would quote the value."""
    variable = f"SOFTGAUGE_INFLUXDB_{part}"
    value = os.environ.get(variable, "").strip()
    if not value.isprintable():
        raise Refused(f"{variable} holds a line break or another control character.", "Set it again without.")
    return value or None


def _escape(text: str) -> str:
    return re.sub(r"([ ,=])", r"\\\1", text)
