import pytest
from msgspec.structs import replace

from cruxd.daemon.lifecycle.search_schedule import query_for
from cruxd.results.caveats import caveats, labels
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.times import DAY, HOUR, format_time
from tests.support.judged_week import APPROVED, CLOSING, EVENT, OPEN
from tests.support.tapes import END, FINAL, START


@pytest.fixture
def exa(judged, monkeypatch):
    monkeypatch.setenv("EXA_API_KEY", judged.publisher.exa.api_key)
    return judged.outside() | {"searches_per_crux": 6}


def scheduled(judged, model="bo"):
    crux_id = judged.crux(model)["crux_id"]
    return judged.rows(
        f"SELECT * FROM model_calls WHERE purpose = 'search' AND crux_id = {crux_id}"
    )


def days(*numbers):
    return [START + round(number * DAY) for number in numbers]


async def test_a_scheduled_search_brings_an_early_verdict_and_is_billed(judged, exa):
    judged.publisher.exa.price = 0.011
    report = judged.article(APPROVED, EVENT, published_at=EVENT)
    odds = replace(report, url="https://www.kalshi.com/arden", title=f"{APPROVED}: 99% chance")
    for article in (odds, report):
        judged.publisher.publish("unread", article)
    async with judged.running(exa=exa):
        await judged.open()
        assert judged.ctx.budget.estimate().parts["search"].dollars == pytest.approx(12 * 0.007)
        await judged.go_to(*days(1, 2, 3))
        assert judged.verdict() == OPEN
        await judged.go_to(*days(4, 5, 6))
        assert judged.verdict() == ("resolved", "Yes", format_time(EVENT))
    assert (len(scheduled(judged, "ada")), len(scheduled(judged))) == (4, 6)
    billed = judged.column("SELECT dollars FROM model_calls WHERE model = 'exa'")
    assert sum(billed) == pytest.approx(judged.publisher.exa.dollars)
    assert not judged.rows("SELECT 1 FROM articles WHERE url LIKE '%kalshi%'")


async def test_a_closing_run_that_searches_lifts_the_feeds_only_label(judged, exa):
    judged.report()
    async with judged.running():
        await judged.open()
        await judged.go_to(*days(4, 4.5))
        assert labels(caveats(judged.db, provisional=True)) == "feeds only"
    async with judged.running(exa=exa):
        await judged.go_to(*days(6), END, CLOSING, FINAL)
        assert caveats(judged.db) == []
    assert {row["searched"] for row in judged.board().values()} == {1}


async def test_a_restart_repeats_no_search_and_makes_up_for_none(judged, exa):
    for times in (days(0.5, 1), days(1, 1.5), [*days(5.5, 5.6), END, CLOSING]):
        async with judged.running(exa=exa):
            if judged.clock.time == START:
                await judged.open()
            await judged.go_to(*times)
    assert [call["started_at"] for call in scheduled(judged)] == [*map(format_time, days(1, 5.5))]


async def test_an_outage_takes_one_cruxs_step_and_the_next_search_covers_it(judged, exa):
    async with judged.running(exa=exa):
        await judged.open()
        judged.publisher.down = True
        await judged.go_to(*days(3))
        judged.publisher.down = False
        await judged.go_to(START + 3 * DAY + HOUR, *days(4))
    assert [bool(call["error"]) for call in scheduled(judged, "ada")] == [True, False]
    assert [bool(call["error"]) for call in scheduled(judged)] == [False, False]
    since = [request["startPublishedDate"] for request in judged.publisher.exa.requests]
    assert since == [*map(format_time, days(0, 0, 2))]


async def test_scheduled_searches_stop_when_the_windows_money_is_gone(judged, exa):
    judged.publisher.exa.price = 0.9
    async with judged.running(exa=exa, price=0, budget={"dollars": 0}):
        await judged.open()
        await judged.go_to(*days(1, 2))
    assert len(judged.publisher.exa.requests) == 1


def test_a_query_has_no_dates_and_gains_the_names_of_the_criteria():
    crux = Crux(
        id=1,
        question="Will the governor of Arden sign the harbour toll bill by March 7, 2031?",
        criteria="Resolves Yes if Mira Okoro signs it in Arden. A veto by Belmar does not count.",
        start=START,
        sealed_at=START,
        deadline=END,
    )
    assert query_for(crux) == "the governor of Arden sign the harbour toll bill mira okoro"
    assert query_for(crux, every_word=True) == "arden governor sign harbour"
