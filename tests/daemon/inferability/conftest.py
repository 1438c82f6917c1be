import pytest

from cruxd.sandbox.server import serve
from cruxd.state.files import open_for_writing
from tests.daemon.inferability.library import Library


@pytest.fixture
async def library(tmp_path):
    with open_for_writing(tmp_path / "cruxd.db", "replay") as db:
        made = Library(db)
        async with serve(made.host) as made.url:
            yield made
