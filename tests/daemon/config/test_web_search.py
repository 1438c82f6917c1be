import pytest

from cruxd.daemon.lifecycle.news_search import Searches
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state.calls import Attribution
from cruxd.state.records.times import DAY
from tests.support import tapes
from tests.support.page_setup import LOOPBACK, open_site
from tests.support.shell import cruxd
from tests.support.tapes import START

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


@pytest.mark.parametrize("model", ["", "absent", "judge"])
async def test_a_model_whose_provider_cannot_search_is_refused(judged, model):
    config = judged.config_file(web_search={"model": model})
    assert "web_search.model must name" in cruxd("status", "--config", config).mistake()
