"""What a retraining works from: its settings, suite, rows and code, frozen at its start."""

import hashlib
import json
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import softgauge
from softgauge.core.sensor import Candidate, Kind
from softgauge.core.settings import OPERATIONAL, Settings
from softgauge.data import partitions, snapshots
from softgauge.data.suite import Suite, read_suite
from softgauge.errors import Refused, suggest
from softgauge.kinds import build_kind, packages_behind
from softgauge.kinds.sensor_files import read_sensor
from softgauge.storage.workspace import WorkspaceStorage


class RunSpec(BaseModel):
    """What a retraining works from, frozen at its start: an edit during the run acts on the next."""

    sensor: str
    settings: dict[str, Any]
    suite: Suite
    data_version: str
    code_version: str
    fingerprint: str
    simulated: bool
    known_until: datetime | None = None  # in a replay: the moment at which the retraining takes place


def chosen_candidates(kind: Kind[Settings]) -> list[Candidate]:
    offered, wanted = {candidate.name: candidate for candidate in kind.candidates()}, kind.settings.search.candidates
    for name in wanted:
        if name not in offered:
            raise Refused(f"A {kind.settings.kind} sensor has no candidate {name!r}.", suggest(name, offered))
    return [candidate for name, candidate in offered.items() if name in wanted or not wanted]


def spec_of(workspace: WorkspaceStorage, sensor: str, search: Mapping[str, Any], only: list[str]) -> RunSpec:
    """`search` overrides the sensor file's [search] table, and `only` its candidates."""
    kind = read_sensor(workspace, sensor).kind
    filed = kind.settings.model_dump(mode="json")
    given = {key: value for key, value in search.items() if value is not None}
    if only:  # one request may name candidates of several kinds
        given["candidates"] = [candidate.name for candidate in kind.candidates() if candidate.name in only] or only
    effort = {"budget": None, "trials": None} if given.keys() & {"budget", "trials"} else {}
    settings = filed | {"search": filed["search"] | effort | given}
    chosen = chosen_candidates(build_kind(settings))
    suite = read_suite(workspace.suite_file(sensor))
    taken = snapshots.take(workspace, sensor)

    # How long one command searched is left out: were it a setting, each new --budget would be another draw at the gate.
    shaping = {key: value for key, value in filed.items() if key not in {*OPERATIONAL, "source"}}
    shaping["search"] = filed["search"] | {
        "candidates": [candidate.name for candidate in chosen],
        "seed": settings["search"]["seed"],
        "workers": None,
    }
    if packages := packages_behind(kind, chosen):  # a plug-in's new release is new code
        shaping["plugins"] = packages
    return RunSpec(
        sensor=sensor,
        settings=settings,
        suite=suite,
        data_version=taken.version,
        code_version=code_version(),
        fingerprint=digest(
            [[partition.file.name for partition in taken.partitions], suite["expectations"], shaping, code_version()]
        ),
        simulated=partitions.is_simulated(taken.partitions),
    )


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@cache
def code_version() -> str:
    """The release, and a digest of the source: an installed package has no commit, and a checkout may be edited."""
    package = Path(softgauge.__file__).parent
    source = {file.relative_to(package).as_posix(): file.read_text(encoding="utf-8") for file in package.rglob("*.py")}
    return f"{softgauge.__version__}+{digest(source)[:12]}"
