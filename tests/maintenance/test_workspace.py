import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from harness.real_sets import SINTER_SENSOR

CHECKOUT = Path(__file__).parents[2]


def test_a_new_workspace_has_three_sensors_and_nothing_in_service(plant):
    status = plant.run("status")
    assert list(status) == ["btp", "loading", "stockline"]
    assert {(found["champion"], found["challenger"]) for found in status.values()} == {(None, None)}
    assert "already has" in plant.refusal("init", plant.root)
    assert "No sensor has data" in plant.refusal("retrain")
    assert "no champion" in plant.refusal("predict", "btp", "in.csv", "-o", "out.csv")
    assert "Did you mean 'loading'" in plant.refusal("retrain", "loadng")


def test_the_checkout_is_what_init_makes(plant):
    made = [*plant.root.glob("sensors/*"), *plant.root.glob("expectations/*"), plant.root / ".dvcignore"]
    for file in [*made, plant.workspace.deployments]:
        assert (CHECKOUT / file.relative_to(plant.root)).read_text() == file.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('kind = "btp"\nhorizn = 3', "Did you mean 'horizon'"),
        ('kind = "btpp"', "Did you mean 'btp'"),
        ("horizon = 3", "`kind` is missing"),
        ('kind = "btp"\nperiod = "1"', "not a duration"),
        ('kind = "btp"\n[windboxes]\npositions = [1, 2]', "24 columns but 2 positions"),
        ('kind = "btp"\n[gate]\nmargin = 5', "gate.margin"),
        ('kind = "btp"\n[gate]\nslices = ["radar"]', "no slice 'radar'"),
        ('kind = "btp"\n[source]\ntimezone = "Berlin"', "not a time zone"),
        ('kind = "btp"\n[schedule]\ncron = "nightly"', "not a cron line"),
        ("kind = btp", "not valid TOML"),
    ],
)
def test_a_wrong_sensor_file_is_refused_by_its_cause(plant, tmp_path, text, cause):
    (tmp_path / "new.toml").write_text(text)
    assert cause in plant.refusal("add", tmp_path / "new.toml")
    assert "new" not in plant.workspace.sensors()


def test_add_writes_a_suite_and_a_deployment_and_keeps_the_users_own(plant):
    deployments = plant.workspace.deployments
    deployments.write_text(deployments.read_text() + "# mine\n")
    plant.add("north", SINTER_SENSOR + '[schedule]\ncron = "5 4 * * *"\ntimezone = "Asia/Shanghai"')
    found = {entry["name"]: entry for entry in YAML().load(deployments)["deployments"]}
    assert found["retrain-north"]["schedules"] == [{"cron": "5 4 * * *", "timezone": "Asia/Shanghai"}]
    assert "# mine" in deployments.read_text()
    assert "box_27" in plant.workspace.suite_file("north").read_text()


def test_only_an_unused_starter_gives_way_to_a_sensor_of_its_name(plant, tmp_path):
    plant.add("btp", SINTER_SENSOR)
    assert "box_27" in plant.workspace.suite_file("btp").read_text()
    (tmp_path / "btp.toml").write_text('kind = "btp"')
    assert "exists already" in plant.refusal("add", tmp_path / "btp.toml")


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_native_telemetry_is_off_before_anything_can_load_it():
    check = "import os, sys, softgauge_flows; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], env={}, text=True).split() == ["1", "False"]


def test_help_imports_nothing_heavy():
    assert not imported_by("-m", "softgauge_flows", "--help") & {"pandas", "numpy", "mlflow", "prefect", "pydantic"}


def test_predict_and_rollback_need_no_training_tools(contested):
    heavy = {"torch", "prefect", "great_expectations", "dvc", "optuna"}
    file = contested.save(contested.simulate("loading", rows=100))
    contested.run("approve", "loading", 2)
    for arguments in (
        ["predict", "loading", file, "-o", file.with_name("out.csv")],
        ["rollback", "loading"],
        ["status"],
    ):
        found = imported_by(*contested.command(*arguments)[1:])
        assert "mlflow" in found
        assert not found & heavy
