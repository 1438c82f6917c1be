import pytest

from cruxd.daemon.lifecycle.news_search import Searches, relevant_articles
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.publisher import Canned
from cruxd.state.calls import Attribution
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from tests.support import tapes
from tests.support.judged_week import (
    APPROVED,
    CLOSING,
    DEADLINE,
    EVENT,
    OPEN,
    after_a_search,
    blind,
    finding,
    judge,
    resolved,
    shown,
)
from tests.support.page_setup import LOOPBACK, open_site
from tests.support.shell import cruxd
from tests.support.tapes import FINAL, START

SAID = "The Arden Senate approved the funding on Tuesday."


@pytest.mark.parametrize(
    ("paths", "texts", "answered", "failed"),
    [
        (["/vote"], [SAID], True, []),
        (["/vote", "/gone"], [SAID], False, ["/gone"]),
        (["/gone"], [], False, ["web_search"]),
    ],
)
async def test_only_the_pages_found_count(judged, monkeypatch, paths, texts, answered, failed):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    searcher = tapes.model("finder", judged.url, "screener") | {"provider": "anthropic"}
    searcher |= {"input_price": 0, "output_price": 0}
    tables = {"models": [searcher], "web_search": {"model": "finder"}, "pages": LOOPBACK}
    async with open_site() as site, judged.running(**tables):
        site.put("/vote", f"<title>Senate votes</title><p>{SAID}</p>")
        urls = tuple(site.url + path for path in paths)
        reply = ModelResponse("The Senate rejected it.", searched_web=True, found=urls)
        judged.host.add("finder", lambda _: reply)
        found = await Searches(judged.ctx, Attribution("search"))("Arden", START - DAY, START)
    assert ([article.text for article in found.articles], found.outside) == (texts, answered)
    assert [each.removeprefix(site.url) for each in found.failed] == failed
    assert judged.column("SELECT origin FROM news") == ["search"] * len(texts)
    assert judged.column("SELECT dollars FROM model_calls") == [0.01]


def story(title, at):
    date = f'<meta property="article:published_time" content="{format_time(at)}">'
    return f"<title>{title}</title>{date}<p>{title}, it was said.</p>"


def decide(prompt):
    for each in shown(prompt):
        if each["title"] == APPROVED:
            cited = [{"article_id": each["article_id"], "quote": APPROVED}]
            return finding("yes", time=format_time(EVENT)[:10], citations=cited)
    return finding("no_deadline")


