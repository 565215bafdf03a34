"""The loading paper's Table 1: what each reading may be, and how a missing one is filled.

The ranges here only seed a new sensor's suite. After that, only the suite's limits apply.
"""

import numpy as np
import pandas as pd

from softgauge.core import rules
from softgauge.core.arrays import Floats, Ints
from softgauge.core.rows import Rows
from softgauge.core.sensor import UNBOUNDED, Bounds

LOADING = ("length_m", "speed_mps", "flow_tps", "duration_s")  # D, V, Q, T
ADJUSTING = ("height_m", "speed_adj", "flow_adj")  # H, ΔV, ΔQ
MASS = "mass_t"

# column: decimal places, lowest, highest
TABLE_1: dict[str, tuple[int, float | None, float | None]] = {
    "length_m": (3, 0.115, 0.125),
    "speed_mps": (3, 0.008, 0.108),
    "flow_tps": (3, 0.0, 0.310),
    "duration_s": (2, 1.50, 3.00),
    "speed_adj": (3, None, None),
    "height_m": (2, -0.20, 0.20),
    "flow_adj": (3, None, None),
    MASS: (3, 0.500, 0.850),
}
HOLD_POINTS = 3


def scaled_table(scale: float) -> dict[str, tuple[int, float | None, float | None]]:
    """Table 1 for a plant that loads `scale` times the paper's 0.7 t at a point. The flow limit never shrinks."""
    return TABLE_1 | {
        MASS: (3, round(0.5 * scale, 3), round(0.85 * scale, 3)),
        "flow_tps": (3, 0.0, round(0.31 * max(scale, 1), 3)),
    }


def starter_rules(scale: float) -> list[rules.Rule]:
    suite = [
        *rules.enough_rows(300),
        rules.rule(
            "expect_column_values_to_match_regex",
            "Truck number: seven digits.",
            column="truck",
            regex="^[0-9]{7}$",
            mostly=0.95,
        ),
        rules.present("truck"),
    ]
    for column, (places, low, high) in scaled_table(scale).items():
        if low is not None:
            suite.append(rules.between(column, low, high, "Permitted deviation at one loading point."))
        suite.append(rules.present(column, mostly=0.2 if column == MASS else 0.9))  # not every wagon is weighed
        # On the column's longest value, because exports drop trailing zeros.
        suite.append(
            rules.rule(
                "expect_column_max_to_be_between",
                f"Precision: decimal places of {column}",
                "warning",
                column=f"{column}_decimals",
                min_value=places,
                max_value=places,
            )
        )
    return [
        *suite,
        rules.between("length_balance", 0.9, 1.1, "Length ÷ (speed × time).", severity="warning"),
        rules.between("mass_balance", 0.7, 1.3, "Mass ÷ (flow × time).", severity="warning"),
    ]


def implied_rules(bounds: Bounds) -> list[rules.Rule]:
    """Limits that Table 1 lacks: it does not bound the adjustments, and it allows a flow of 0."""
    implied = []
    for adjustment, reading in (("speed_adj", "speed_mps"), ("flow_adj", "flow_tps")):
        low, high = bounds.get(reading, UNBOUNDED)
        if np.isfinite(most := round(high - low, 6)):
            implied.append(rules.between(adjustment, -most, most, "No change is larger than its reading's range."))
    lightest, longest = bounds.get(MASS, UNBOUNDED)[0], bounds.get("duration_s", UNBOUNDED)[1]
    if lightest > 0 and 0 < longest < np.inf:
        least = float(f"{lightest / longest / 2:.2g}")
        implied.append(rules.between("flow_tps", least, None, "Half of what the lightest and longest point needs."))
    return implied


def measures(rows: Rows) -> dict[str, Floats]:
    # Live rows come without a mass.
    given = {name: rows.column(name) if rows.has(name) else np.full(len(rows), np.nan) for name in TABLE_1}
    with np.errstate(divide="ignore", invalid="ignore"):
        return {f"{column}_decimals": _decimals(values) for column, values in given.items()} | {
            "length_balance": given["length_m"] / (given["speed_mps"] * given["duration_s"]),
            "mass_balance": given[MASS] / (given["flow_tps"] * given["duration_s"]),
        }


def supplement(table: pd.DataFrame, loading: Ints, two_sided: bool) -> pd.DataFrame:
    """Calculation from the other readings first, then the neighbours in the same loading."""
    table = table.copy()

    def fill(column: str, values: pd.Series) -> None:
        table[column] = table[column].fillna(values.replace([np.inf, -np.inf], np.nan).round(TABLE_1[column][0]))

    def previous(column: str) -> pd.Series:
        return table[column].groupby(loading).shift()

    fill("length_m", table["speed_mps"] * table["duration_s"])
    fill("speed_mps", table["length_m"] / table["duration_s"])
    fill("duration_s", table["length_m"] / table["speed_mps"])
    fill("flow_tps", previous("flow_tps") + table["flow_adj"])
    for column in (*LOADING, "height_m"):
        if two_sided:
            fill(column, between_neighbours(table[column], loading))
        fill(column, table[column].groupby(loading).ffill(limit=HOLD_POINTS))
    for adjustment, reading in (("speed_adj", "speed_mps"), ("flow_adj", "flow_tps")):
        fill(adjustment, table[reading] - previous(reading).fillna(table[reading]))
    return table


def between_neighbours(values: pd.Series, loading: Ints) -> pd.Series:
    grouped = values.groupby(loading)
    return (grouped.shift(1) + grouped.shift(-1)) / 2


def _decimals(values: Floats) -> Floats:
    places = sum(np.abs(values - values.round(count)) > 1e-9 for count in range(7))
    return np.where(np.isnan(values), np.nan, places)
