"""The faults that the news clients' tests rely on are really there."""

from cruxd.state.records.times import DAY, HOUR
from tests.support.news_setup import NOW, open_news_setup


async def test_gdelt_leaks_past_its_end_date_and_complains_with_a_200():
    async with open_news_setup() as news:
        news.publish("Dam opens, at last", NOW + HOUR)
        url = f"{news.url}/api/v2/doc/doc"
        reply = await news.http.json(url, {"query": "dam", "enddatetime": "20260610120000"})
        refusal = await news.http.request(url, {"query": "dam OR river"})
    [row] = reply["articles"]
    assert (row["title"], row["seendate"]) == ("Dam opens , at last", "20260610T130000Z")
    assert (refusal.status, refusal.body) == (200, b"An OR must be inside parentheses.")


async def test_asknews_reaches_past_two_days_only_in_its_archive():
    async with open_news_setup() as news:
        news.publish("Dam opens", NOW - 3 * DAY)
        query = {"query": "dam", "return_type": "dicts", "start_timestamp": 0}
        recent, archive = [
            await news.http.json(
                f"{news.url}/v1/news/search",
                query | {"historical": historical},
                headers={"Authorization": "Bearer sandbox-key"},
            )
            for historical in ("false", "true")
        ]
    assert (recent["as_dicts"], recent["usage"]) == (None, {"credits": 1})
    assert (len(archive["as_dicts"]), archive["usage"]) == (1, {"credits": 5})
