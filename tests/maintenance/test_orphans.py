"""A sensor's name that comes to stand for another quantity, or for none."""

import shutil
import subprocess
import sys

OTHER = 'kind = "estimate"\nperiod = "1h"\ntarget = "NOX"\n'


def problems(plant):
    return [found["problem"] for found in plant.run("doctor", status=1)["problems"]]


def test_doctor_names_what_a_deleted_sensor_left_and_add_gives_it_only_to_the_same_quantity(contested):
    file = contested.workspace.sensor_file("loading")
    original = file.read_text()
    file.unlink()
    assert [problem.partition(" is orphaned")[0] for problem in problems(contested)] == [
        "data/loading",
        "The registered model loading",
    ]
    (other := contested.root.with_name("loading.toml")).write_text(OTHER)
    refusal = contested.refusal("add", other)
    assert ("have no NOX" in refusal, "Version 1 of loading predicts" in refusal, file.exists()) == (True, True, False)
    assert contested.add("loading", original)["warnings"] == []
    assert contested.aliases("loading") == (1, 2)

    file.unlink()
    shutil.rmtree(contested.workspace.data / "loading")
    subprocess.run([sys.executable, "-m", "dvc", "add", "data"], cwd=contested.root, check=True, capture_output=True)
    contested.registry("btp").client.delete_registered_model("loading")
    assert contested.run("doctor")["ok"]


def test_no_version_of_another_quantity_is_put_in_service_and_doctor_names_one_that_is(contested):
    contested.run("approve", "loading", 2)
    (file := contested.workspace.sensor_file("loading")).write_text(OTHER)
    (problem,) = problems(contested)
    assert "Version 2 of loading predicts" in problem
    assert problem in contested.run("add", file)["warnings"]
    assert "now names NOX" in contested.refusal("rollback", "loading", "--to", 1)
    assert "now names NOX" in contested.refusal("approve", "loading", 1, "--force", "--reason", "it was good")
    assert contested.aliases("loading") == (2, None)
