import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softgauge.core import rules
from softgauge.core.sensor import Simulation
from softgauge.data.suite import limits_of, starter_suite
from softgauge.data.validation import validate
from softgauge.errors import Refused
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import stored_form

KINDS = {name: build_kind({"kind": name}) for name in ("btp", "loading", "stockline")}
an_input_of_each_kind = pytest.mark.parametrize(
    ("name", "column"), [("btp", "box_20"), ("loading", "flow_tps"), ("stockline", "s7")]
)


def judged(name, change=lambda frame: frame, extra=(), **simulation):
    kind = KINDS[name]
    frame = change(kind.simulate(Simulation(1000, **simulation)))
    return validate(kind, stored_form(kind, frame), {"expectations": [*kind.rules(), *extra]})


@pytest.mark.parametrize("name", KINDS)
def test_a_starter_suite_loads_in_gx_and_passes_clean_data(name):
    import great_expectations as gx

    rules = KINDS[name].rules()
    assert len(gx.ExpectationSuite(**json.loads(starter_suite(name, rules))).expectations) == len(rules)
    assert (judged(name).refusals, judged(name).warnings) == ([], [])


@an_input_of_each_kind
def test_a_few_bad_rows_are_dealt_with_and_many_refuse(name, column):
    few = judged(name, faults=0.04)
    assert not few.refusals
    assert len(few.screened.findings()) > 20  # more than GX lists by default
    assert (few.screened.findings()["reason"] != "").all()
    assert judged(name, lambda frame: frame.copy().assign(**{column: -5.0})).refusals


@an_input_of_each_kind
def test_an_empty_column_or_too_few_rows_refuse(name, column):
    assert judged(name, lambda frame: frame.copy().assign(**{column: np.nan})).refusals
    assert "Number of rows: found 50" in judged(name, lambda frame: frame.head(50)).refusals[0]


def test_precision_is_only_a_warning():
    coarse = judged("loading", lambda frame: frame.round({"mass_t": 1}))
    assert (coarse.refusals, len(coarse.warnings)) == ([], 1)
    assert "decimal places of mass_t: found 1" in coarse.warnings[0]


def test_five_digit_truck_numbers_refuse():
    assert "truck does not match" in judged("loading", lambda frame: frame.assign(truck="62222")).refusals[0]


def test_a_float32_at_the_limit_passes():
    at_limit = judged("loading", lambda frame: frame.assign(mass_t=np.float32(0.85)))
    assert at_limit.screened.findings().empty


def test_any_gx_row_rule_sets_rows_aside():
    rule = rules.rule(
        "expect_column_pair_values_a_to_be_greater_than_b", "", column_A="box_22", column_B="box_15", mostly=0.9
    )
    found = judged("btp", lambda frame: frame.assign(box_15=frame["box_15"].mask(frame.index == 7, 700)), [rule])
    assert found.screened.findings()["action"].to_dict() == {7: "set aside"}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (rules.rule("expect_column_values_to_be_betwen", "", column="box_01"), "Did you mean"),
        (rules.rule("expect_column_values_to_be_between", "", column="box_01", minimum=1), "is not valid"),
        (rules.between("box_01", "5", None, ""), "in quotes"),
        (rules.between("time", 5, None, ""), "with its zone"),
        (rules.rule("expect_column_values_to_match_regex", "", column="box_01", regex="("), "is not valid"),
        (
            rules.rule(
                "expect_column_values_to_not_be_null",
                "",
                column="box_01",
                row_condition="bx > 1",
                condition_parser="pandas",
            ),
            "cannot be evaluated.*bx",
        ),
    ],
)
def test_a_broken_rule_is_named_not_dropped(rule, message):
    with pytest.raises(Refused, match=message):
        judged("btp", extra=[rule])


def test_a_rule_on_a_missing_column_refuses():
    assert "no such column" in judged("btp", extra=[rules.between("box_99", 0, 1, "")]).refusals[0]


@settings(max_examples=15)
@given(st.lists(st.sampled_from([-1, 0, 0.5, 1, 2, np.nan]), min_size=1, max_size=30), st.booleans(), st.booleans())
def test_live_limits_agree_with_gx(values, strict_min, strict_max):
    kind = build_kind({"kind": "forecast", "period": "1min", "target": "y"})
    table = pd.DataFrame({"time": pd.date_range("2026", periods=len(values), freq="1min", tz="UTC"), "y": values})
    rule = rules.between("y", 0, 1, "")
    rule["kwargs"] |= {"strict_min": strict_min, "strict_max": strict_max}
    suite = {"expectations": [rule]}
    broken = limits_of(suite)[0].broken_by(table["y"]).sum()
    assert f" in {broken} rows" in validate(kind, stored_form(kind, table), suite).results[0]["found"]
