"""softgauge's Prefect flows and its command line."""

import softgauge  # noqa: F401  Switches telemetry off, before any module here imports Prefect.
