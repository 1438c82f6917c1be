"""The docs keep up with the product."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
INDEX = DOCS / "README.md"
MANUAL = sorted(DOCS.rglob("*.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *MANUAL], ids=lambda p: str(p.relative_to(ROOT))
)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    listed = {DOCS / path for path in re.findall(r"\]\(([^)#]+)", INDEX.read_text())}
    assert set(MANUAL) - listed == {INDEX}


def test_the_code_names_only_pages_that_exist():
    files = (
        path
        for folder in ROOT.glob("[a-z]*/")
        if folder.name not in ("build", "docs") and folder.suffix != ".egg-info"
        for path in folder.rglob("*")
        if path.suffix in (".py", ".toml", ".sql", ".html", ".service", ".conf", ".yml")
    )
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_guide_lists_every_loop():
    source = "".join(path.read_text() for path in (ROOT / "daemon").rglob("*.py"))
    loops = re.findall(r'Loop\(\s*"(\w+)"', source)
    guide = (ROOT / "CONTRIBUTING.md").read_text()
    assert loops
    assert [name for name in loops if f"`{name}`" not in guide] == []


def test_the_guide_names_only_files_that_exist():
    named = re.findall(r"`(\w[\w/]*(?:\.py|/))`", (ROOT / "CONTRIBUTING.md").read_text())
    assert named
    assert [
        name for name in named if not any(any(ROOT.glob(up + name)) for up in ("", "*/", "*/*/"))
    ] == []
