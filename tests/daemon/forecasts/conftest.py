import pytest

from cruxd.sandbox.server import serve
from tests.support.forecast_week import ForecastWeek


@pytest.fixture
async def forecasted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASKNEWS_API_KEY", "sandbox-key")
    made = ForecastWeek(tmp_path)
    async with serve(made.host, made.publisher) as made.url:
        yield made
