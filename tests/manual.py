"""Reads the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return [text for tag, text in FENCED.findall(page.read_text()) if tag == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def tables(page):
    """Each table's rows, as dicts by column heading."""
    for table in re.findall(r"(?:^\|.*\n)+", prose(page), re.MULTILINE):
        header, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in table.splitlines())
        yield [dict(zip(header, row, strict=True)) for row in rows]


def code_spans(text):
    return re.findall(r"`([^`]+)`", text)
