"""The limits in docs/reference/failures-and-limits.md that have no test beside their code."""

import gzip
import itertools
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from cruxd.agents.generator import MAX_CRITERIA_CHARACTERS, read_answer
from cruxd.sandbox.server import serve
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, format_time
from cruxd.state.records.world import Market
from cruxd.streams.http import MAX_BODY_BYTES, Http
from cruxd.streams.news import parse
from cruxd.streams.news.identity import MAX_URL_CHARS
from cruxd.streams.news.page_text import MAX_TEXT_CHARS
from cruxd.streams.polymarket import gamma, history
from cruxd.streams.polymarket.settings import PolymarketSettings
from cruxd.web import reader
from cruxd.web.page import PageError
from tests.support.news_setup import NOW, item, rss
from tests.support.page_setup import page_reader


def answering(respond):
    """A server that gives `respond(1)`, then `respond(2)`, and so on, whatever it is asked."""
    numbers = itertools.count(1)

    async def handle(_):
        return respond(next(numbers))

    return serve(SimpleNamespace(routes=lambda: [web.get("/{path:.*}", handle)]))


def polymarket(url):
    return PolymarketSettings(gamma_url=url, clob_url=url, data_url=url, ws_url=f"ws{url[4:]}")


@pytest.mark.parametrize("compressed", [False, True])
async def test_an_http_body(compressed):
    def respond(number):
        body = bytes(MAX_BODY_BYTES + number - 1)
        if compressed:
            return web.Response(body=gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})
        return web.Response(body=body)

    async with answering(respond) as url, Http(lambda: NOW) as http:
        assert len((await http.request(url)).body) == MAX_BODY_BYTES
        with pytest.raises(OutsideError, match="limit of 16,777,216 bytes"):
            await http.request(url)


async def test_the_pages_of_a_sweep(monkeypatch):
    monkeypatch.setattr(gamma, "MAX_PAGES", 3)
    endless = answering(lambda n: web.json_response({"markets": [], "next_cursor": str(n)}))
    async with endless as url, Http(lambda: NOW) as http:
        with pytest.raises(OutsideError, match="limit of 3 pages"):
            async for _ in gamma.Gamma(http, polymarket(url), lambda: NOW).sweep(0, NOW):
                pass


async def test_hours_older_than_the_last_page_of_trades_stay_unknown(monkeypatch):
    noon = NOW - NOW % HOUR

    def respond(request):
        if not (number := request - 1):  # the first asks how far the index has reached
            status = {"computed_at": format_time(noon), "serving": {"lag_seconds": 0}}
            return web.json_response({"data": status})
        trade = {"condition_id": "0xc", "token_id": "11", "price": 0.5, "size": 2}
        trade |= {"timestamp": noon - number * HOUR + 1, "transaction_hash": f"0x{number}"}
        return web.json_response({"data": [trade], "pagination": {"next_cursor": str(number)}})

    monkeypatch.setattr(history, "MAX_PAGES", 3)
    market = Market(id="1", question="?", condition_id="0xc", yes_token="11", no_token="12")
    async with answering(respond) as url, Http(lambda: NOW) as http:
        past = history.History(http, polymarket(url), lambda: noon)
        volumes = await past.volumes(market, noon - DAY, noon - HOUR)
    assert volumes == {noon - HOUR: 1, noon - 2 * HOUR: 1}


def test_the_time_spent_on_a_feed(monkeypatch):
    ticks = itertools.count(0, parse.MAX_CPU_SECONDS * 0.6)
    monkeypatch.setattr(parse, "time", SimpleNamespace(thread_time=lambda: next(ticks)))
    body = rss(*(item(title, f"https://paper.example/{title}") for title in "ABC"))
    body = body.replace("</rss>", "")  # only a damaged or a huge feed is read item by item
    parsed = parse.parse_feed(body.encode(), "", "https://paper.example/feed", NOW)
    assert (len(parsed.articles), parsed.unreadable) == (1, 2)


def test_a_link():
    body = rss(item("A", f"https://paper.example/{'x' * MAX_URL_CHARS}"))
    (article,) = parse.parse_feed(body.encode(), "", "https://paper.example/feed", NOW).articles
    assert article.url.startswith("https://paper.example/feed#!")


async def test_an_articles_text():
    story = "".join(f"<p>On day {n} the council met to talk of the dam.</p>" for n in range(600))
    page = f"<html><body><article>{story}</article></body></html>"
    async with (
        answering(lambda _: web.Response(text=page, content_type="text/html")) as url,
        page_reader() as pages,
    ):
        assert MAX_TEXT_CHARS - 100 < len(await pages.fetch(url)) <= MAX_TEXT_CHARS


def test_a_cruxs_criteria():
    window = Window(market_id="m", start=NOW, end=NOW + 30 * DAY, question="Dam?")
    crux = {"question": "Does it rain?", "resolution_criteria": "x" * (MAX_CRITERIA_CHARACTERS + 1)}
    assert "over 20,000" in read_answer(json.dumps(crux), "stop", window).invalid


async def test_pages_waiting_to_be_made(monkeypatch, tmp_path):
    monkeypatch.setattr(reader, "_MOST_WAITING", 0)
    with pytest.raises(PageError, match="busy"):
        await reader.Reader(tmp_path / "x.db").run(print)
