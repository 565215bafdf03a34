"""A model as data: JSON, ONNX and LightGBM text, with a few rows and the answers that its original gave."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from softgauge.data.suite import Limit
from softgauge.errors import Fault
from softgauge.kinds import build_kind
from softgauge.sensor import Kind, Model
from softgauge.settings import OPERATIONAL, Settings

FORMAT = 1
MANIFEST = "bundle.json"


@dataclass(frozen=True)
class Bundle:
    sensor: str
    kind: Kind[Settings]
    limits: list[Limit]
    model: Model
    half_widths: dict[str, list[float]] | None  # of the 90 % interval, by status. The naive rule has none

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        manifest = {
            "format": FORMAT,
            "sensor": self.sensor,
            # Defaults are written out, so that a later release's cannot change this model.
            "settings": self.kind.settings.model_dump(mode="json", exclude={*OPERATIONAL, "search", "gate", "exclude"}),
            "limits": [limit.model_dump() for limit in self.limits],
            "half_widths": self.half_widths,
            "model_format": self.model.format,
            "model": self.model.model_dump(mode="json", context={"folder": folder}),
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, allow_nan=False), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Bundle:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        newer = "Upgrade softgauge: a later release wrote it."
        if manifest["format"] > FORMAT:
            raise Fault(f"The bundle has format {manifest['format']}, and this release reads up to {FORMAT}.", newer)
        kind = build_kind(manifest["settings"])
        models = {model.format: model for model in kind.models}
        if manifest["model_format"] not in models:
            raise Fault(f"The bundle holds a model of the unknown format {manifest['model_format']!r}.", newer)
        return cls(
            sensor=manifest["sensor"],
            kind=kind,
            limits=[Limit.model_validate(limit) for limit in manifest["limits"]],
            model=models[manifest["model_format"]].model_validate(manifest["model"], context={"folder": folder}),
            half_widths=manifest["half_widths"],
        )
