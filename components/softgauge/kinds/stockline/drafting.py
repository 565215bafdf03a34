"""Works the radars' settings out from an export."""

import numpy as np
import pandas as pd

from softgauge.core.sensor import Line
from softgauge.errors import Refused


def radars(table: pd.DataFrame) -> list[Line]:
    samples = table.filter(regex=r"(?i)^s\d+$")
    if not len(samples.columns):
        raise Refused("The export has no sample columns s0, s1, s2…")
    bits = max(int(np.ceil(np.log2(max(float(samples.max(axis=1).quantile(0.9)), 1.0) + 1))), 10)
    return [
        ("count", int(table["radar"].max()), ""),
        ("samples", len(samples.columns), ""),
        ("bits", bits, "of the converter"),
        ("metres_per_bin", 0.0915, "c / 2B: check it against the radars' bandwidth"),
        ("search_m", [1.5, 20.0], "where the burden can be: the tighter, the better"),
    ]
