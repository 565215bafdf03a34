"""The first task of a retraining and of a health check."""

from functools import partial

from softgauge import Workspace
from softgauge_flows.notices import notify


def collect(workspace: str, sensor: str) -> None:
    Workspace(workspace)[sensor].collect(on_refusal=partial(notify, "data-refused", sensor))
