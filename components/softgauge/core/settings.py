"""The keys that every sensor file shares. Each kind adds its own."""

import codecs
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from softgauge.errors import Refused, suggest


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone; write one like 'Europe/Berlin'") from None
    return name


def _known_encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding; write one like 'cp1252'") from None
    return name


def positive_duration(text: str) -> str:
    # Left to itself, pandas reads a bare number as nanoseconds.
    if not re.fullmatch(r"\d+(\.\d+)? ?(ms|s|min|h|d)", text) or duration(text) <= pd.Timedelta(0):
        raise ValueError(f"{text!r} is not a duration; write one like '5s', '1min', '24h' or '30d'")
    return text


def _address_without_login(url: str) -> str:
    # A sensor file's values are recorded with every version, where anyone can read them.
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/[^?#@]*)?", url):
        raise ValueError("write the address like 'http://historian:8086', and put any login in the environment")
    return url


def duration(text: str) -> pd.Timedelta:
    return pd.Timedelta(text.replace("d", "D"))


Zone = Annotated[str, AfterValidator(_known_zone)]
Moment = datetime  # in the source's time zone, unless it has an offset
Duration = Annotated[str, AfterValidator(positive_duration)]


class Section(BaseModel):
    """A table of a settings file. An unknown key is an error, since a misspelt one would silently do nothing."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return given

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise Refused(" ".join(map(_describe, error.errors()))) from None


def _describe(error: Any) -> str:
    where = ".".join(map(str, error["loc"]))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] not in {"value_error", "missing"}:
        message += f", not {error['input']!r}"
    return f"{where}: " * bool(where) + str(message) + "." * (message[-1] not in ".?")


DateOrder = Literal["day-first", "month-first", "year-first"]
LayoutName = Literal["wide", "long", "pairs", "influx"]


class Source(Section):
    """How the plant's exports are written. What is None is told from each file, or refused if it cannot be."""

    timezone: Zone = "UTC"
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    layout: LayoutName | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    tag: str | None = None  # a long export's columns
    value: str | None = None
    quality: str | None = None
    good: list[int | str] | None = None  # quality codes
    missing: list[float] = Field(default_factory=list)  # values that stand for no reading
    columns: dict[str, str] = Field(default_factory=dict)  # our name = their name


class ConnectorSettings(Section):
    """Each connector adds its own keys."""

    start: Moment | None = None  # of the first pull
    overlap: Duration = "1d"  # each pull starts this long before the last one's end


class InfluxDb(ConnectorSettings):
    url: Annotated[str, AfterValidator(_address_without_login)]
    database: str
    measurements: list[str] = Field(min_length=1)


class Running(Section):
    """The plant runs while this column is within the bounds."""

    column: str
    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("give `above`, `below` or both")
        return self


class Excluded(Section):
    start: Moment
    end: Moment
    reason: str = ""

    @model_validator(mode="after")
    def _ends_after_its_start(self) -> Self:
        if self.end.replace(tzinfo=self.end.tzinfo or UTC) <= self.start.replace(tzinfo=self.start.tzinfo or UTC):
            raise ValueError("`end` must be after `start`")
        return self


class Search(Section):
    budget: float | None = Field(default=None, gt=0)  # seconds
    trials: int | None = Field(default=None, ge=1)
    candidates: list[str] = Field(default_factory=list)  # empty: all that the kind has
    seed: int = Field(default=0, ge=0, lt=2**31)
    workers: int | None = Field(default=None, ge=1)  # None: one for each core
    history_rows: int = Field(default=100_000, ge=100)


class Gate(Section):
    margin: float = Field(default=0.02, ge=0, lt=1)
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    slices: list[str] | None = None  # None: all that the kind has
    slice_margin: float = Field(default=0.10, ge=0)
    # Both count the kind's units (rows, rounds of sweeps, loadings). None: the kind's own size.
    min_holdout: int | None = Field(default=None, ge=4)
    max_holdout: int | None = Field(default=None, ge=4)


class Monitor(Section):
    window: int | None = Field(default=None, ge=4)  # in the kind's units. None: twice its smallest holdout
    tolerance: float = Field(default=1.25, ge=1)  # times the contest's RMSE
    stale_after: Duration = "2d"
    cool_down: Duration = "24h"


class Schedule(Section):
    cron: str = "0 3 * * *"
    timezone: Zone = "UTC"


# Keys that have no part in what a model learns.
OPERATIONAL = {"approval", "connector", "influxdb", "monitor", "schedule"}


class Settings(Section):
    kind: str
    approval: Literal["manual", "auto"] = "manual"
    source: Source = Source()
    influxdb: InfluxDb | None = None
    connector: dict[str, Any] | None = None  # `type` names a plug-in, which checks the other keys at each pull
    running: Running | None = None
    exclude: list[Excluded] = Field(default_factory=list)
    search: Search = Search()
    gate: Gate = Gate()
    monitor: Monitor = Monitor()
    schedule: Schedule = Schedule()

    @model_validator(mode="after")
    def _has_one_connector(self) -> Self:
        if self.connector is not None and not isinstance(self.connector.get("type"), str):
            raise ValueError("[connector] needs `type`, the name of a plug-in's connector")
        if self.connector and self.influxdb:
            raise ValueError("give [influxdb] or [connector], not both")
        return self

    @property
    def has_connector(self) -> bool:
        return bool(self.influxdb or self.connector)

    def instant(self, moment: datetime) -> pd.Timestamp:
        return pd.Timestamp(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(self.source.timezone)))


class LearningSettings(Section):
    mode: Literal["auto", "bias", "off"] = "auto"
    limit: float | None = Field(default=None, gt=0)  # in the target's unit. None: from the labels' spread


class LabelDelaySettings(Settings):
    """For kinds whose labels are measured, and come back some time after their rows."""

    label_delay: Duration | None = None  # None: labels are never used at prediction
    learning: LearningSettings = LearningSettings()
