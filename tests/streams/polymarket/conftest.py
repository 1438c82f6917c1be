import pytest
from structlog.testing import capture_logs

from tests.streams.polymarket.rig import rigged


@pytest.fixture
async def rig():
    async with rigged() as rig:
        yield rig


@pytest.fixture
def logs():
    with capture_logs() as entries:
        yield entries
