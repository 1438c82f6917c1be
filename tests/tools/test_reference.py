import re

import pytest

from cruxd.cli.main import TASKS
from tests.support.shell import cruxd
from tools import reference
from tools.reference import logs, views


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_page_is_current(name):
    written = (reference.FOLDER / name).read_text("utf-8")
    stale = written != reference.page(name) or logs.UNEXPLAINED in written
    assert not stale, "run `python -m tools.reference`"


def test_the_help_lists_each_command_under_its_task():
    parts = cruxd("--help").out.split("\n\n")
    for task, names in TASKS.items():
        (part,) = (each for each in parts if each.startswith(f"{task}:"))
        assert tuple(re.findall(r"(?m)^  (\S+)", part)) == names


@pytest.mark.parametrize(
    ("comment", "fault"),
    [
        ("", "needs a comment"),
        ("-- Rows.\n-- * a: One.\n", "in: b$"),
        ("-- Rows.\n-- * a, b, gone: Three.\n", "in: gone$"),
    ],
)
def test_a_view_must_be_described_with_exactly_its_columns(comment, fault):
    script = f"{comment}CREATE VIEW v AS SELECT 1 AS id, 2 AS a, 3 AS b;"
    with pytest.raises(ValueError, match=fault):
        list(views.describe(script, "-- * id: Shared.", {"v": ["id", "a", "b"]}))


def test_every_column_is_listed_once_whether_or_not_it_is_explained():
    script = (
        "-- Rows.\n-- * a\n-- * b: Two.\nCREATE VIEW v AS SELECT 1;\n"
        "-- More. See `v` too.\n-- * c\nCREATE VIEW w AS SELECT 1;"
    )
    columns = {"v": ["id", "a", "b"], "w": ["id", "b", "c"]}
    page = "\n".join(views.describe(script, "-- * id: Shared.", columns))
    assert "Rows.\n\n- `id`, `a`\n- `b`: Two." in page
    assert page.endswith("More.\n\n- `id`, `c`\n- `b`: See `v`.")


def test_log_fields_are_followed_through_names_and_calls():
    source = """
def ids(): return {"window": 1}
def work():
    about = {**ids(), "error": "x"}
    log.exception("broke", **about, retry=1)
"""
    (event,) = logs.events({"a.py": source}).values()
    assert list(event.fields) == ["window", "error", "retry", "exception"]
    for call in ('log.info(f"a_{b}")', 'log.info("a", **unknown)'):
        with pytest.raises(ValueError, match=r"a\.py, line 1"):
            logs.events({"a.py": f"def work(): {call}"})
