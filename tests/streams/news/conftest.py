import pytest

from tests.support.news_setup import open_news_setup


@pytest.fixture
async def news():
    async with open_news_setup() as opened:
        yield opened
