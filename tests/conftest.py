import os
from pathlib import Path

import pytest
from hypothesis import settings

from cruxd.state.files import open_for_writing
from tests.support.brokers import mosquitto, nats  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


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
