import asyncio
import threading

import pytest

from cruxd.web import summaries
from cruxd.web.page import Summary
from cruxd.web.pages import scoreboard
from tests.support import site_data
from tests.support.site_client import client_of, data, text

OUTDATED = "Newer results are being added"


@pytest.fixture
def facts(monkeypatch):
    monkeypatch.setattr(summaries, "_QUICK_SECONDS", -1)
    return {"n": 1}


def share(facts, **options):
    return Summary(lambda db, now: facts["n"], lambda db: {"share": 6 / facts["n"]}, **options)


def test_a_quick_summary_is_current_and_a_slow_one_lags_and_says_so(db, facts, monkeypatch):
    summary, kept = share(facts, may_lag=True), summaries.Summaries()
    monkeypatch.setattr(summaries, "_QUICK_SECONDS", 60)
    assert kept.get(db, summary, wait=False)["share"] == 6
    monkeypatch.setattr(summaries, "_QUICK_SECONDS", -1)
    facts["n"] = 2
    assert kept.get(db, summary, wait=False) == {"share": 3, "summarised_at": None}
    facts["n"] = 3
    site_data.resolve_open_crux(db)
    lagging = kept.get(db, summary, wait=False)
    assert lagging["share"] == 3 and lagging["summarised_at"]
    kept.refresh(db, summary)
    kept.refresh(db, summary)
    assert kept.get(db, summary, wait=False) == {"share": 2, "summarised_at": None}
    assert kept.refreshes == 1


@pytest.mark.parametrize("may_lag", [True, False])
def test_a_refresh_that_fails_leaves_no_old_figures_and_no_endless_wait(
    db, facts, monkeypatch, may_lag
):
    monkeypatch.setattr(summaries, "_QUICK_ENTRIES", 0)
    summary, kept = share(facts, may_lag=may_lag), summaries.Summaries()
    with pytest.raises(summaries.Pending):
        kept.get(db, summary, wait=False)
    kept.refresh(db, summary)
    facts["n"] = 0
    with pytest.raises(ZeroDivisionError):
        kept.refresh(db, summary)
    with pytest.raises(ZeroDivisionError):
        kept.get(db, summary, wait=False)


async def test_while_a_slow_ranking_is_made_a_page_is_whole_and_marked_and_none_waits(
    db, monkeypatch
):
    release, ranked = threading.Event(), scoreboard._ranked
    async with client_of(db.path, quick_seconds=-1) as site:
        before = await text(site, "")
        monkeypatch.setattr(scoreboard, "_ranked", lambda *args: release.wait(30) and ranked(*args))
        site_data.finish_every_board(db)
        answer = asyncio.ensure_future(data(site, "scoreboard"))
        held, unseen = await site.get("/"), await site.get("/models")
        assert (held.status, unseen.status) == (202, 202) and "ETag" not in held.headers
        page = (await held.text()).replace("\xa0", " ")
        assert OUTDATED in page and OUTDATED not in before
        assert page.partition("<main")[2] == before.partition("<main")[2]
        assert "being worked out" in await unseen.text()
        assert (await data(site, "windows?status=final"))["total"] == 3
        assert not answer.done()

        release.set()
        assert (await answer)["windows"]["final"] == 3
        assert all(board["models"] for board in (await answer)["boards"])
        after = await text(site, "")
        assert OUTDATED not in after and "Open book" in after


async def test_a_page_gives_the_time_of_figures_that_lag(db, monkeypatch):
    monkeypatch.setattr(summaries.Summaries, "refresh", lambda *_: None)
    site_data.assess(db)
    async with client_of(db.path, quick_seconds=-1) as site:
        for path in ("forecasts", "inferability"):
            assert 'id="lag"' not in await text(site, path)
        site_data.resolve_open_crux(db)
        for path in ("forecasts", "inferability"):
            assert 'id="lag"' in await text(site, path)
