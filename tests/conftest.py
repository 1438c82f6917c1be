import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from cruxd.state import files, migrations
from cruxd.state.files import open_for_writing
from tests.support.brokers import mosquitto, nats  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")
os.environ["CRUXD_CONFIG_DIR"] = os.devnull  # no test may reach a service installed on this machine

# These start programs, draw figures or simulate weeks. `make quick` leaves them out.
SLOW = (
    "agents/llm/test_providers.py",
    "agents/test_embedding.py",
    "api",
    "cli",
    "daemon/cluster",
    "daemon/config/test_web_search.py",
    "daemon/corrections",
    "daemon/forecasts",
    "daemon/inferability",
    "daemon/lifecycle/test_pages.py",
    "daemon/lifecycle/test_study.py",
    "daemon/ops",
    "daemon/reliability",
    "daemon/runtime",
    "daemon/sources",
    "offline",
    "results/analysis",
    "results/test_integrity.py",
    "results/test_snapshot.py",
    "sandbox",
    "streams/news/test_pages.py",
    "streams/polymarket/test_field_reports.py",
    "streams/polymarket/test_samples.py",
    "test_contract.py",
    "test_limits.py",
    "test_research_page.py",
    "test_tutorial.py",
    "tools",
    "web",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: left out of `make quick`")


def pytest_itemcollected(item):
    if any(item.path.is_relative_to(Path(__file__).parent / place) for place in SLOW):
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def migrate_once():
    """A new database is a copy of one that the same scripts made, since copying is far quicker."""
    made = {}

    def migrate(connection):
        if connection.execute("SELECT 1 FROM sqlite_master").fetchall():
            return migrations.migrate(connection)
        if migrations._FOLDER not in made:
            with closing(sqlite3.connect(":memory:", isolation_level=None)) as first:
                migrations.migrate(first)
                made[migrations._FOLDER] = first.serialize()
        with closing(sqlite3.connect(":memory:")) as source:
            source.deserialize(made[migrations._FOLDER])
            return source.backup(connection)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "migrate", migrate)
        yield


@pytest.fixture(scope="session")
def shared():
    """Real samples and tapes. They are other people's, so the repository does not hold them."""
    folder = Path(os.environ.get("CRUXD_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "tapes").is_dir():
        pytest.skip("no shared samples at ../shared or $CRUXD_SHARED")
    return folder


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "replay.db", "replay") as database:
        yield database


@pytest.fixture
async def judged(tmp_path, monkeypatch):
    from cruxd.sandbox.server import serve  # slow to import, and most tests need neither
    from tests.support.judged_week import JudgedWeek

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKNEWS_API_KEY", "sandbox-key")
    made = JudgedWeek(tmp_path)
    async with serve(made.host, made.publisher) as made.url:
        yield made
