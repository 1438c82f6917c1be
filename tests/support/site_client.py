"""A client of the site on a database."""

from contextlib import asynccontextmanager

from aiohttp.test_utils import TestClient, TestServer
from aiohttp.web import Application

from cruxd.web.site import add_site


@asynccontextmanager
async def client_of(path):
    app = Application()
    add_site(app, path, alone=True)
    async with TestClient(TestServer(app)) as client:
        yield client
