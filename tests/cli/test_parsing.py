"""How typed words become a call, and how answers are printed."""

import json
from pathlib import Path

import pytest

import softgauge
from softgauge_flows.cli import main
from softgauge_flows.cli.answer import table
from softgauge_flows.cli.app import COMMANDS, parse
from softgauge_flows.cli.context import Invocation

NAMES = [command.__name__ for commands in COMMANDS.values() for command in commands]


def parsed(*words):
    call = parse(words, context := Invocation(as_json=False))
    return context, call.args, {name: value for name, value in call.keywords.items() if name != "context"}


def ended(capsys, *words):
    with pytest.raises(SystemExit) as end:
        main(words)
    return end.value.code, *capsys.readouterr()


@pytest.mark.parametrize(
    "line",
    [
        "--workspace w --json ingest nox a b --dry-run",
        "--json ingest --workspace=w nox a b --dry-run",
        "ingest nox --json a --dry-run --workspace w b",
        "--workspace other --json ingest --dry-run nox a b --json --workspace w",
        "ingest --dry-run --json --workspace w -- nox a b",
    ],
)
def test_options_stand_anywhere(line):
    context, arguments, options = parsed(*line.split())
    assert (context.folder, context.as_json) == ("w", True)
    assert (arguments, options) == (("nox", Path("a"), Path("b")), {"dry_run": True})


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("ingest nox --undo", {"undo": True}),
        ("ingest nox --undo --json", {"undo": True}),
        ("ingest nox --undo --reason why", {"undo": True, "reason": "why"}),
        ("ingest nox --undo 1", {"undo": 1}),
        ("ingest nox --list", {"listing": True}),
        ("ingest nox --withdraw 1 --column [a] --withdraw 2", {"withdraw": ("1", "2"), "column": ("[a]",)}),
        ("export nox --version 2 -o a.csv", {"version": 2, "output": Path("a.csv")}),
        ("export nox -oa.csv --version=2", {"version": 2, "output": Path("a.csv")}),
        ("replay nox --from 2026 --seed 1 --seed 2 -o none", {"start": "2026", "seed": 2, "output": Path("none")}),
        ("retrain --budget 1e1 --candidate a --candidate b", {"budget": 10.0, "candidate": ("a", "b")}),
        ("draft estimate a.csv --target none --source missing=-1,-2", {"target": "none", "source": ("missing=-1,-2",)}),
        ("reject nox 1 --reason=--json", {"reason": "--json"}),
        ("reject nox 1 --reason=--help", {"reason": "--help"}),
    ],
)
def test_options_become_typed_values(line, options):
    assert repr(sorted(parsed(*line.split())[2].items())) == repr(sorted(options.items()))  # since True == 1


@pytest.mark.parametrize(
    "text", ["-5", "-5%", "-5 % drift", "- see log", "--force was needed", "-h is odd", "None", "", "status", '["a"]']
)
def test_text_stays_as_typed(text):
    context, _, options = parsed("--workspace", text, "reject", "nox", "1", "--reason", text, "--by", text)
    assert (context.folder, options) == (text, {"reason": text, "by": text})


def test_words_after_two_hyphens_are_no_options():
    context, arguments, _ = parsed("ingest", "nox", "--", "--json", "-h")
    assert (context.as_json, arguments) == (False, ("nox", Path("--json"), Path("-h")))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Name a command"),
        ("stats", 'Did you mean "status"'),
        ("approve nox", "VERSION"),
        ("approve nox 1.6", "'1.6' is not a whole number"),
        ("approve nox --version 3", "--version"),
        ("approve nox 1 2", "more arguments than the command takes: 2"),
        ("ingest nox --undo --reason --dry-run", "--reason"),
        ("ingest nox --undo 0", "of 1 or more"),
        ("ingest nox --undo --list", "only one of --list"),
        ("ingest nox --withdraw 1 --column a --whole-row", "only one of --column"),
        ("retrain --budget nan", "--budget"),
        ("retrain --budget inf", "--budget"),
        ("retrain --seed -1", "from 0 to 2,147,483,647"),
        ("export nox", "--output"),
        ("gc --dryrun", "Did you mean --dry-run"),
        ("gc --workspace", "--workspace"),
    ],
)
def test_a_wrong_line_is_refused_with_its_cause(capsys, line, cause):
    status, out, err = ended(capsys, "--json", *line.split())
    assert status == 2
    assert cause in json.loads(out)["error"]
    assert cause in err


def test_a_secret_in_a_wrong_line_is_not_repeated(capsys):
    status, out, err = ended(capsys, "doctor", "postgresql://plant:hunter2hunter2@db/x")
    assert (status, out) == (2, "")
    assert "***" in err
    assert "hunter2" not in err


def test_piped_help_is_plain_and_lists_everything(capsys):
    assert ended(capsys, "--version") == (0, f"softgauge {softgauge.__version__}\n", "")
    status, out, _ = ended(capsys, "--help")
    assert (status, out.isascii(), "\x1b" in out) == (0, True, False)
    assert all(f"\n  {name}: " in out for name in NAMES)
    status, out, _ = ended(capsys, "draft", "-h")
    assert status == 0
    assert all(words in out for words in ("--source KEY=VALUE", "[source] table", "--workspace DIR", "--json"))


def test_a_table_keeps_its_text_whole_and_its_columns_straight():
    long = "[bold]:smile:/" * 20
    assert table(["by", "why"], [["王工", long], ["a\x1b", None]]) == f"by    why\n王工  {long}\na     -"


def test_every_command_is_a_call_of_the_same_name_in_python():
    owners = (softgauge.Sensor, softgauge.Workspace, softgauge)
    assert {name for name in NAMES if not any(hasattr(owner, name) for owner in owners)} == {"demo", "up"}
