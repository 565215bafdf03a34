"""Follows the tutorial, and compares what happens with what it says."""

import io
import json
import shlex
import subprocess
import sys
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

from harness.commands import serving
from manual import FENCED, ROOT, blocks
from softgauge_flows.cli import main

TUTORIAL = ROOT / "docs/tutorial.md"
SOFTGAUGE = [sys.executable, "-m", "softgauge_flows"]


def run(words):
    """Returns stdout and stderr. Only what needs a process of its own gets one, since the imports take seconds."""
    if words[:2] == ["softgauge", "retrain"] or words[0] != "softgauge":
        program = {"softgauge": SOFTGAUGE, "python": [sys.executable]}.get(words[0], words[:1])
        done = subprocess.run([*program, *words[1:]], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr
    with redirect_stdout(out := io.StringIO()), redirect_stderr(err := io.StringIO()), pytest.raises(SystemExit) as end:
        main(words[1:])
    assert end.value.code == 0, err.getvalue()
    return out.getvalue(), err.getvalue()


def follow(block, monkeypatch):
    shown = ""
    for words in map(shlex.split, block.splitlines()):
        if words[0] == "cd":
            monkeypatch.chdir(words[1])
        elif ">" in words:
            Path(words[-1]).write_text(run(words[:-2])[0])
        else:
            shown += "".join(run(words))
    return shown


@pytest.mark.slow
def test_the_tutorial_leads_from_an_export_to_a_served_prediction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *steps, (_, last) = FENCED.findall(TUTORIAL.read_text())
    for language, block in steps:
        match language:
            case "python":
                Path("make_export.py").write_text(block)
            case "sh":
                shown = follow(block, monkeypatch)
            case "toml":
                assert tomllib.loads(shown) == tomllib.loads(block)
            case _:
                assert [line for line in block.splitlines() if line not in shown] == [], shown

    assert Path("reports/butane-1.html").is_file()
    script = {}
    exec(blocks(TUTORIAL, "python")[0], script)
    estimates = pd.read_csv("estimates.csv")
    errors = (estimates["prediction"] - script["butane"][-48:].to_numpy())[estimates["status"] == "ok"]
    assert len(errors) == 48
    assert (errors**2).mean() ** 0.5 == pytest.approx(0.03, abs=0.01)

    serve, curl = last.split("\n", 1)
    with serving(Path.cwd(), *shlex.split(serve)[2:-1]) as client:  # on a free port: the tutorial's may be taken
        address = str(client.base_url).rstrip("/")
        response, _ = run([*shlex.split(curl.replace("localhost:8000", address)), "--noproxy", "*"])
    (row,) = json.loads(response)["rows"]
    assert list(row) == list(estimates)
    assert row["prediction"] == pytest.approx(1.5, abs=0.1)
