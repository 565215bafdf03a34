"""A model as data: JSON, ONNX and LightGBM text, with a few rows and the answers that its original gave."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from softgauge.core import plugins
from softgauge.core.arrays import Floats, Ints, Texts
from softgauge.core.rows import Rows
from softgauge.core.sensor import STUCK_ROWS, Estimate, Kind, Lookback
from softgauge.core.sensor.model import either
from softgauge.core.settings import OPERATIONAL, Settings
from softgauge.data.suite import Limit, bounds_of
from softgauge.errors import Fault
from softgauge.inference.blend import Blend
from softgauge.inference.correction import Correction
from softgauge.inference.envelope import Envelope
from softgauge.inference.input_guard import InputGuard
from softgauge.inference.learner import Learner
from softgauge.inference.learning import CORRECTION, Learning
from softgauge.inference.model_formats import model_formats, packages_to_read
from softgauge.kinds import build_kind

FORMAT = 2
MANIFEST = "bundle.json"


@dataclass(frozen=True)
class Bundle:
    sensor: str
    kind: Kind[Settings]
    limits: list[Limit]
    model: Blend
    half_widths: dict[str, list[float]] | None  # of the 90 % interval, by status. The naive rule has none
    correction: Correction | None = None  # where labels come back
    learning: Learning | None = None  # format 1 has only the correction

    @cached_property
    def learner(self) -> Learner | None:
        return Learner(self.correction, self.learning) if self.correction else None

    @property
    def columns(self) -> list[str]:
        """The inputs that it needs, where the schema leaves that open."""
        learnt = self.learning.columns if self.learning else ()
        guarded = self.model.guard.other_columns if self.model.guard else ()  # they stay if learning is taken away
        return list(dict.fromkeys([*self.model.columns, *learnt, *guarded]))

    @cached_property
    def lookbacks(self) -> list[Lookback]:
        return [*self.model.lookbacks, *(self.learning.lookbacks if self.learning else ())]

    @cached_property
    def memory(self) -> int:
        """How many of a stream's rows an answer draws on."""
        return max([self.kind.memory[1], *(lookback.memory + STUCK_ROWS for lookback in self.lookbacks)])

    @property
    def extra_columns(self) -> list[str]:
        return [*self.kind.extra_columns, *[CORRECTION] * bool(self.learning)]

    def estimate(self, rows: Rows, asked: Ints) -> Estimate:
        """The model's own, with the quality flags of all that learning reads too."""
        if not (self.learning and self.learning.essential):
            return self.model.predict(rows, asked)
        estimate = self.model.predict(rows, asked, self.learning.lookbacks)
        lacking = self.learning.essential.quality_flags(rows, asked)
        return replace(estimate, quality_flags=either(estimate.quality_flags, lacking))

    def flag_impossible(self, values: Floats, reasons: Texts) -> None:
        """Gives a reason to final `values` outside the target's limits, and blanks those that no usual error explains.

        Both arrays are changed in place. A target that runs near a limit is often missed by a little, and that
        estimate is still worth having.
        """
        low, high = self._possible
        if not ((values < low) | (values > high)).any():
            return
        excess = np.maximum(low - values, values - high)
        for outside, side in ((values < low, f"below {low:g}"), (values > high, f"above {high:g}")):
            rows, why = outside.any(axis=1), f"the estimate is {side}, the target's limit"
            reasons[rows] = [f"{earlier}; {why}" if earlier else why for earlier in reasons[rows]]
        if self.half_widths:
            values[(excess > self.half_widths["degraded"]).any(axis=1)] = np.nan

    @cached_property
    def _possible(self) -> tuple[float, float]:
        return self.kind.possible(bounds_of(self.limits))

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        manifest = {
            "format": FORMAT,
            "sensor": self.sensor,
            "plugins": packages_to_read(self.kind, self.model.models),
            # Defaults are written out, so that a later release's cannot change this model.
            "settings": self.kind.settings.model_dump(mode="json", exclude={*OPERATIONAL, "search", "gate", "exclude"}),
            "limits": [limit.model_dump() for limit in self.limits],
            "half_widths": self.half_widths,
            "correction": self.correction and self.correction.model_dump(),
            "learning": self.learning and self.learning.model_dump(mode="json", context={"folder": folder}),
            "envelope": self.model.guard and self.model.guard.envelope.model_dump(mode="json"),
            "models": [
                {
                    "weight": weight,
                    "format": model.format,
                    "fitted": model.model_dump(mode="json", context={"folder": folder}),
                }
                for weight, model in zip(self.model.weights, self.model.models, strict=True)
            ],
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, allow_nan=False), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Bundle:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        newer = "Upgrade softgauge: a later release wrote it."
        if manifest["format"] > FORMAT:
            raise Fault(f"The bundle has format {manifest['format']}, and this release reads up to {FORMAT}.", newer)
        plugins.require(packages := manifest.get("plugins", {}))
        kind = build_kind(manifest["settings"])
        known, members = model_formats(kind, list(packages)), manifest["models"]
        if unknown := {member["format"] for member in members} - known.keys():
            makers = " or ".join(f"{name} {version}" for name, version in packages.items())
            remedy = f"Install {makers}, which made it, or upgrade softgauge." if packages else newer
            raise Fault(f"The bundle holds a model of the unknown format {min(unknown)!r}.", remedy)
        models = [
            known[member["format"]].model_validate(member["fitted"], context={"folder": folder}) for member in members
        ]
        if "envelope" in manifest:
            envelope = manifest["envelope"] and Envelope.model_validate(manifest["envelope"])
        else:  # format 1
            envelope = Envelope.of_ranges({name: ends for model in models for name, ends in model.ranges.items()})
        blend = Blend(models, [member["weight"] for member in members])
        blend = replace(blend, guard=InputGuard(kind, envelope, blend.columns) if envelope else None)
        return cls(
            sensor=manifest["sensor"],
            kind=kind,
            limits=[Limit.model_validate(limit) for limit in manifest["limits"]],
            model=blend,
            half_widths=manifest["half_widths"],
            correction=manifest["correction"] and Correction.model_validate(manifest["correction"]),
            learning=(rule := manifest.get("learning")) and Learning.model_validate(rule, context={"folder": folder}),
        )
