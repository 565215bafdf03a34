import pytest

from softgauge.testing import Case, checks


@pytest.mark.parametrize("check", checks(Case({"kind": "ladle"})), ids=str)
def test_conforms(check):
    check()
