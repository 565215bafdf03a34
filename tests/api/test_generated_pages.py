"""The reference pages that are written from the code."""

import runpy

import pytest

from manual import ROOT


@pytest.mark.parametrize("name", ["command-line.md", "python.md"])
def test_the_page_is_up_to_date(name):
    written = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["PAGES"][name]()
    assert (ROOT / "docs/reference" / name).read_text() == written, "Run `python scripts/write_reference.py`."
