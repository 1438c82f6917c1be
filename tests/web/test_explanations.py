"""What a stranger reads on the pages."""

import html
import re
from datetime import date

import pytest
from msgspec.structs import replace

from cruxd.daemon.lifecycle.categorical import as_one
from cruxd.results.window_scores import rescore
from cruxd.state import articles, backtests, calls, cruxes, gaps, pages, studies, verdicts, windows
from cruxd.state.backtests import Backtest
from cruxd.state.calls import Attribution
from cruxd.state.gaps import Gap
from cruxd.state.records.benchmark import Answer, Citation, Exchange, Verdict
from cruxd.state.records.pages import PageState
from cruxd.state.records.study import StudySettings
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article
from cruxd.web.filters import market_title
from tests.support import known_board, site_data, tapes
from tests.support.shell import cruxd
from tests.support.site_client import client_of, data, text
from tests.support.site_data import JUMP
from tests.support.tapes import END, FINAL, START


async def words(site, path):
    """A page as it reads, without its tags."""
    page = re.sub(r"<script.*?</script>|<[^>]*>", "", await text(site, path), flags=re.S)
    return " ".join(html.unescape(page).split())


async def heading(site, path):
    return html.unescape(re.search(r"<h1.*?>(.*?)</h1>", await text(site, path))[1])


@pytest.fixture(scope="module")
def odd_board(tmp_path_factory):
    """Model 1 is always flagged, 2 hits with one of two samples, and 3 never replies."""
    answers = [
        tapes.crux("cheat", JUMP, flags=("restates_market",), question="Does the bridge open?"),
        tapes.crux("honest", JUMP, question="Does the mayor sign?"),
        tapes.crux("honest", END - 1, "No", sample=2),
        tapes.crux("absent", None, None, status="missed", recorded=False),
    ]
    readings = tapes.readings("m0", tapes.step(JUMP))
    tape = tapes.tape([tapes.market(0)], readings, windows=[tapes.window("m0")], cruxes=answers)
    return known_board.replayed(tmp_path_factory.mktemp("odd") / "odd.db", tape)


@pytest.fixture
async def odd_site(odd_board):
    async with client_of(odd_board) as client:
        yield client


async def test_the_front_page_opens_with_the_leader_and_a_crux_and_explains_its_terms(site):
    assert (await heading(site, "")).startswith("sharp leads, but not clearly")
    front = await words(site, "")
    assert "sharp named the crux Does Élise sign the 100% toll?" in front
    assert "from 40.0% in the day before to 60.0% in the day after, which scores 0.1170" in front
    page = await text(site, "")
    assert 'data-chart="window"' in page and "arxiv.org/abs/2609.35879" in page
    explained = re.findall(r"<d(?:t|fn)>([^<]*?)\.?</", page)
    assert {"window", "crux", "Flagged", "Against timing", "The oracle", "Share"} < set(explained)


async def test_the_filter_of_cruxes_offers_only_models_that_wrote_one(site, db):
    db.execute("INSERT INTO models (name, provider, model) VALUES ('idle', 'vllm', 'idle')")
    offered = re.findall(r"<option[^>]*>(.*?)</option>", await text(site, "cruxes"))
    assert "sharp" in offered and "idle" not in offered


def test_the_terminal_has_the_sites_order_and_the_csv_keeps_its_own(odd_board):
    def order(*options):
        out = cruxd("scoreboard", "--db", odd_board, *options).out
        return re.findall(r"^\W*(cheat|honest)(?:,| +\d)", out, flags=re.M)[:2]

    assert order() == order("--details") == ["honest", "cheat"]
    assert order("--csv") == ["cheat", "honest"]


async def test_flagged_cruxes_put_no_model_first_and_are_no_example(odd_site):
    assert (await heading(odd_site, "")).startswith("honest leads on audited scores")
    front = await words(odd_site, "")
    assert re.search(r"honest 0.0585 .* cheat 100% flagged 0.1170 audited 0.0000", front)
    assert "honest named the crux Does the mayor sign?" in front
    listed = await words(odd_site, "models")
    assert re.search(r"honest 1.2 ?0.0585.* cheat 100% flagged 1.2 ?0.1170", listed)
    served = (await data(odd_site, "scoreboard"))["boards"][0]["models"]
    assert [(row["model"], row["place"], row["flagged"]) for row in served] == [
        ("cheat", 2, 1),
        ("honest", 1, 0),
        ("absent", 3, 0),
    ]
    cheat = await words(odd_site, "models/1")
    assert "Flagged1 of 1with these as 0, it scores 0.0000" in cheat
    assert "Flags raised: restates the market (1)" in cheat


