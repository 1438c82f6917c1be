"""A client of the site on a database."""

import math
from contextlib import asynccontextmanager
from unittest.mock import patch

from aiohttp.test_utils import TestClient, TestServer
from aiohttp.web import Application

from cruxd.web import summaries
from cruxd.web.site import add_site


@asynccontextmanager
async def client_of(path, quick_seconds=math.inf):
    """By default every summary counts as quick, so that no page lags a test."""
    app = Application()
    add_site(app, path, alone=True)
    with patch.object(summaries, "_QUICK_SECONDS", quick_seconds):
        async with TestClient(TestServer(app)) as client:
            yield client


async def data(site, path):
    response = await site.get(f"/api/{path}")
    assert response.status == 200, await response.text()
    return await response.json()


async def text(site, path):
    response = await site.get(f"/{path}")
    assert response.status == 200, path
    return (await response.text()).replace("\xa0", " ")
