"""The database in which `up`'s MLflow server keeps its users."""

import os
import shlex

import pytest
from alembic import command
from click.testing import CliRunner

from softgauge.errors import Fault
from softgauge.registry import schemas
from softgauge.registry.server import build_app


def test_an_older_login_database_is_left_as_it_is_until_the_user_migrates_it(plant, monkeypatch):
    from mlflow.server.auth.cli import commands
    from mlflow.server.auth.db.utils import _get_alembic_config

    workspace, file = plant.workspace, plant.workspace.mlruns / "basic_auth.db"
    schemas.check_logins(workspace)
    assert not schemas.has_logins(workspace)
    command.upgrade(_get_alembic_config(f"sqlite:///{file}"), "+1")
    before = file.read_bytes()
    with monkeypatch.context() as patched:  # a server takes its process over
        patched.chdir(plant.root)
        patched.setattr(os, "environ", dict(os.environ))
        with pytest.raises(Fault, match="login database has schema") as raised:
            build_app(workspace, with_login=True)
    (found,) = plant.run("doctor", status=1)["problems"]
    assert (found["check"], found["remedy"]) == ("MLflow login database", raised.value.remedy)
    assert file.read_bytes() == before

    upgrade = shlex.split(raised.value.remedy.split("`")[1])
    assert upgrade[:3] == ["python", "-m", "mlflow.server.auth"]
    assert CliRunner().invoke(commands, upgrade[3:]).exit_code == 0
    schemas.check_logins(workspace)

    file.write_text("not a database" * 100)
    with pytest.raises(Fault, match=r"basic_auth\.db, cannot be read"):
        schemas.check_logins(workspace)
    file.unlink()
    schemas.create_logins(workspace)
    assert schemas.has_logins(workspace)
    schemas.check_logins(workspace)
