"""The contract that a kind of sensor fulfils.

A kind describes its table, mends and labels rows, and offers candidates. It never splits, tunes or scores:
those are written once, in `contest`, for all kinds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints, Mask, Texts
from softgauge.core.early_stopping import EarlyStopping
from softgauge.core.rows import Rows
from softgauge.core.rules import Rule
from softgauge.core.settings import LabelDelaySettings, Settings, duration
from softgauge.core.stored import Stored
from softgauge.errors import Refused

Params = Mapping[str, Any]
Bounds = Mapping[str, tuple[float, float]]  # the lowest and highest value that the suite allows in each column
UNBOUNDED = (-np.inf, np.inf)
# A plant's own inputs have no limits in the suite until someone writes them. Training ranges stand in.
DOUBTFUL_RANGES, UNUSABLE_RANGES = 1, 20
FAR_OUTSIDE = "{} is far outside the values that the model was trained on"
STUCK_ROWS = 16  # how far back the jump of a failed transmitter is looked for
# Measured by the plant; estimated by softgauge in place of a measurement; or defined by a formula.
Origin = Literal["reference", "derived", "computed"]


@dataclass(frozen=True)
class Schema:
    """The columns of a kind's table, besides `time`."""

    inputs: tuple[str, ...]  # a row that still lacks one after repair is set aside
    keys: tuple[str, ...] = ()  # with `time`, they name a row
    optional: tuple[str, ...] = ()  # the column must exist, but a model copes with blanks
    labels: tuple[str, ...] = ()  # may be absent or blank. The first is the one that is predicted
    text: tuple[str, ...] = ()
    digits: Mapping[str, int] = field(default_factory=dict)  # text columns that are numbers of a fixed length
    open_ended: bool = False  # every other numeric column is an input too
    input_dtype: str = "float64"

    @property
    def row_name(self) -> list[str]:
        return ["time", *self.keys]

    @property
    def required(self) -> list[str]:
        return [*self.row_name, *self.inputs, *self.optional]

    @cached_property
    def known(self) -> dict[str, None]:
        """Every column with a name of ours, as an ordered set."""
        return dict.fromkeys([*self.required, *self.labels])

    def readings(self, table: pd.DataFrame) -> list[str]:
        """The numeric inputs that `table` has."""
        others = {*self.row_name, *self.labels, *self.text}
        return [name for name in table.columns if name not in others and not name.startswith("~")]


@dataclass(frozen=True)
class Labels:
    """The truth for each of some `Rows`."""

    values: Floats  # (rows, outputs), NaN where unknown
    scored: Mask  # complete and measured: a filled-in label may teach, but never judge
    known_at: Ints  # time of the last row that the label, or a repair of its row, draws on
    unit: Ints  # rows that are split and judged together share a number, rising with time
    definition: dict[str, Any]  # two models can be compared only while this is the same
    origin: Origin
    flags: Floats | None = None  # 0, 1 or NaN, where the kind also classifies

    def head(self, count: int) -> Labels:
        return replace(self, **{name: values[:count] for name, values in self.arrays().items()})

    def arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True)
class Estimate:
    """A model's answer for the rows that it was asked about."""

    values: Floats  # (asked, outputs), NaN where nothing sound can be said
    quality_flags: Mapping[str, Mask] = field(default_factory=dict)  # reason: where it holds
    flags: Floats | None = None  # probability

    @classmethod
    def joined(cls, parts: Sequence[Estimate]) -> Estimate:
        if len(parts) == 1:
            return parts[0]
        quality_flags = {
            reason: np.concatenate([part.quality_flags[reason] for part in parts]) for reason in parts[0].quality_flags
        }
        flags = [part.flags for part in parts if part.flags is not None]
        return cls(
            np.concatenate([part.values for part in parts]), quality_flags, np.concatenate(flags) if flags else None
        )


class Model(Stored):
    """Fitted values, and how to use them. A row's answer never depends on a later row."""

    format: ClassVar[str]  # names the stored layout and its meaning: change either, and take a new name

    @abstractmethod
    def predict(self, rows: Rows, asked: Ints) -> Estimate: ...

    @property
    def columns(self) -> list[str]:
        """The inputs it needs, where the layout leaves that open."""
        return []

    @property
    def reach(self) -> int:
        """In how many rows' estimates one wrong reading takes part."""
        return 1

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Each input's lowest and highest value in training, if it keeps them."""
        return {}


