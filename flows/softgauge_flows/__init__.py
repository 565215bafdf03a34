"""softgauge's Prefect flows and its command line."""

import os

# Importing softgauge switches telemetry off, before any module here imports Prefect.
from softgauge.core.redaction import redact_logs, trimmed_secrets
from softgauge.registry.timeouts import TIMEOUTS

# These own their process, so they may set what the library must leave alone.
os.environ.update(trimmed_secrets())
redact_logs()
for _name, _value in (TIMEOUTS | {"MLFLOW_LOGGING_LEVEL": "ERROR"}).items():
    os.environ.setdefault(_name, _value)

# OpenMP's threads wait for each other by spinning. When any other process wants a core, such as another sensor's run,
# a fit that a second thread makes 1.5 times faster becomes ten times slower. One thread also repeats on any machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
