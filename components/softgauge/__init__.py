"""softgauge keeps a plant's soft sensors accurate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from softgauge.core.privacy import switch_off_telemetry
from softgauge.errors import Fault, Refused

if TYPE_CHECKING:
    from softgauge.api import Sensor, Workspace, draft, init, load

__version__ = "0.1.0"
__all__ = ["Fault", "Refused", "Sensor", "Workspace", "draft", "init", "load"]

# Here, because every module that imports a tool is imported after this file.
switch_off_telemetry()


def __getattr__(name: str) -> Any:
    """The API is imported on first use, which every worker process and `--help` is spared."""
    if name in __all__:
        return getattr(import_module("softgauge.api"), name)
    raise AttributeError(f"module 'softgauge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
