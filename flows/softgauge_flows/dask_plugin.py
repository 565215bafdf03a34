"""A module of its own, since a worker imports it before anything that imports Prefect."""

import gc

from distributed import WorkerPlugin

from softgauge.core.privacy import switch_off_telemetry


class Quiet(WorkerPlugin):
    """Reaches workers that join later too."""

    name, idempotent = "softgauge", True

    def setup(self, worker: object) -> None:
        switch_off_telemetry()
        gc.set_threshold(100_000)  # the imports that follow create many long-lived objects
