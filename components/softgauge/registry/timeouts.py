"""How long to wait for MLflow's server. Its own settings wait four minutes if it is down, and twenty if it hangs."""

import os

TIMEOUTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


def as_arguments() -> dict[str, int]:
    """For MLflow's `http_request`. What the environment says goes first."""
    return {
        name.removeprefix("MLFLOW_HTTP_REQUEST_").lower(): int(os.environ.get(name, value))
        for name, value in TIMEOUTS.items()
    }
