"""Makes workspaces, and adds sensors to them."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from softgauge.core.privacy import TELEMETRY_OFF
from softgauge.core.sensor import SensorConfig
from softgauge.data import dvc_store, snapshots
from softgauge.data.suite import starter_suite
from softgauge.errors import Refused, name_some
from softgauge.kinds.sensor_files import read_sensor_file
from softgauge.storage.files import written_whole
from softgauge.storage.workspace import GENERATED, WORK_POOL, WorkspaceStorage

STARTERS = Path(__file__).parent / "starters"
CRON_REMEDY = "Write minute, hour, day, month and weekday, like '0 3 * * *'."

_NEW_DEPLOYMENTS = """\
# Prefect deployments. `softgauge add` writes each sensor's, and keeps whatever else you put here.
name: softgauge
deployments:
"""
_NOT_FOR_GIT = "".join(f"/{name}\n" for name in (".dvc/cache", ".dvc/config.local", ".dvc/tmp", "data", *GENERATED))


def init(folder: Path) -> WorkspaceStorage:
    workspace = WorkspaceStorage(folder.expanduser().resolve())
    ours = ("sensors", "expectations", "data", "data.dvc", ".dvc", ".dvcignore", "mlruns", "prefect.yaml")
    if taken := [name for name in ours if (workspace.root / name).exists()]:
        raise Refused(f"{workspace.root} already has {name_some(taken)}.", "Choose a new or empty folder.")
    if workspace.root.is_file():
        raise Refused(f"{workspace.root} is a file.")
    workspace.mlruns.mkdir(parents=True)
    with (workspace.root / ".gitignore").open("a", encoding="utf-8") as ignored:
        ignored.write("\n" * bool(ignored.tell()) + _NOT_FOR_GIT)
    dvc_store.create(workspace)
    snapshots.commit(workspace)
    for starter in sorted(STARTERS.glob("*.toml")):
        add(workspace, starter)
    return workspace


def add(workspace: WorkspaceStorage, file: Path) -> SensorConfig:
    """Add a sensor, or give one that is already in sensors/ its missing suite and its current schedule."""
    sensor = read_sensor_file(file)
    target, content = workspace.sensor_file(sensor.name), file.read_bytes()
    with workspace.lock("data"):
        replacing = target.exists() and target.read_bytes() != content
        if replacing and not _is_unused_starter(workspace, sensor.name):
            raise Refused(f"The sensor {sensor.name!r} exists already.", f"Edit {target}, or choose another name.")
        deployments = _with_deployment(workspace, sensor)
        if replacing or not workspace.suite_file(sensor.name).exists():
            with written_whole(workspace.suite_file(sensor.name)) as draft:
                draft.write_text(starter_suite(sensor.name, sensor.kind.rules()), encoding="utf-8")
        with written_whole(workspace.deployments) as draft:
            YAML().dump(deployments, draft)
        with written_whole(target) as draft:
            draft.write_bytes(content)
    workspace.inbox(sensor.name).mkdir(parents=True, exist_ok=True)
    return sensor


def check_cron_fields(file: Path, line: str) -> None:
    if len(line.split()) > 5:
        raise Refused(
            f"{file}: schedule.cron {line!r} has more than five fields, and Prefect would read the sixth as seconds.",
            CRON_REMEDY,
        )


def _is_unused_starter(workspace: WorkspaceStorage, name: str) -> bool:
    """A plant's own btp.toml may take the place of the one from `init`, as long as that loses nothing."""
    starter, suite = STARTERS / f"{name}.toml", workspace.suite_file(name)
    if not starter.exists() or (workspace.data / name).exists():
        return False
    pristine = starter_suite(name, read_sensor_file(starter).kind.rules())
    suite_unedited = not suite.exists() or suite.read_text(encoding="utf-8") == pristine
    return suite_unedited and workspace.sensor_file(name).read_bytes() == starter.read_bytes()


def _with_deployment(workspace: WorkspaceStorage, sensor: SensorConfig) -> Any:
    file = workspace.deployments
    try:
        document = YAML().load(file.read_text(encoding="utf-8-sig") if file.exists() else _NEW_DEPLOYMENTS)
    except YAMLError as error:
        raise Refused(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    deployments = document["deployments"] = document.get("deployments") or []
    schedule = sensor.settings.schedule
    retrain = _deployment("retrain", f"retrain-{sensor.name}", {"cron": schedule.cron, "timezone": schedule.timezone})
    retrain["parameters"] = {"sensors": [sensor.name]}
    retrain["triggers"] = [
        {
            "type": "event",
            "expect": ["softgauge.retrain-needed"],
            "match": {"prefect.resource.id": f"softgauge.sensor.{sensor.name}"},
        }
    ]
    shared = [
        _deployment("promote", "promote", {"interval": 60}),
        _deployment("monitor", "monitor", {"cron": "10 * * * *"}),
    ]
    named = {entry.get("name"): entry for entry in deployments}
    deployments.extend(entry for entry in [*shared, retrain] if entry["name"] not in named)
    if retrain["name"] in named:
        named[retrain["name"]]["schedules"] = retrain["schedules"]
    return document


def _deployment(flow: str, name: str, schedule: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "entrypoint": f"softgauge_flows.{flow}.{flow}",
        "schedules": [schedule],
        "concurrency_limit": {"limit": 1, "collision_strategy": "CANCEL_NEW"},
        # A worker imports Prefect before softgauge, so this one switch cannot wait for ours.
        "work_pool": {"name": WORK_POOL, "job_variables": {"env": {"DO_NOT_TRACK": TELEMETRY_OFF["DO_NOT_TRACK"]}}},
    }
