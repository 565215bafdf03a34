"""The conformance suite: what every kind and candidate must do, built in or from a plug-in.

@pytest.mark.parametrize("check", checks(Case({"kind": "ladle"})), ids=str)
def test_conforms(check):
    check()
"""

from softgauge.testing.case import Case
from softgauge.testing.conformance import Check, checks

__all__ = ["Case", "Check", "checks"]