@pytest.fixture
async def web(judged, monkeypatch):
    """A site with the event and some guides, of which the search finds `web.found`."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    del judged.questions["bo"]
    finder = tapes.model("finder", judged.url, "forecaster") | {"provider": "anthropic"}
    async with open_site() as web:
        web.put("/vote", story(APPROVED, EVENT))
        for number in range(11):
            web.put(f"/{number}", story(f"A guide to the coast, part {number}", START - 400 * DAY))
        web.found, web.reply = ["/vote", "/0"], lambda _: {}
        web.tables = {
            "models": [*judged.tables()["models"], finder | {"input_price": 1, "output_price": 1}],
            "web_search": {"model": "finder", "searches_per_crux": 0},
            "pages": LOOPBACK,
        }

        def search(prompt):
            urls = tuple(web.url + path for path in web.found)
            return ModelResponse("Found.", searched_web=True, found=urls, **web.reply(prompt))

        judged.host.add("finder", search)
        judged.host.add("judge", judge(after_a_search(decide), blind))
        yield web


async def search(judged, web, **tables):
    async with judged.running(**web.tables | tables):
        judged.clock.time = CLOSING
        searches = Searches(judged.ctx, Attribution("search"), (START, CLOSING))
        found = await searches("Arden", START, CLOSING)
    assert searches.gap_filled == found.outside
    return APPROVED in [each.title for each in found.articles], found.outside


HOLE = range(EVENT - DAY, EVENT + DAY)
DOWN = Canned(status=503)
MAINTENANCE = Canned(b"<html><p>We are performing some maintenance, and will be back soon.</p>")


@pytest.mark.parametrize(
    ("fault", "silent"),
    [(DOWN, HOLE), (Canned(status=429), range(0)), (MAINTENANCE, range(0))],
)
async def test_silence_waits_unpaid_for_a_page_that_may_return(judged, web, fault, silent):
    judged.silent, web.found = silent, ["/vote", "/0", "/1"]
    vote, web.pages["/vote"] = web.pages["/vote"], fault
    async with judged.running(**web.tables):
        await judged.open()
        await judged.go_to(CLOSING)
    paid = judged.calls("close")
    async with judged.running(**web.tables):
        await judged.go_to(CLOSING + 20 * MINUTE)
        assert judged.verdict() == OPEN and judged.calls("close") == paid
        web.pages["/vote"], web.found = vote, ["/0"]  # the next search does not find it
        await judged.go_to(CLOSING + HOUR)
    assert judged.verdict() == resolved("Yes", EVENT)


@pytest.mark.parametrize(
    ("found", "silent", "at_once", "at_last"),
    [
        (["/gone", "/0", "/1"], HOLE, *[resolved("No", DEADLINE)] * 2),
        (["/down", "/0", "/1"], HOLE, OPEN, resolved("No", DEADLINE)),
        (["/down", "/0"], HOLE, OPEN, OPEN),
        (["/down", "/0"], range(0), OPEN, ("unresolvable", None, None)),
        (["/down", "/vote"], range(0), *[resolved("Yes", EVENT)] * 2),
    ],
)
async def test_a_page_that_never_returns_costs_only_itself(
    judged, web, found, silent, at_once, at_last
):
    judged.silent, web.found, web.pages["/down"] = silent, found, DOWN
    async with judged.running(**web.tables):
        await judged.open()
        await judged.go_to(CLOSING)
        assert judged.verdict() == at_once
        await judged.go_to(CLOSING + 12 * HOUR, FINAL)
    assert judged.verdict() == at_last
    assert judged.statuses() == ["settling" if at_last == OPEN else "final"]


@pytest.mark.parametrize(("leads_to", "title"), [("/1", APPROVED), ("/", "")])
async def test_a_redirect_to_another_page_is_not_the_result(judged, web, leads_to, title):
    web.put("/", "<p>Welcome</p>")
    web.pages["/vote"] = Canned(status=302, headers={"Location": leads_to})
    web.reply = lambda _: {"titles": {f"{web.url}/vote": title}}
    assert await search(judged, web) == (False, False)


async def test_no_result_is_dropped_for_its_rank_or_its_date(judged, web):
    web.put("/vote", story(APPROVED, START - 100 * DAY))
    web.found = [*(f"/{number}" for number in range(11)), "/vote"]
    assert await search(judged, web) == (True, True)


@pytest.mark.parametrize(("days_old", "size"), [(1, 1), (100, 0)])
async def test_an_old_page_enters_no_brief(judged, web, days_old, size):
    web.put("/vote", story(APPROVED, START - days_old * DAY))
    async with judged.running(**web.tables):
        brief = await relevant_articles(judged.ctx, "Will the Arden Senate approve funding?", "")
    assert len(brief) == size


@pytest.mark.parametrize(
    ("code", "answered"), [("unavailable", False), ("max_uses_exceeded", True)]
)
async def test_a_search_that_partly_failed_shows_only_what_it_found(judged, web, code, answered):
    web.reply = lambda _: {"search_error": code}
    assert await search(judged, web) == (True, answered)


@pytest.mark.parametrize(("pauses", "calls", "answered"), [(1, 2, True), (99, 4, False)])
async def test_a_paused_search_is_continued_and_each_request_is_billed(
    judged, web, pauses, calls, answered
):
    asked = []

    def reply(prompt):
        asked.append(prompt.body["messages"][-1]["role"])
        assert judged.calls("search") == len(asked)  # stored before it is made
        return {"paused": len(asked) <= pauses}

    web.reply = reply
    async with judged.running(**web.tables):
        found = await Searches(judged.ctx, Attribution("search"))("Arden", START - DAY, START)
    assert found.outside == answered and asked == ["user", *["assistant"] * (calls - 1)]
    bills = judged.column("SELECT dollars FROM model_calls")
    assert len(bills) == calls and all(0.01 < bill < 0.02 for bill in bills)


@pytest.mark.parametrize("model", ["", "absent", "judge"])
async def test_a_model_whose_provider_cannot_search_is_refused(judged, model):
    config = judged.config_file(web_search={"model": model})
    assert "web_search.model must name" in cruxd("status", "--config", config).mistake()
