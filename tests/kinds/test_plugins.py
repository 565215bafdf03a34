"""Packages that add kinds, candidates and connectors, and the conformance suite that they are given."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from softgauge.core.sensor import Candidate, Estimate, Kind, Mean, Model, Schema, Simulation
from softgauge.core.settings import Source
from softgauge.errors import Fault, Refused
from softgauge.inference import storage
from softgauge.ingestion.drafting import draft
from softgauge.ingestion.pulling import pull
from softgauge.kinds import KINDS, build_kind
from softgauge.kinds.sensor_files import read_sensor
from softgauge.testing import Case, checks
from softgauge.testing.in_memory import stored_form

EXAMPLE = Path(__file__).parents[2] / "examples/softgauge-ladle"
ESTIMATE = {"kind": "estimate", "period": "1h", "target": "y"}


@pytest.fixture(scope="module")
def _site(tmp_path_factory):
    root = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, root / "source")  # a build leaves files in its source
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", root / "site", source], check=True)
    return root / "site"


@pytest.fixture
def example(_site, monkeypatch):
    """Installs the example, for child processes too. Returns a function that uninstalls it."""
    monkeypatch.syspath_prepend(_site)
    monkeypatch.setenv("PYTHONPATH", str(_site), prepend=os.pathsep)
    return monkeypatch.undo


@pytest.fixture
def install(tmp_path, monkeypatch):
    def package(group, name, code):
        site, module = tmp_path / "site", f"acme_{tmp_path.name}"
        (metadata := site / "acme-2.0.dist-info").mkdir(parents=True)
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 2.0\n")
        (metadata / "entry_points.txt").write_text(f"[softgauge.{group}]\n{name} = {module}:it\n")
        (site / f"{module}.py").write_text(code)
        monkeypatch.syspath_prepend(site)

    return package


def stored(case, name, folder):
    storage.save(case.trained(name), folder, stored_form(case.kind, case.export()).tail(60))
    return folder


def test_the_example_is_short_and_its_kind_is_small(example):
    assert sum(len(file.read_text().splitlines()) for file in EXAMPLE.glob("*.*") if file.is_file()) < 150
    assert Kind.__abstractmethods__ == {"own_schema", "own_candidates"}
    assert len([name for name in vars(type(build_kind({"kind": "ladle"}))) if not name.startswith("_")]) <= 8


def test_the_example_passes_its_own_tests(example):
    test = runpy.run_path(str(EXAMPLE / "test_ladle.py"))["test_conforms"]
    given = test.pytestmark[0].args[1]
    assert {"ladle-linear-beats_a_constant", "ladle-neighbours-beats_a_constant"} <= set(map(str, given))
    for check in given:
        test(check)


def test_the_examples_kind_goes_from_draft_to_champion(example, plant):
    rows = build_kind({"kind": "ladle"}).simulate(Simulation(600, faults=0.01))
    file = plant.save(rows)
    plant.add("ladle", draft("ladle", [file], Source()))
    plant.run("ingest", "ladle", file)
    assert plant.retrain("ladle", candidates=("linear", "neighbours")).outcome == "challenger"
    plant.run("approve", "ladle", 1)
    assert (plant.table("predict", "ladle", file)["prediction"] - rows["arrival_c"]).std() < 2.5  # the noise is 2
    example()
    with pytest.raises(Fault, match=r"Install softgauge-ladle .* Version 0\.1\.0"):
        plant.registry("ladle").predictor()
    assert "install that package" in plant.refusal("ingest", "ladle", file)


def test_only_a_bundle_with_a_plugins_model_needs_the_plugin(example, tmp_path):
    case = Case(ESTIMATE, 500)
    assert case.candidates[-1] == "neighbours"
    assert "neighbours" not in [candidate.name for candidate in build_kind({"kind": "btp"}).candidates()]
    ours, theirs = (stored(case, name, tmp_path / name) for name in ("ridge", "neighbours"))
    storage.load(theirs)
    example()
    storage.load(ours)
    with pytest.raises(Fault, match="Install softgauge-ladle"):
        storage.load(theirs)


@pytest.mark.parametrize(
    ("group", "name", "code", "why"),
    [
        ("kinds", "kiln", "import absent_library", "No module named 'absent_library'"),
        ("kinds", "kiln", "it = 3", "not a subclass of `Kind`"),
        ("kinds", "kiln", "from softgauge.core.sensor import Kind as it", "implement own_candidates, own_schema"),
        ("kinds", "btp", "", "softgauge has a kind of that name"),
        ("candidates", "pls", "def it(kind): 1 / 0", "ZeroDivisionError"),
        ("candidates", "pls", "def it(kind): return ['pls']", "a list of `Candidate`"),
        ("candidates", "pls", "def it(kind): return kind.own_candidates()", "a candidate 'ridge' already"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_named(install, group, name, code, why):
    install(group, name, code)
    with pytest.raises(Fault, match=rf"'{name}' \(softgauge.{group}, from acme 2.0\).*{why}"):
        build_kind({"kind": name if group == "kinds" else "btp"}).candidates()


def test_a_broken_plugin_stops_no_model_that_does_not_need_it(install, tmp_path):
    folder = stored(Case(ESTIMATE, 500), "ridge", tmp_path / "bundle")
    install("candidates", "pls", "raise ImportError")
    assert json.loads((folder / "bundle.json").read_text())["plugins"] == {}
    storage.load(folder)


HISTORIAN = """
import pandas as pd
from softgauge.core.settings import ConnectorSettings
from softgauge.io.connectors import Connector, Fetched

