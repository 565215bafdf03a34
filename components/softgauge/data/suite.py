"""A sensor's suite as plain data, and the limits in it that single rows can be held to without GX."""

import json
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Mask
from softgauge.core.rules import Rule
from softgauge.core.stored import Stored
from softgauge.errors import Refused

Suite = dict[str, Any]

_BETWEEN = "expect_column_values_to_be_between"
_REGEX = "expect_column_values_to_match_regex"
_IN_SET = "expect_column_values_to_be_in_set"


class BrokenSuite(Refused):
    """The rules are at fault, not the data."""


def starter_suite(sensor: str, rules: list[Rule]) -> str:
    return json.dumps({"name": sensor, "expectations": rules, "meta": {}}, indent=2, ensure_ascii=False) + "\n"


def read_suite(file: Path) -> Suite:
    try:
        suite = json.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        remedy = f"Restore it, or run `softgauge add sensors/{file.stem}.toml` for a starter suite."
        raise Refused(f"{file} cannot be read: {error.strerror}.", remedy) from None
    except ValueError as error:
        raise Refused(f"{file} is not valid JSON: {error}.") from None
    rules = suite.get("expectations") if isinstance(suite, dict) else None
    if not rules or not all(isinstance(rule, dict) and {"type", "kwargs"} <= rule.keys() for rule in rules):
        raise Refused(f"{file} needs a list of `expectations`, each with a `type` and `kwargs`.")
    return dict(suite)


def is_critical(rule: Rule) -> bool:
    return str(rule.get("severity", "critical")).lower() == "critical"


def is_limit(rule: Rule) -> bool:
    unconditional = not rule["kwargs"].get("row_condition")
    return rule["type"] in {_BETWEEN, _REGEX, _IN_SET} and is_critical(rule) and unconditional


class Limit(Stored):
    """A critical rule on single values. It travels in the bundle, so live rows meet what the holdout met."""

    type: str
    kwargs: dict[str, Any]

    @property
    def column(self) -> str:
        return str(self.kwargs["column"])

    @cached_property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and highest number that it allows, if it is a range."""
        if self.type != _BETWEEN or self.column == "time":
            return None

        def edge(side: str, inward: float) -> float:
            if (value := self.kwargs.get(f"{side}_value")) is None:
                return -inward
            return math.nextafter(value, inward) if self.kwargs.get(f"strict_{side}") else float(value)

        return edge("min", math.inf), edge("max", -math.inf)

    def broken_by(self, values: np.ndarray | pd.Series) -> Mask:
        """As in GX, a blank breaks no limit. Times may be in nanoseconds."""
        if self.bounds:
            return outside(np.asarray(values), *self.bounds)
        cells = pd.Series(pd.to_datetime(values, utc=True) if self.column == "time" else values)
        if self.type == _REGEX:
            return np.asarray(cells.notna() & ~cells.astype("str").str.contains(self.kwargs["regex"]))
        if self.type == _IN_SET:
            return np.asarray(cells.notna() & ~cells.isin(self.kwargs["value_set"]))
        broken = np.zeros(len(cells), dtype=bool)
        if (first := self.kwargs.get("min_value")) is not None:
            broken |= np.asarray(cells <= first if self.kwargs.get("strict_min") else cells < first)
        if (last := self.kwargs.get("max_value")) is not None:
            broken |= np.asarray(cells >= last if self.kwargs.get("strict_max") else cells > last)
        return broken

    def complaint(self) -> str:
        if self.type == _REGEX:
            return f"{self.column} does not match {self.kwargs['regex']}"
        if self.type == _IN_SET:
            return f"{self.column} is not one of {self.kwargs['value_set']}"
        low, high = self.kwargs.get("min_value"), self.kwargs.get("max_value")
        bounds = f"below {low}" if high is None else f"above {high}" if low is None else f"outside {low} to {high}"
        return f"{self.column} is {bounds}"


def outside(values: Floats, low: Floats | float, high: Floats | float) -> Mask:
    return (values < low) | (values > high)


def bounds_of(limits: Sequence[Limit]) -> dict[str, tuple[float, float]]:
    """What all of a column's ranges allow."""
    bounds: dict[str, tuple[float, float]] = {}
    for limit in limits:
        if limit.bounds:
            low, high = bounds.get(limit.column, limit.bounds)
            bounds[limit.column] = max(low, limit.bounds[0]), min(high, limit.bounds[1])
    return bounds


def limits_of(suite: Suite) -> list[Limit]:
    return [Limit(type=rule["type"], kwargs=rule["kwargs"]) for rule in suite["expectations"] if is_limit(rule)]
