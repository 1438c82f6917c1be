import asyncio
import shutil

import pytest

from cruxd.state.files import open_for_writing
from tests.support import site_data
from tests.support.site_client import client_of


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The database of `site_data`. A test that writes takes `db`, which is a copy."""
    path = tmp_path_factory.mktemp("site") / "site.db"
    with open_for_writing(path, "replay") as db:
        asyncio.run(site_data.build(db))
    return path


@pytest.fixture
def db(recorded, tmp_path):
    shutil.copy(recorded, tmp_path / "copy.db")
    with open_for_writing(tmp_path / "copy.db") as database:
        yield database


@pytest.fixture
async def site(db):
    async with client_of(db.path) as client:
        yield client


@pytest.fixture
async def new_site(tmp_path):
    """A live installation that has recorded nothing, with its writer."""
    with open_for_writing(tmp_path / "new.db", "live") as database:
        async with client_of(database.path) as client:
            yield client, database