class Keys(ConnectorSettings):
    file: str

class it(Connector):
    settings_type, name = Keys, "the historian"

    def fetch(self, since, folder):
        rows = pd.read_parquet(self.settings.file)
        rows[rows["time"] >= (since or rows["time"].min())].to_parquet(folder / "rows.parquet")
        return Fetched(folder / "rows.parquet")
"""


def test_a_plugins_connector_pulls_from_where_it_left_off(install, plant, tmp_path):
    rows, file = build_kind({"kind": "btp"}).simulate(Simulation(300)), tmp_path / "historian.parquet"
    plant.edit("btp", suffix=f"[connector]\ntype = 'historian'\nfile = '{file}'\noverlap = '9min'")
    sensor = read_sensor(plant.workspace, "btp")
    with pytest.raises(Refused, match="no installed plug-in provides 'historian'"):
        pull(plant.workspace, sensor)
    install("connectors", "historian", HISTORIAN)
    for count, read, new in ((200, 200, 200), (300, 110, 100)):
        rows.head(count).to_parquet(file)
        done = pull(plant.workspace, sensor)
        assert (done.rows_read, done.rows_new) == (read, new)
    plant.edit("btp", suffix="overlapp = '1h'")
    with pytest.raises(Refused, match="connector: unknown key 'overlapp'"):
        pull(plant.workspace, read_sensor(plant.workspace, "btp"))


class Scaled(Model):
    """An input of the row `ahead` rows later, times a gain."""

    format = "scaled/1"
    gain: float = 2.0
    ahead: int = 0

    def predict(self, rows, asked):
        return Estimate(self.gain * rows.column("x")[(asked + self.ahead).clip(0, len(rows) - 1), None])


@pytest.mark.parametrize(
    ("fit", "failing"),
    [
        (lambda: Scaled(), None),
        (lambda: Mean(value=0.0), "beats_a_constant"),
        (lambda: Scaled(gain=1e-3), "beats_a_constant"),
        (lambda: Scaled(ahead=1), "later_rows_change_no_prediction"),
        (lambda: Scaled(ahead=-100), "steps_give_the_answers_of_a_batch"),
    ],
)
def test_the_suite_rejects_a_bad_model_of_a_kind_with_no_simulator(monkeypatch, fit, failing):
    class Smallest(Kind):
        def own_schema(self):
            return Schema(inputs=("x",), labels=("y",))

        def own_candidates(self):
            return [Candidate("only", lambda training, params: fit(), model=type(fit()))]

    monkeypatch.setitem(KINDS, "smallest", Smallest)
    rows = build_kind(ESTIMATE | {"inputs": ["x"]}).simulate(Simulation(600))[["time", "x"]]
    rows["x"] = (rows["x"] - rows["x"].mean()).sample(frac=1, random_state=0).to_numpy()
    case = Case({"kind": "smallest"}, rows.assign(y=2 * rows["x"]))
    if failing:
        with pytest.raises(AssertionError):
            {str(check): check for check in checks(case)}[f"smallest-only-{failing}"]()
        return
    for check in checks(case):
        check()
    with pytest.raises(Refused, match="has no simulator"):
        case.kind.simulate(Simulation(10))
