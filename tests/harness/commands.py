"""Runs the command line in processes of its own."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pandas as pd


def softgauge_command(*arguments):
    command = [sys.executable, "-m", "softgauge_flows", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def retrain_and_predict(sensor, known, scored, *search):
    """Through the command line, in a new workspace: learn from one table, and score another with the result."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        at = ("--workspace", root / "plant")
        known.to_parquet(root / "known.parquet")
        scored.to_parquet(root / "scored.parquet")
        (root / "own.toml").write_text(sensor)
        softgauge_command("init", root / "plant")
        softgauge_command("add", root / "own.toml", *at)
        softgauge_command("ingest", "own", root / "known.parquet", *at)
        (result,) = softgauge_command("retrain", "own", *search, *at)
        softgauge_command("predict", "own", root / "scored.parquet", "-o", root / "out.parquet", "--version", 1, *at)
        effort = json.loads(next(root.glob("plant/mlruns/**/effort.json")).read_text())
        spent = {"searched": effort["seconds"], "output": pd.read_parquet(root / "out.parquet")}
        return {"candidate": result["candidate"], "outcome": result["outcome"]} | spent


@contextmanager
def serving(root, *options, **environment):
    """`softgauge serve` on a free port of loopback, and a client for it."""
    command = [sys.executable, "-m", "softgauge_flows", "serve", "--port", "0", "--json", "--workspace", root, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as server:
        try:
            with httpx.Client(
                base_url=json.loads(server.stdout.readline())["address"], timeout=60, trust_env=False
            ) as client:
                yield client
        finally:
            server.terminate()


def as_records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso", date_unit="us"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while (asked := time.monotonic()) < deadline:
        if found := condition():
            return found
        time.sleep(min(0.2 + 5 * (time.monotonic() - asked), 2))  # asking must not starve what is awaited
    raise TimeoutError(f"still not so after {seconds} s")
