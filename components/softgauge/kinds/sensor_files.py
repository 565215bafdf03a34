"""Reads sensor files."""

import tomllib
from pathlib import Path

from softgauge.core.sensor import SensorConfig
from softgauge.errors import Refused
from softgauge.kinds import build_kind
from softgauge.storage.workspace import SENSOR_NAME, WorkspaceStorage


def read_sensor_file(file: Path) -> SensorConfig:
    if file.suffix != ".toml" or not SENSOR_NAME.fullmatch(file.stem):
        raise Refused(
            f"{file.name!r} cannot name a sensor.", "Call the file NAME.toml, with up to 64 letters, digits, - and _."
        )
    try:
        return SensorConfig(file.stem, build_kind(tomllib.loads(file.read_text(encoding="utf-8-sig"))))
    except OSError as error:
        raise Refused(f"{file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise Refused(f"{file} is not valid TOML in UTF-8: {error}.") from None
    except Refused as refusal:
        raise Refused(f"{file}: {refusal.headline}", refusal.remedy) from None


def read_sensor(workspace: WorkspaceStorage, name: str) -> SensorConfig:
    workspace.require(name)
    return read_sensor_file(workspace.sensor_file(name))
