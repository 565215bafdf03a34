"""The interface of a candidate: what it may learn from, and the parameters that are searched."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from softgauge.core import plugins
from softgauge.core.arrays import Floats, Ints, Mask
from softgauge.core.early_stopping import EarlyStopping
from softgauge.core.rows import Rows
from softgauge.core.sensor.labels import Labels
from softgauge.core.sensor.model import Model
from softgauge.errors import Refused

Params = Mapping[str, Any]


@dataclass(frozen=True)
class Training:
    """What a candidate may learn from. The holdout is not in it."""

    rows: Rows
    labels: Labels
    allowed: Mask  # the training rows
    weights: Floats  # 0 for other rows, and for rows older than the training window
    validation: Ints  # rows for early stopping only; empty if the number of steps is already fixed
    seed: int
    stopping: Callable[[str], EarlyStopping]  # one for each stage of the fit, by name

    @property
    def train_rows(self) -> Ints:
        return np.flatnonzero((self.weights > 0) & np.isfinite(self.labels.values).all(axis=1))

    def shared[T](self, name: Hashable, fit: Callable[[], T]) -> T:
        """Calls `fit` once for all trials on these rows, so `fit` may read neither parameters nor `weights`."""
        return self.rows.derived((name, self.seed, np.packbits(self.allowed).tobytes()), fit)


def require_examples(train_rows: Ints) -> None:
    if len(train_rows) < 10:
        raise Refused(
            f"Only {len(train_rows)} training rows have a label and enough unbroken history.",
            "Ingest more rows; a long `horizon` or `frozen_after` needs more.",
        )


@dataclass(frozen=True)
class Range:
    """A numeric parameter's search range. It takes integers if `default` is an integer."""

    low: float
    high: float
    default: float
    log: bool = False


@dataclass(frozen=True)
class Choice:
    options: tuple[Any, ...]  # the first is the default

    @property
    def default(self) -> Any:
        return self.options[0]


Space = Mapping[str, Range | Choice]


@dataclass(frozen=True)
class Candidate:
    name: str
    fit: Callable[[Training, Params], Model]
    space: Space = field(default_factory=dict)
    builds_on: str | None = None  # a candidate from which it inherits the best values of same-named parameters
    costly: bool = False  # a blend may hold only one such model
    model: type[Model] | None = None  # the class that `fit` returns, which is needed to load a stored model
    plugin: plugins.Package | None = None  # filled in when a plug-in's candidate is loaded

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: dimension.default for name, dimension in self.space.items()}
