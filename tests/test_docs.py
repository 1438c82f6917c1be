"""The docs keep up with the product."""

import re
from pathlib import Path

import pytest

from cruxd.cli.main import cruxd

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = [page.read_text() for page in PAGES]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in TEXTS[0]] == []


def test_the_guide_names_only_files_that_exist():
    named = re.findall(r"`([\w/]+\.py|[\w/]+/)`", (ROOT / "CONTRIBUTING.md").read_text())
    assert named
    assert [
        name for name in named if not any(any(ROOT.glob(up + name)) for up in ("", "*/", "*/*/"))
    ] == []


def test_every_command_is_mentioned():
    names = cruxd.list_commands(None)
    assert [name for name in names if not any(f"cruxd {name}" in text for text in TEXTS)] == []


def test_every_view_is_described_with_all_of_its_columns(db):
    """One passage must hold them all. It ends at a heading, or where another view's begins."""
    views = db.column("SELECT name FROM sqlite_master WHERE type = 'view'")
    start = rf"\n(?=#|\n`(?:{'|'.join(views)})`|\| `(?:{'|'.join(views)})` \|)"
    passages = [passage for text in TEXTS for passage in re.split(start, text)]
    missing = {}
    for view in views:
        columns = set(db.column("SELECT name FROM pragma_table_info(?)", view))
        gaps = [
            columns - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", passage))))
            for passage in passages
            if f"`{view}`" in passage
        ]
        if gap := min(gaps, key=len, default=columns):
            missing[view] = gap
    assert missing == {}
