"""A run that does nothing, through Prefect, DVC, GX, Optuna and MLflow with their defaults. `overhead.py` times it."""

import softgauge  # noqa: F401  Only for its telemetry switches.

# isort: split
from pathlib import Path

import great_expectations as gx
import mlflow
import optuna
import pandas as pd
from dvc.repo import Repo
from prefect import flow, task


class Constant(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return 0


@task
def snapshot():
    Path("data").mkdir(exist_ok=True)
    Path("data/rows.csv").write_text("x\n1\n")
    (Repo(".") if Path(".dvc").exists() else Repo.init(".", no_scm=True)).add("data")


@task
def validate():
    batch = gx.get_context(mode="ephemeral").data_sources.pandas_default.read_dataframe(pd.read_csv("data/rows.csv"))
    batch.validate(gx.expectations.ExpectColumnValuesToNotBeNull(column="x"))


@task
def tune():
    optuna.create_study().optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)


@task
def register():
    with mlflow.start_run():
        mlflow.pyfunc.log_model(name="model", python_model=Constant(), registered_model_name="constant")


@flow
def nothing():
    for step in (snapshot, validate, tune, register):
        step()


if __name__ == "__main__":
    nothing()