@dataclass(frozen=True)
class Training:
    """What a candidate may learn from. The holdout is not in it."""

    rows: Rows
    labels: Labels
    allowed: Mask  # the training rows
    weights: Floats  # 0 outside them, and for those too old to count
    validation: Ints  # for stopping early only; empty where the length is already settled
    seed: int
    stopping: Callable[[str], EarlyStopping]  # one for each stage of the fit, by name

    @property
    def train_rows(self) -> Ints:
        return np.flatnonzero((self.weights > 0) & np.isfinite(self.labels.values).all(axis=1))

    def shared[T](self, name: Hashable, fit: Callable[[], T]) -> T:
        """A stage that is fitted once for all trials on these rows. It may read neither parameters nor `weights`."""
        return self.rows.derived((name, self.seed, np.packbits(self.allowed).tobytes()), fit)


def require_examples(train_rows: Ints) -> None:
    if len(train_rows) < 10:
        raise Refused(
            f"Only {len(train_rows)} training rows have a label and enough unbroken history.",
            "Ingest more rows; a long `horizon` or `frozen_after` needs more.",
        )


@dataclass(frozen=True)
class Range:
    """Whole numbers if the default is one."""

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
    builds_on: str | None = None  # a candidate whose best parameters it takes over, where their names are the same
    costly: bool = False  # a blend may hold only one such model

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: dimension.default for name, dimension in self.space.items()}


@dataclass(frozen=True)
class Slice:
    """A part of the holdout on which a challenger must not be worse."""

    group: str
    name: str
    rows: Mask
    output: int | None = None  # None: all outputs
    measure: Literal["error", "unit total", "missed flags"] = "error"


@dataclass(frozen=True)
class Simulation:
    rows: int
    seed: int = 0
    start: pd.Timestamp = field(default_factory=lambda: pd.Timestamp("2026-01-01", tz="UTC"))
    drift: float = 0.0  # 1 is enough to outdate a model
    faults: float = 0.0  # share of rows with a bad reading

    def drift_over(self, count: int) -> Floats:
        """The plant moves during the first quarter of the file, then stays."""
        return self.drift * np.minimum(np.linspace(0, 4, count), 1)


# Takes the times, keys, predictions and reasons of one step after another. Returns columns, and may add reasons.
Tally = Callable[[Ints, Mapping[str, np.ndarray], Floats, Texts], dict[str, Floats]]


