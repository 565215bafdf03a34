"""What the manual points to exists."""

import re

import pytest

from manual import PAGES, ROOT, code_spans, name_of, prose

SOURCE_ROOTS = [ROOT, ROOT / "components/softgauge", ROOT / "flows/softgauge_flows"]


def links(page):
    """Each local link's file and anchor."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    broken = [link for link in links(page) if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))]
    assert broken == []


@pytest.mark.parametrize("name", ["README.md", "docs/index.md"])
def test_every_page_is_listed(name):
    listed = {file for file, _ in links(ROOT / name)}
    assert set((ROOT / "docs").rglob("*.md")) - listed - {ROOT / name} == set()


def test_source_files_that_the_manual_names_exist():
    spans = " ".join(span for page in PAGES for span in code_spans(prose(page)))
    named = set(re.findall(r"(?<![\w/])(?:\w+/)+\w+\.py\b", spans))
    assert "benchmarks/gate.py" in named
    assert [path for path in named if not any((root / path).is_file() for root in SOURCE_ROOTS)] == []
