import pytest

from cruxd.sandbox.server import serve
from tests.daemon.forecasting.bureau import Bureau


@pytest.fixture
async def bureau(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKNEWS_API_KEY", "sandbox-key")
    made = Bureau(tmp_path)
    async with serve(made.host, made.room) as made.url:
        yield made
