"""The Python API. The command line and the flows call it too.

Each method imports what it needs, so that a host that only scores needs no training tool. Annotations stay
text here, since `help` and notebooks would otherwise evaluate names that have not been imported.
"""

from softgauge.api.sensor import Sensor
from softgauge.api.workspace import Workspace, draft, init, load

__all__ = ["Sensor", "Workspace", "draft", "init", "load"]
