"""A kind of sensor, put together from its roles."""

from dataclasses import dataclass

from softgauge.core.sensor.roles.candidates import CandidatesRole
from softgauge.core.sensor.roles.drafting import DraftingRole
from softgauge.core.sensor.roles.evaluation import EvaluationRole
from softgauge.core.sensor.roles.outputs import OutputsRole
from softgauge.core.sensor.roles.preprocessing import PreprocessingRole
from softgauge.core.sensor.roles.simulator import SimulatorRole
from softgauge.core.sensor.roles.streaming import StreamingRole
from softgauge.core.sensor.roles.target import TargetRole
from softgauge.core.settings import Settings


class Kind[S: Settings](
    PreprocessingRole[S],
    TargetRole[S],
    CandidatesRole[S],
    EvaluationRole[S],
    StreamingRole[S],
    OutputsRole,
    SimulatorRole[S],
    DraftingRole[S],
):
    """A kind describes its table, repairs and labels rows, and offers candidates. It does no tuning or scoring.

    A new kind implements `own_schema` and `own_candidates`, and overrides the defaults that do not suit it.
    """


@dataclass(frozen=True)
class SensorConfig:
    name: str
    kind: Kind[Settings]

    @property
    def settings(self) -> Settings:
        return self.kind.settings