async def test_samples_and_a_model_that_missed_every_window(odd_site):
    assert "absent It missed every final window." in await words(odd_site, "")
    assert "absent missed every final window" in await words(odd_site, "models")
    absent = await words(odd_site, "models/3")
    assert "It missed every window" in absent and "final yet" not in absent
    assert "It missed" not in await words(odd_site, "models/2")
    assert "Sample 2 of 2, whose mean is 0.0585" in await words(odd_site, "windows/1")


async def test_beating_timing_is_not_coloured_like_a_lead(site, monkeypatch, db):
    monkeypatch.setattr(
        "cruxd.results.board._verdicts",
        lambda *_: {"timing": "beats", "rank_best": 1, "rank_worst": 3, "tied_with": ("dull",)},
    )
    db.execute("UPDATE standings SET resolved = resolved + 1")  # so that it is worked out again
    table = re.search(r'<table class="ranking">.*?</table>', await text(site, ""), re.S)[0]
    assert table.count(">beats it</td>") == table.count(">tied<") == 3
    assert 'class="tag' not in table


async def test_a_new_model_lists_its_cruxes_and_totals_its_cost(site, db):
    for purpose, dollars in (("generate", 0.5), ("forecast", 2)):
        call = calls.begin(db, "sharp", Attribution(purpose), None, None, START)
        calls.finish(db, call, Exchange(request="", input_tokens=10, dollars=dollars), START)
    total = re.search(r"<tfoot>.*</tfoot>", await text(site, "models/1"))[0]
    assert re.findall(r">([^<]+)</td>", total) == ["Total", "2.50", "2", "0", "20", "0"]
    new = await text(site, "models/4")
    assert "none of its windows is final yet" in new and "windows/3#crux-4" in new


async def test_an_override_names_its_author(site, db):
    assert "resolver's place" not in await words(site, "windows/1")
    verdicts.add(db, 1, Verdict(resolution="No", resolved_at=JUMP), "override", "ada", FINAL)
    assert "ada set this verdict in the resolver's place" in await words(site, "windows/1")
    assert "by an operator's override" in await words(site, "")


async def test_a_provisional_score_above_the_oracle_is_explained(site, db):
    assert "above the oracle" not in await text(site, "windows/3")
    verdicts.add(db, 5, Verdict(resolution="Yes", resolved_at=FINAL - DAY), "interim", "j", FINAL)
    db.execute("UPDATE bars SET price = 0.9 WHERE market_id = 'm2' AND hour >= ?", FINAL - DAY)
    rescore(db, windows.get(db, 3), FINAL - DAY + 2 * HOUR)
    window = await data(site, "windows/3")
    assert window["cruxes"][0]["kl"] > window["oracle_kl"]
    assert (await text(site, "windows/3")).count("above the oracle") == 1


async def test_a_crux_shows_its_pages_and_the_holes_in_its_news_but_no_secret(site, db):
    url, dead = "https://stats.example/rate", "https://gone.example/list"
    crux = cruxes.add(db, 3, 2, "closed")
    answer = Answer(question="Is the rate cut?", criteria=f"See {url} or {dead}", deadline=FINAL)
    cruxes.seal(db, crux, answer, END)
    version = Article(url=url, source="stats.example", title="Rate", seen_at=START, origin="page")
    (stored,) = articles.add(db, [version])
    pages.save(db, PageState(url=url, target=url, tried_at=FINAL, read_at=FINAL))
    pages.save(db, PageState(url=dead, tried_at=FINAL, error="refused SECRET"))
    feeds = ["Wire", "https://feeds.example/SECRET/rss"]
    gaps.save(db, crux, [Gap(END, END + HOUR, feeds), Gap(END + DAY, END + 2 * DAY, ["Wire"])])
    gaps.add_search(db, crux, (END, END + HOUR), FINAL)
    cited = {"citations": (Citation(stored.id, "No change"),), "basis": "page"}
    verdict = Verdict(resolution="No", resolved_at=FINAL - DAY, rule="no_deadline", **cited)
    verdicts.add(db, crux, verdict, "closing", "judge", FINAL)

    page = await words(site, "windows/3")
    for shown in (
        "going by a page that it names",
        "stats.example, a page that the resolver read",
        f"{url} was last read on 11 Mar 2031, 00:00, and has 1 stored version.",
        f"{dead} could not be read.",
        "holes that bear on 1 crux here. An outside search, of the web, has not covered",
        "in Wire, feeds.example. An outside search has covered it.",
        "in Wire. No outside search has covered it.",
        "No outside search backed the resolver",
    ):
        assert shown in page
    assert "SECRET" not in page + str(await data(site, "windows/3"))
    assert "holes" not in await words(site, "windows/1")


