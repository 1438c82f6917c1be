import asyncio
import shutil
from contextlib import asynccontextmanager

import pytest
from aiohttp.test_utils import TestClient, TestServer
from aiohttp.web import Application

from cruxd.state.files import open_for_writing
from cruxd.web.site import add_site
from tests.support import site_data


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


@asynccontextmanager
async def client_of(path):
    app = Application()
    add_site(app, path, alone=True)
    async with TestClient(TestServer(app)) as client:
        yield client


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
