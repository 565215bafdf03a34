"""Every built-in kind and candidate passes the conformance suite."""

import pytest

from fitted import CASES
from short_training import short_echo_finder
from softgauge.kinds import KINDS
from softgauge.testing import checks


def test_every_kind_is_covered():
    assert {case.settings["kind"] for case in CASES.values()} == set(KINDS)


@pytest.mark.parametrize("check", checks(*CASES.values()), ids=str)
def test_conforms(check):
    with short_echo_finder():
        check()
