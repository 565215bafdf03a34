"""The interfaces of a kind, a candidate and a model. Plug-ins import them from here."""

from softgauge.core.sensor.candidate import Candidate, Choice, Params, Range, Space, Training, require_examples
from softgauge.core.sensor.kind import Kind, SensorConfig
from softgauge.core.sensor.labels import Labels, Origin
from softgauge.core.sensor.model import (
    DOUBTFUL_RANGES,
    FAR_OUTSIDE,
    STUCK_ROWS,
    UNUSABLE_RANGES,
    Estimate,
    Lookback,
    Mean,
    Model,
)
from softgauge.core.sensor.roles.drafting import ANY_COLUMNS, Export, Line, Sections
from softgauge.core.sensor.roles.evaluation import Slice
from softgauge.core.sensor.roles.outputs import Tally
from softgauge.core.sensor.roles.simulator import Simulation
from softgauge.core.sensor.roles.streaming import IntervalFeedback
from softgauge.core.sensor.schema import UNBOUNDED, Bounds, Schema

__all__ = [
    "ANY_COLUMNS",
    "DOUBTFUL_RANGES",
    "FAR_OUTSIDE",
    "STUCK_ROWS",
    "UNBOUNDED",
    "UNUSABLE_RANGES",
    "Bounds",
    "Candidate",
    "Choice",
    "Estimate",
    "Export",
    "IntervalFeedback",
    "Kind",
    "Labels",
    "Line",
    "Lookback",
    "Mean",
    "Model",
    "Origin",
    "Params",
    "Range",
    "Schema",
    "Sections",
    "SensorConfig",
    "Simulation",
    "Slice",
    "Space",
    "Tally",
    "Training",
    "require_examples",
]
