import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from cruxd.daemon.app import open_context
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.daemon.sources.feeds import Feeds
from cruxd.state.files import open_for_writing
from cruxd.streams.http import Http
from tests.support.tapes import START, config


@pytest.mark.parametrize(("status", "polls"), [(500, 2), (429, 1), (410, 1)])
async def test_a_restart_retries_a_failed_feed_unless_told_to_stay_away(tmp_path, status, polls):
    requests = []

    async def refuse(request):
        requests.append(request)
        return web.Response(status=status)

    app = web.Application()
    app.router.add_get("/", refuse)
    async with TestServer(app) as server, Http(lambda: START) as http:
        settings = config(feeds=[{"url": str(server.make_url("/"))}])
        with open_for_writing(tmp_path / "x.db", "live") as db:
            async with open_context(Models(db, settings, Roster(settings), lambda: START)) as ctx:
                first, restarted = Feeds(ctx, http), Feeds(ctx, http)
                for feeds in (first, first, restarted, restarted):
                    await feeds.tick()
                    await ctx.jobs.drain()
    assert len(requests) == polls
