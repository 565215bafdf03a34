"""The manual's examples, other than those that the tutorial's test runs."""

import tomllib

import pytest

from manual import PAGES, ROOT, blocks, name_of
from softgauge.kinds import build_kind
from softgauge.storage.cluster import Cluster

SMALLEST = {"kind": "estimate", "period": "1h", "target": "y"}  # completes a part of a sensor file


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")], ids=name_of)
def test_toml_examples_are_valid_settings(page):
    for values in map(tomllib.loads, blocks(page, "toml")):
        if "storage" in values:
            Cluster.checked(values)
        else:
            build_kind(values if "kind" in values else SMALLEST | values)


def test_every_python_example_is_one_that_a_test_runs():
    written_by_hand = [page for page in PAGES if page != ROOT / "docs/reference/python.md"]
    examples = {name_of(page): found for page in written_by_hand if (found := blocks(page, "python"))}
    assert {name: len(found) for name, found in examples.items()} == {
        "docs/tutorial.md": 1,  # by test_tutorial.py
        "docs/how-to/python.md": 1,  # by tests/api/test_api.py
        "docs/how-to/plugins.md": 1,
    }
    assert examples["docs/how-to/plugins.md"][0] in (ROOT / "examples/softgauge-ladle/test_ladle.py").read_text()
