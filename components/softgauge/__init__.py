"""softgauge keeps a plant's soft sensors accurate.

A table is a DataFrame, with its times in the column `time` or in its index, or the path of an export.
A time is a `datetime`, or text such as "2026-03-17 14:00".
A call with bad input raises `softgauge.Refused` and changes nothing. A broken store raises `softgauge.Fault`.
Both errors have a `headline` and a `remedy`.
"""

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
