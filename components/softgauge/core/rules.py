"""Starter rules, written in Great Expectations' own JSON so that adding a sensor need not import it."""

from typing import Any, Literal

Rule = dict[str, Any]
Severity = Literal["critical", "warning"]

HELD_COVERAGE = 0.05  # for inputs whose gaps are held over or stood in for: the share of usable rows judges the rest
# What historians and controllers write where they have no reading.
SENTINELS = (3276.7, -3276.8, 32767.0, -32768.0, 65535.0, 999.0, -999.0, 9999.0, -9999.0, 99999.0, -99999.0)
USABLE = "row_usable"  # 1 where a row survives screening and repair, else 0


def rule(expectation: str, description: str, severity: Severity = "critical", **kwargs: Any) -> Rule:
    return {"type": expectation, "description": description, "severity": severity, "kwargs": kwargs, "meta": {}}


def between(
    column: str, low: float | None, high: float | None, why: str, mostly: float = 0.95, severity: Severity = "critical"
) -> Rule:
    bounds = {name: bound for name, bound in (("min_value", low), ("max_value", high)) if bound is not None}
    return rule("expect_column_values_to_be_between", why, severity, column=column, **bounds, mostly=mostly)


def present(column: str, mostly: float = 0.9) -> Rule:
    why = "Coverage: an empty column would pass any range rule."
    return rule("expect_column_values_to_not_be_null", why, column=column, mostly=mostly)


def enough_rows(fewest: int) -> list[Rule]:
    return [
        rule("expect_table_row_count_to_be_between", "Number of rows", min_value=fewest),
        rule(
            "expect_column_mean_to_be_between",
            "Share of rows left after all limits and repairs",
            column=USABLE,
            min_value=0.8,
        ),
    ]
