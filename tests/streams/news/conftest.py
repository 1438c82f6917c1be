import pytest

from tests.streams.news.desk import open_desk


@pytest.fixture
async def desk():
    async with open_desk() as opened:
        yield opened
