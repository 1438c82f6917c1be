import pytest

from cruxd.sandbox.server import serve
from tests.daemon.verdicts.court import Court


@pytest.fixture
async def court(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKNEWS_API_KEY", "sandbox-key")
    made = Court(tmp_path)
    async with serve(made.host, made.room) as made.url:
        yield made
