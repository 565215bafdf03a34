import re

from softgauge.pipeline.report import as_markdown_text

HOSTILE = "<img src=x onerror=alert(1)> | ![a](b) $\\frac$"


def test_the_report_is_one_offline_page_with_everything_an_approver_needs(contested):
    registry = contested.registry("loading")
    with registry.artifact(2, "report.html") as file:
        page = file.read_text()
    assert page == (contested.workspace.reports / "loading-2.html").read_text()
    for part in ("Passed", "Champion (version 1)", "flow × time", "wagon total", "Residuals", "Which inputs", "Tuning"):
        assert part in page
    tags = registry.version(2).tags
    for role in ("challenger", "champion", "naive"):
        assert f"{float(tags[f'rmse_{role}']):.4g}" in page
    assert re.findall(r'(?:src|href)="(.{22})', page) == ["data:image/png;base64,"] * 3
    assert "below that of the champion" in registry.version(2).description


def test_a_plants_column_names_stay_text(plant):
    plant.add("tank", f"kind = 'forecast'\nperiod = '1min'\ntarget = '{HOSTILE}'")
    plant.feed("tank", rows=1000, faults=0.02)
    assert plant.retrain("tank").version == 1
    page = (plant.workspace.reports / "tank-1.html").read_text()
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert "is blank" in page
    assert r"\<img src=x onerror=alert(1)\> \| !\[a\](b)" in plant.registry("tank").version(1).description


def test_plain_names_stay_readable_in_markdown():
    assert as_markdown_text("box_01 is\nblank") == "box_01 is blank"
