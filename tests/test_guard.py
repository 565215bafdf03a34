"""No wrong number is `ok`: failed transmitters, outages, wild readings and impossible answers."""

import numpy as np
import pytest

from fitted import PLANTS
from softgauge import rules
from softgauge.data.suite import limits_of
from softgauge.kinds import build_kind
from softgauge.serving.blend import Blend
from softgauge.serving.bundle import Bundle


@pytest.mark.parametrize(
    ("plant", "column", "low", "high"),
    [
        ("estimate", "y", 0, 1),
        ("forecast", "T [°C], top", 0, 1),
        ("btp", None, 15, 24),
        ("loading", None, 0.429, 0.729),
        ("stockline", None, 0, 11.7),
    ],
)
def test_every_kind_doubts_a_value_just_outside_its_limits_and_withholds_one_far_outside(plant, column, low, high):
    kind = build_kind(PLANTS[plant][0])
    suite = kind.rules() + ([rules.between(column, low, high, "")] if column else [])
    widths = {status: [0.1] * len(kind.output_suffixes) for status in ("ok", "degraded")}
    bundle = Bundle(plant, kind, limits_of({"expectations": suite}), Blend([]), widths)
    values = np.full((6, len(bundle.kind.output_suffixes)), (low + high) / 2)
    values[:, -1] = low, high, low - 1e-4, high + 1e-4, low - 50, np.nan
    reasons = np.array(["", "", "", "x is blank", "", ""], object)
    bundle.doubt_impossible(values, reasons)
    below, above = (f"the estimate is {side}, the target's limit" for side in (f"below {low}", f"above {high}"))
    assert reasons.tolist() == ["", "", below, f"x is blank; {above}", below, ""]
    assert np.isfinite(values[:4]).all()
    assert np.isnan(values[4]).all()
