import asyncio
import json
import threading
import time
from contextlib import ExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from cruxd.state import prices
from cruxd.state.files import open_for_writing
from cruxd.state.records.world import Quote
from cruxd.web import events, reader
from cruxd.web.page import PageError
from cruxd.web.renderer import Renderer
from cruxd.web.site import add_site
from tests.support import site_data
from tests.support.site_client import client_of
from tests.support.tapes import FINAL


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(events, "_POLL_SECONDS", 0.01)


async def next_topics(stream):
    async with asyncio.timeout(30):
        while not (line := await stream.content.readline()).startswith(b"data: "):
            assert line, "the stream ended"
    return set(json.loads(line[6:])["topics"])


async def test_bad_requests_get_a_clear_refusal_in_their_own_format(site):
    for path, status, said in [
        ("windows/99", 404, "no window 99"),
        ("windows/one", 404, "whole number"),
        (f"windows/{'9' * 30}", 404, "whole number"),
        ("models/0", 404, "no model 0"),
        ("cruxes?model=nobody", 404, "no model named"),
        ("cruxes?page=2", 404, "the last is 1"),
        ("cruxes?page=0", 400, "page must be"),
        ("cruxes?page=²", 400, "page must be"),
        ("cruxes?page=1&page=1", 400, "only once"),
        ("cruxes?order=up", 400, "newest, next, best, worst"),
        ("cruxes?after=-1", 400, "after must be"),
        ("windows?after=1&order=next", 400, "only with order=id"),
        ("windows?order=verdict", 400, "worst, id"),
        ("cruxes?q=a%00b", 400, "cannot be printed"),
        (f"cruxes?q={'a' * 501}", 400, "500 characters"),
        ("windows?status=resolved", 400, "open, settling, final, void"),
        ("static/..%2Fpress.py", 404, "nothing at this address"),
    ]:
        page, answer = await site.get(f"/{path}"), await site.get(f"/api/{path}")
        assert (page.status, answer.status) == (status, status), path
        assert said in await page.text() and "<img" not in await page.text()
        assert said in (await answer.json())["error"]
    assert (await site.post("/api/scoreboard")).status == 405


async def test_a_page_ignores_an_unknown_parameter_which_the_api_refuses(site):
    for path in ("?", "windows/1?", "cruxes?q=toll&"):
        plain, tagged = await site.get(f"/{path}"), await site.get(f"/{path}utm_source=x&a=1&a=2")
        assert tagged.status == 200 and await tagged.text() == await plain.text()
    answer = await site.get("/api/windows?stauts=open")
    assert answer.status == 400 and "takes q, status" in (await answer.json())["error"]


async def test_a_trailing_slash_leads_to_the_page(site):
    for asked in ("/models/", "/windows/1//", "/api/cruxes/?q=%C3%A9+toll"):
        response = await site.get(asked)
        path, _, query = asked.partition("?")
        assert (response.status, response.url.path) == (200, path.rstrip("/"))
        assert response.url.raw_query_string == query
    assert (await site.get("/nothing/")).status == 404


async def test_an_event_tells_of_a_daemon_that_has_died(tmp_path):
    path = tmp_path / "replay.db"
    with ExitStack() as daemon:
        daemon.enter_context(open_for_writing(path, "replay"))
        async with client_of(path) as site:
            stream = await site.get("/api/events")
            await next_topics(stream)
            assert "Running" in await (await site.get("/operations")).text()
            daemon.close()
            assert "health" in await next_topics(stream)
            assert "Stopped" in await (await site.get("/operations")).text()


async def test_on_loopback_only_local_names_are_answered(site):
    for host, status in {
        "localhost:8780": 200,
        "127.0.0.1": 200,
        "[::1]:8780": 200,
        "elsewhere.example": 403,
        "127.0.0.1.elsewhere.example:8780": 403,
    }.items():
        for path in ("/api/scoreboard", "/api/events"):
            async with site.get(path, headers={"Host": host}) as response:
                assert response.status == status, host


async def test_a_page_is_made_once_for_each_change(site, db, monkeypatch):
    loads = []
    load = Renderer.load
    monkeypatch.setattr(Renderer, "load", lambda *a, **k: loads.append(1) or load(*a, **k))
    first, *_ = await asyncio.gather(*(site.get("/cruxes") for _ in range(5)))
    assert "default-src 'none'" in first.headers["Content-Security-Policy"]
    unchanged = {"If-None-Match": first.headers["ETag"]}
    prices.save_quotes(db, [Quote("m2", 0.9, FINAL)])  # which this page does not show
    assert (await site.get("/cruxes", headers=unchanged)).status == 304
    assert len(loads) == 1
    site_data.resolve_open_crux(db)
    assert (await site.get("/cruxes", headers=unchanged)).status == 200


async def test_events_name_what_has_changed(site, db):
    stream = await site.get("/api/events")
    assert await next_topics(stream) == {"results", "prices", "health", "clock"}
    prices.save_quotes(db, [Quote("m2", 0.9, FINAL)])
    assert await next_topics(stream) == {"prices"}
    site_data.resolve_open_crux(db)
    assert await next_topics(stream) == {"results"}


async def test_streams_are_limited(site, monkeypatch):
    monkeypatch.setattr(events, "MOST_STREAMS", 2)
    streams = [await site.get("/api/events") for _ in range(3)]
    assert [stream.status for stream in streams] == [200, 200, 503]


async def test_a_stuck_page_holds_up_no_write_event_or_other_route(db, monkeypatch):
    stuck, release = threading.Event(), threading.Event()
    load = Renderer.load

    def slowly(self, database, *rest, **options):
        with database.transaction():
            data = load(self, database, *rest, **options)
            stuck.set()
            release.wait(30)
            return data

    async def health(_):
        return web.Response(text="ok")

    monkeypatch.setattr(Renderer, "load", slowly)
    app = web.Application()
    add_site(app, db.path)
    app.router.add_get("/healthz", health)
    async with TestClient(TestServer(app)) as site:
        stream = await site.get("/api/events")
        await next_topics(stream)
        page = asyncio.ensure_future(site.get("/cruxes"))
        assert await asyncio.to_thread(stuck.wait, 30)
        site_data.resolve_open_crux(db)
        assert await next_topics(stream) == {"results"}
        assert await (await site.get("/healthz", headers={"Host": "any.example"})).text() == "ok"
        assert not page.done()
        release.set()
        assert (await page).status == 200


async def test_a_failure_shows_nothing_of_the_machine(db):
    db.path.rename(db.path.with_suffix(".moved"))
    async with client_of(db.path) as site:
        response = await site.get("/")
        assert response.status == 503 and db.path.name not in await response.text()
        db.path.with_suffix(".moved").rename(db.path)
        assert (await site.get("/")).status == 200


async def test_a_reader_past_its_share_rests_until_it_is_closed(recorded, monkeypatch):
    def spin(_):
        began = time.thread_time()
        while time.thread_time() < began + 0.01:
            pass

    monkeypatch.setattr(reader, "_BURST_SECONDS", 0)
    rationed = reader.Reader(recorded, share=1e-6)
    await rationed.run(spin)
    second = asyncio.ensure_future(rationed.run(spin))
    done, _ = await asyncio.wait([second], timeout=0.2)
    assert not done
    await rationed.aclose()
    with pytest.raises(PageError):
        await second
