"""The manual's examples, other than those that the tutorial's test runs."""

import re
import shlex
import tomllib

import pytest

from manual import PAGES, ROOT, blocks, code_spans, name_of, prose
from softgauge.kinds import build_kind
from softgauge.storage.cluster import Cluster
from softgauge_flows.cli.app import build_app, parse
from softgauge_flows.cli.context import Invocation

GENERATED = [ROOT / "docs/reference/command-line.md", ROOT / "docs/reference/python.md"]
WRITTEN = [page for page in PAGES if page not in GENERATED]
SMALLEST = {"kind": "estimate", "period": "1h", "target": "y"}  # completes a part of a sensor file


def command_lines(page):
    """The words after `softgauge`, in shell examples and in running text."""
    for line in [*"".join(blocks(page, "sh")).splitlines(), *code_spans(prose(page))]:
        for arguments in re.findall(r"(?:^|&& )softgauge ([^&>]+)", line):
            yield shlex.split(arguments, comments=True)


@pytest.mark.parametrize("page", [page for page in WRITTEN if any(command_lines(page))], ids=name_of)
def test_command_lines_parse(page):
    commands = {name for name in build_app() if not name.startswith("-")}
    for words in command_lines(page):
        assert words[0] in commands
        if len(words) > 1:  # a name alone only mentions the command
            assert callable(parse(words, Invocation(as_json=False))), words


@pytest.mark.parametrize("page", [page for page in WRITTEN if blocks(page, "toml")], ids=name_of)
def test_toml_examples_are_valid_settings(page):
    for values in map(tomllib.loads, blocks(page, "toml")):
        if "storage" in values:
            Cluster.checked(values)
        else:
            build_kind(values if "kind" in values else SMALLEST | values)


def test_every_python_example_is_one_that_a_test_runs():
    examples = {name_of(page): found for page in WRITTEN if (found := blocks(page, "python"))}
    assert {name: len(found) for name, found in examples.items()} == {
        "docs/tutorial.md": 1,  # by test_tutorial.py
        "docs/how-to/python.md": 1,  # by tests/api/test_api.py
        "docs/how-to/plugins.md": 1,
    }
    assert examples["docs/how-to/plugins.md"][0] in (ROOT / "examples/softgauge-ladle/test_ladle.py").read_text()
