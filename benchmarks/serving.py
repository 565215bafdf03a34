"""Scoring speed beside the papers' networks in eager torch and `mlflow models serve`, and `predict`'s memory.

python benchmarks/serving.py [--workspace DIR]

It trains the three default sensors on their simulators, or reuses DIR where an earlier run did.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # for both sides

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

import softgauge
from common import seconds, watched
from harness.commands import as_records, free_port, serving, softgauge_command
from harness.tables import print_table
from softgauge.core.sensor import Simulation
from softgauge.kinds import build_kind

BUDGET = 30


def simulated(name, rows):
    return build_kind({"kind": name}).simulate(Simulation(rows, seed=5, start=pd.Timestamp("2026-06-01", tz="UTC")))


def train(root):
    softgauge_command("init", root)
    for name in ("stockline", "btp", "loading"):
        softgauge_command("simulate", name, "-o", file := root / f"{name}.parquet", "--workspace", root)
        softgauge_command("ingest", name, file, "--workspace", root)
        softgauge_command("retrain", name, "--budget", BUDGET, "--workspace", root)
        softgauge_command("approve", name, 1, "--workspace", root)


def in_turn(ours, theirs, pairs):
    """The median milliseconds of each, in alternating spells so that both meet the same machine."""
    times = [], []
    for start in range(0, len(pairs), 20):
        for side, run in enumerate((ours, theirs)):
            times[side].extend(seconds(lambda: run(pair[side])) for pair in pairs[start : start + 20])  # noqa: B023
    return [1000 * float(np.median(own[len(own) // 3 :])) for own in times]


def plain_pyfunc(predict, example, folder):
    import mlflow

    class Plain(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return predict(model_input)

    mlflow.pyfunc.save_model(
        folder, python_model=Plain(), signature=mlflow.models.infer_signature(example), pip_requirements=[]
    )
    return mlflow.pyfunc.load_model(folder).predict


def stockline(root, scratch):
    import torch

    from harness.plain.cnn_lstm import PlainCnnLstm
    from softgauge.models.cnn_lstm import CnnLstmConfig

    network, sweeps = PlainCnnLstm(CnnLstmConfig()).eval(), simulated("stockline", 1600)
    windows = [(torch.rand(72, 1024), torch.eye(8)[[radar] * 72], torch.arange(72)[None]) for radar in range(8)]

    @torch.inference_mode()
    def eager(_):
        return [network(*window) for window in windows]

    rounds = [(sweeps.iloc[start : start + 8], None) for start in range(0, len(sweeps), 8)]
    return in_turn(softgauge.load("stockline", root).step, eager, rounds)


def btp(root, scratch):
    import torch

    from harness.plain.dsted import PlainDsted
    from softgauge.models.dsted import DstedConfig

    rows = simulated("btp", 640)
    inputs = rows.drop(columns="time")
    network, low, span = (
        PlainDsted(DstedConfig(inputs.shape[1])).eval(),
        inputs.min().to_numpy(),
        np.ptp(inputs, axis=0),
    )

    def eager(window):
        with torch.inference_mode():
            return pd.DataFrame(
                network(torch.tensor((window.to_numpy() - low) / np.asarray(span)).float()[None]).numpy()
            )

    pairs = [(rows.iloc[end : end + 1], inputs.iloc[end - 39 : end + 1]) for end in range(40, len(rows))]
    return in_turn(softgauge.load("btp", root).step, plain_pyfunc(eager, inputs, scratch / "btp"), pairs)


def loading(root, scratch):
    import lightgbm
    import torch

    from harness.plain.sctcn import PlainSctcn
    from softgauge.kinds.loading.deviations import ADJUSTING, LOADING
    from softgauge.models.sctcn import SctcnConfig

    rows, random = simulated("loading", 12_000).drop(columns="mass_t"), np.random.default_rng(0)
    inputs, network = rows[["truck", *LOADING, *ADJUSTING]], PlainSctcn(SctcnConfig(10)).eval()
    examples = lightgbm.Dataset(features := random.normal(size=(2000, 13)), np.sin(features).sum(axis=1))
    trees, fleet = (
        lightgbm.train({"max_depth": 6, "learning_rate": 0.01, "verbosity": -1}, examples, 500),
        inputs["truck"].unique()[:6],
    )

    def eager(wagon):
        points = np.hstack([wagon["truck"].to_numpy()[:, None] == np.asarray(fleet), wagon.iloc[:, 1:]])
        with torch.inference_mode():
            return pd.DataFrame(trees.predict(network(torch.tensor(points).float())[0].numpy()))

    pairs = [(rows.iloc[start : start + 100], inputs.iloc[start : start + 100]) for start in range(0, len(rows), 100)]
    return in_turn(softgauge.load("loading", root).predict, plain_pyfunc(eager, inputs, scratch / "loading"), pairs)


@contextmanager
def mlflow_serving(root, sensor):
    port = free_port()
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        f"models:/{sensor}@champion",
        "--env-manager",
        "local",
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
    ]
    environment = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{root}/mlruns/mlflow.db",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **quiet) as server:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
                while server.poll() is None:
                    with suppress(httpx.TransportError):
                        client.get("/ping")
                        break
                    time.sleep(0.2)
                yield client
        finally:
            os.killpg(server.pid, signal.SIGTERM)


def over_http(root):
    def poster(client, path, key):
        return lambda rows: client.post(path, json={key: rows}).raise_for_status()

    found = []
    with serving(root) as ours:
        for sensor, size, stride in (("btp", 40, 1), ("loading", 100, 100)):
            rows = as_records(simulated(sensor, size + 150 * stride))
            windows = [rows[start : start + size] for start in range(0, len(rows) - size, stride)]
            with mlflow_serving(root, sensor) as theirs:
                invoke = poster(theirs, "/invocations", "dataframe_records")
                same = in_turn(poster(ours, f"/sensors/{sensor}/predict", "rows"), invoke, [(w, w) for w in windows])
                found.append([f"HTTP, `{sensor}`, the same {size} rows", *same])
                if sensor == "btp":
                    steps = in_turn(poster(ours, "/sensors/btp/step", "rows"), invoke, [(w[-1:], w) for w in windows])
                    found.append(["HTTP, `btp`, one step against 40 rows", *steps])
    return found


def predict_memory(root, scratch):
    for sensor, usual in (("btp", 100_000), ("stockline", 20_000)):
        for rows in (usual, 10 * usual):
            softgauge_command(
                "simulate", sensor, "--rows", rows, "-o", file := scratch / "long.parquet", "--workspace", root
            )
            yield [
                sensor,
                f"{rows:,}",
                *watched("predict", sensor, file, "-o", scratch / "out.csv", "--workspace", root),
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if not (root := (parser.parse_args().workspace or scratch / "plant").resolve()).exists():
            train(root)
        print({name: found["candidate"] for name, found in softgauge_command("status", "--workspace", root).items()})
        cases = {"a step of eight radars": stockline, "a burn-through forecast": btp, "a wagon of 100 points": loading}
        rows = [*([name, *case(root, scratch)] for name, case in cases.items()), *over_http(root)]
        print_table(["", "softgauge (ms)", "the other (ms)", "times faster"], [[*row, row[2] / row[1]] for row in rows])
        print_table(["`predict`", "rows", "seconds", "GB"], predict_memory(root, scratch))


if __name__ == "__main__":
    main()
