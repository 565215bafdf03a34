"""The reference pages that are written by hand, against the code."""

import re
import tomllib
from typing import get_args

import pytest
from pydantic_core import to_jsonable_python

from manual import ROOT, code_spans, tables
from softgauge.core.settings import Section
from softgauge.kinds import KINDS
from softgauge.server.app import MOST_ROWS, build_app
from softgauge.server.following import Follower
from softgauge.server.guard import MOST_BYTES

REFERENCE = ROOT / "docs/reference"


def defaults(section, prefix=""):
    """Each key with its default. A key within a table has a dotted name."""
    found = {}
    for key, field in section.model_fields.items():
        types = (field.annotation, *get_args(field.annotation))
        if inner := next((each for each in types if isinstance(each, type) and issubclass(each, Section)), None):
            found |= defaults(inner, f"{prefix}{key}.")
        elif field.is_required():
            found[prefix + key] = "required"
        else:
            found[prefix + key] = to_jsonable_python(field.get_default(call_default_factory=True))
    return found


def documented_default(cell):
    if not (written := code_spans(cell)):
        return {"required": "required", "unset": None}[cell]
    if series := re.fullmatch(r'\["(\D+)(\d+)", …, "\1(\d+)"\]', written[0]):
        stem, first, last = series.groups()
        return [f"{stem}{number:0{len(first)}}" for number in range(int(first), int(last) + 1)]
    return tomllib.loads(f"value = {written[0]}")["value"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_sensor_file_page_gives_every_key_with_its_default(kind):
    rows = [row for table in tables(REFERENCE / "sensor-file.md") for row in table if "key" in row]
    documented = [
        (key, documented_default(row["default"]))
        for row in rows
        if {"all", kind} & set(row.get("kinds", "all").split(", "))
        for key in code_spans(row["key"])
    ]
    assert dict(documented) == defaults(KINDS[kind].settings_type)
    assert len(documented) == len(dict(documented))


def test_the_http_page_gives_every_route_and_the_limits(plant):
    app = build_app(Follower(plant.workspace, [], False), None)
    routes = {f"{method.upper()} {path}" for path, methods in app.openapi()["paths"].items() for method in methods}
    (documented,) = tables(REFERENCE / "http.md")
    assert {row["request"].strip("`") for row in documented} == routes | {"GET /docs"}
    assert "/docs" in {route.path for route in app.routes}
    assert f"{MOST_ROWS:,} rows and {MOST_BYTES >> 20} MB" in (REFERENCE / "http.md").read_text()
