"""softgauge keeps a plant's soft sensors accurate."""

from typing import TYPE_CHECKING

from softgauge.core.privacy import switch_off_telemetry
from softgauge.errors import Fault, Refused

if TYPE_CHECKING:
    from pathlib import Path

    from softgauge.inference.predictor import Predictor

__version__ = "0.1.0"
__all__ = ["Fault", "Refused", "load"]

# Here, because every module that imports a tool is imported after this file.
switch_off_telemetry()


def load(sensor: str, workspace: str | Path | None = None, version: int | None = None) -> Predictor:
    """Return a predictor for a registered version of `sensor`, by default its champion."""
    from softgauge.registry.versions import Registry
    from softgauge.storage.workspace import WorkspaceStorage

    return Registry(WorkspaceStorage.find(workspace), sensor).predictor(version)