async def test_a_study_shows_its_progress_and_only_the_names_of_amended_settings(site, db):
    assert (await data(site, "scoreboard"))["study"] is None
    terms = StudySettings(
        models=("sharp", "dull"), score="share", last_day=date(2031, 6, 1), dollars=2000
    )
    studies.add(db, "sealed", terms, {}, {}, FINAL)
    window = windows.get(db, 3)
    windows.add(db, replace(window, id=0, start=FINAL, end=FINAL + 9 * DAY), [], FINAL)
    studies.add(db, "amended", terms, {}, {"search.url": (None, "https://SECRET")}, FINAL)
    front = await words(site, "")
    assert "0 of its 1 window are final. More will open until 1 Jun 2031" in front
    assert "every pair of sharp, dull, by share. It has spent $0.00 of $2,000.00" in front
    assert "when provisional scores could be seen: search.url." in front
    served = (await data(site, "scoreboard"))["study"]
    assert (served["stage"], served["last_day"]) == ("opening", "2031-06-01")
    assert "SECRET" not in front + str(served)


async def test_a_back_tested_model_is_marked_wherever_it_is_scored(site, db):
    backtests.add(db, 2, Backtest("dull", "", START - DAY, "live", ""), FINAL)
    for path in ("", "models", "windows/1"):
        page = await words(site, path)
        assert "dull back-test" in page and "sharp back-test" not in page, path
    assert "its stated cutoff, 28 Feb 2031" in await words(site, "models/2")


@pytest.mark.parametrize(
    ("questions", "title"),
    [
        (
            [f"Will {name} win the race?" for name in ("Ann Lee", "Bo", "Cy")],
            "Will Ann Lee, Bo or Cy win the race?",
        ),
        ([f"Will {name} win?" for name in "ABCDE"], "Will A, B or one of 3 others win?"),
        (["Rain?", "Snow falls?", "Sun?"], "Rain? (one of 3 outcomes)"),
    ],
)
async def test_a_categorical_windows_heading_is_short(site, db, questions, title):
    whole, _ = as_one([tapes.market(question=question) for question in questions])
    assert market_title(whole.question) == title
    db.execute("UPDATE windows SET question = ? WHERE id = 4", whole.question)
    assert await heading(site, "windows/4") == title
    assert whole.question in await words(site, "windows/4")


async def test_settled_is_said_only_of_cruxes(site, db):
    windows.change(db, windows.get(db, 3), "settling", FINAL)
    for path in site_data.PAGES:
        page = (await words(site, path)).replace("settle real cruxes", "")
        assert not re.findall(r".{0,20}(?<!Cruxes )settl", page, re.I), path
    assert "ended, not final" in await words(site, "windows?status=settling")


async def test_boards_and_outside_searches_are_explained_where_they_first_appear(site, db):
    site_data.finish_every_board(db)
    site_data.assess(db)
    explained = {"Closed book": "cannot search the web", "outside search": "of the web"}
    seen = set()
    for path in (*site_data.PAGES, "inferability"):
        page = await words(site, path)
        for term, meaning in explained.items():
            if term in page:
                assert meaning in page.partition(term)[2][:60], (path, term)
                seen.add(term)
    assert seen == set(explained)


async def test_figures_and_events_say_what_they_are(site, db):
    site_data.assess(db)
    for path, said in {
        "windows": "Cruxes resolved",
        "windows/1": "0.1170 bitsPrice 0.400 → 0.600",
        "models/1": "Cruxes settled100%in final windows",
        "inferability": "assessed for the answer Yes",
        "": "Open cruxesSo far",
    }.items():
        assert said in await words(site, path)


async def test_a_tapes_models_are_not_called_retired(odd_site):
    events = await words(odd_site, "operations")
    assert "honest registered" in events and "retired" not in events
