import pytest
from structlog.testing import capture_logs

from tests.support.polymarket_setup import open_polymarket_setup


@pytest.fixture
async def setup():
    async with open_polymarket_setup() as setup:
        yield setup


@pytest.fixture
def logs():
    with capture_logs() as entries:
        yield entries