class Kind[S: Settings](ABC):
    settings_type: ClassVar[type[Settings]]
    models: ClassVar[tuple[type[Model], ...]]  # all that its candidates and naive rule can return
    naive_rule: ClassVar[str]
    naive_half_lives: ClassVar[tuple[float, ...]] = (64.0,)  # in labels, of the naive rule's correction
    unit_name: ClassVar[str]  # plural
    default_holdout: ClassVar[tuple[int, int]]  # fewest that can be judged, most that are needed
    slice_groups: ClassVar[tuple[str, ...]]
    flag_column: ClassVar[str | None] = None
    tally_columns: ClassVar[tuple[str, ...]] = ()
    derived_columns: ClassVar[tuple[str, ...]] = ()  # that `repair` adds
    own_label: ClassVar[str | None] = None  # the one of those that judges earlier rows' forecasts
    unusable_ranges: ClassVar[float] = UNUSABLE_RANGES  # an input so far outside its training range gives no estimate
    simulated_rows: ClassVar[int] = 4000
    folds: ClassVar[int] = 4  # of validation. With 1, the newest rows alone

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @abstractmethod
    def own_schema(self) -> Schema: ...

    @cached_property
    def schema(self) -> Schema:
        schema, running = self.own_schema(), self.settings.running
        if running is None or running.column in [*schema.required, *schema.labels]:
            return schema
        return replace(schema, optional=(*schema.optional, running.column))

    @property
    @abstractmethod
    def quantity(self) -> str:
        """What is predicted, with its unit."""

    def possible(self, bounds: Bounds) -> tuple[float, float]:
        """The lowest and highest value that the predicted quantity can have."""
        return bounds.get(self.schema.labels[0], UNBOUNDED)

    @property
    def holdout_units(self) -> tuple[int, int]:
        gate = self.settings.gate
        return gate.min_holdout or self.default_holdout[0], gate.max_holdout or self.default_holdout[1]

    @cached_property
    def output_suffixes(self) -> list[str]:
        return [""]

    @property
    def label_delay_s(self) -> float | None:
        """After how long a label may correct a prediction."""
        delay = self.settings.label_delay if isinstance(self.settings, LabelDelaySettings) else None
        return duration(delay).total_seconds() if delay else None

    @property
    def extra_columns(self) -> list[str]:
        return [*filter(None, [self.flag_column]), *self.tally_columns]

    @abstractmethod
    def rules(self) -> list[Rule]:
        """The starter suite."""

    def implied_rules(self, bounds: Bounds) -> list[Rule]:
        """Limits that follow from the suite's by physics. Rows are held to them too."""
        return []

    def transmitters(self, table: pd.DataFrame) -> list[str]:
        """The columns that each hold one instrument's readings, in which outages are looked for."""
        return self.schema.readings(table)

    def wild(self, table: pd.DataFrame) -> pd.DataFrame:
        """The cells that `align` must not average with their neighbours, judged with no later period."""
        return pd.DataFrame(index=table.index)

    def guarded(self, columns: Sequence[str]) -> list[str]:
        """What is compared with training before an estimate is trusted, for a model that needs these `columns`."""
        return list(dict.fromkeys([*self.schema.inputs, *columns]))

    def guarded_readings(self, rows: Rows, names: Sequence[str]) -> Floats:
        return rows.matrix(names)

    def measures(self, rows: Rows) -> dict[str, Floats]:
        """Extra columns for the suite to judge. A row that breaks a critical rule on one is set aside."""
        return {}

    def align(self, table: pd.DataFrame) -> pd.DataFrame:
        """One row for each prediction. Events keep their own times."""
        return table

    def stamps(self, times: pd.Series) -> pd.Series:
        """The times of the aligned rows that these readings belong to."""
        return times

    @cached_property
    def period_ns(self) -> int:
        """0 for events."""
        return 0

    def examples_in(self, table: pd.DataFrame) -> int:
        """About how many rows to learn from these stored rows will give."""
        return len(table)

    def faults(self, table: pd.DataFrame, *, two_sided: bool) -> dict[str, pd.DataFrame]:
        """Cells that are within their limits and suspect all the same, by a word for the fault."""
        return {}

    def repair(self, table: pd.DataFrame, suspect: Mapping[str, pd.DataFrame], *, two_sided: bool) -> pd.DataFrame:
        """Fill blank inputs. Later rows may be used only if `two_sided`, and only up to a label's `known_at`."""
        return table

    @abstractmethod
    def runs(self, table: pd.DataFrame) -> Ints:
        """Number the unbroken stretches of usable rows, from each row's past alone."""

    @abstractmethod
    def label(self, rows: Rows) -> Labels: ...

    @abstractmethod
    def candidates(self) -> list[Candidate]:
        """Cheapest first. The first also decides how much history is used. Only their fits may import torch."""

    @abstractmethod
    def naive(self, training: Training) -> Model: ...

    @abstractmethod
    def slices(self, holdout: pd.DataFrame, earlier: pd.DataFrame) -> list[Slice]: ...

    def signals(self, table: pd.DataFrame) -> pd.DataFrame:
        """The series that monitoring watches, from a table of a model's inputs."""
        return table[self.schema.readings(table)]

    def substituted(self, table: pd.DataFrame, other: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        """`table` with one input at a time taken from `other`, so that the report can measure its worth."""
        for name in (name for name in table.columns if name not in self.schema.row_name and not name.startswith("~")):
            yield name, table.assign(**{name: other[name]})

    @property
    @abstractmethod
    def memory(self) -> tuple[int, int]:
        """How many streams are open at once, such as radars, and how many of each one's rows a prediction draws on."""

    def bearing_on_later_rows(self, table: pd.DataFrame) -> Ints:
        """For a kind with no keys: the stored rows that the screening of later ones may draw on."""
        return np.arange(len(table))[-self.memory[1] :]

    @property
    def settling_rows(self) -> int:
        """Rows after a repair or a gap in which `untroubled` is not asked."""
        return 0

    def untroubled(self, recent: Rows, new: Rows, readings: tuple[str, ...]) -> dict[str, Any] | None:
        """For speed only: the run numbers and derived columns of whole rows within their limits that follow `recent`.

        None unless it is certain that aligning and repairing would change nothing.
        """
        return None

    def tally(self) -> Tally | None:
        """Adds `tally_columns` to one stream's predictions."""
        return None

    @abstractmethod
    def simulate(self, simulation: Simulation) -> pd.DataFrame: ...


@dataclass(frozen=True)
class SensorConfig:
    name: str
    kind: Kind[Settings]

    @property
    def settings(self) -> Settings:
        return self.kind.settings
