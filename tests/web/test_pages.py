import asyncio
import math

import pytest

from cruxd.daemon.lifecycle import settlement
from cruxd.results.standings import rank
from cruxd.results.window_scores import rescore
from cruxd.state import articles, calls, cruxes, heartbeat, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.records.benchmark import Exchange, Verdict
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, format_time
from cruxd.state.records.world import FeedState
from cruxd.web import listing
from cruxd.web.pages import model, scoreboard
from tests.support import site_data, tapes
from tests.support.site_client import data, text
from tests.support.tapes import FINAL, START

JUMP_KL = 0.6 * math.log2(0.6 / 0.4) + 0.4 * math.log2(0.4 / 0.6)


async def test_the_scoreboard_holds_the_views_figures_with_boards_apart(site, db):
    board = await data(site, "scoreboard")
    closed, categorical = board["boards"]
    assert (board["mode"], board["as_of"]) == ("replay", format_time(FINAL))
    assert board["void"] == {"market_closed": 1, "price_gap": 0, "resolver_outage": 0}
    for served, stored in zip(closed["models"], tapes.view(db, "scoreboard"), strict=True):
        assert served.items() >= stored.items()
        assert (served["rank_best"], served["rank_worst"]) == (1, 3)  # one window decides nothing
    assert closed["history"]["voi_kl"]["sharp"] == [pytest.approx(JUMP_KL)]
    live = tapes.view(db, "scoreboard_live", "model")
    assert {row["model"]: row["voi_so_far"] for row in closed["provisional"]} == {
        name: row["voi_so_far"] for name, row in live.items()
    }
    assert (categorical["board"], categorical["models"]) == ("categorical", [])
    assert len(categorical["provisional"]) == 2


async def test_a_correction_to_a_final_window_reaches_the_cached_ranking(site, db):
    async def leader():
        return (await data(site, "scoreboard"))["boards"][0]["models"][0]

    assert (await leader())["voi_kl"] == pytest.approx(JUMP_KL)
    verdicts.add(db, 1, Verdict(resolution=None), "override", "ada", FINAL)
    rescore(db, windows.get(db, 1), FINAL)
    rank(db)
    assert (await leader())["voi_kl"] == pytest.approx(0)


async def test_a_ranking_is_worked_out_before_it_is_asked_for(site, db, monkeypatch):
    analysed, analyse = [], scoreboard.analyse
    monkeypatch.setattr(
        scoreboard, "analyse", lambda db, board: analysed.append(board) or analyse(db, board)
    )
    await text(site, "")
    assert not analysed
    with db.transaction():
        verdicts.add(db, 1, Verdict(resolution=None), "override", "ada", FINAL)
        rescore(db, windows.get(db, 1), FINAL)
        rank(db)
    async with asyncio.timeout(60):
        while not analysed:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    await text(site, "")
    assert analysed.count("closed") == 1


async def test_a_categorical_crux_has_each_outcomes_means(site, db):
    moved = site_data.LATE + 2 * DAY
    db.execute("UPDATE bars SET price = 0.2 WHERE market_id = 'm3' AND hour >= ?", moved)
    rescore(db, windows.get(db, 4), FINAL)
    crux = (await data(site, "windows/4"))["cruxes"][0]
    moves = [(each["prior"], each["posterior"]) for each in crux["outcomes"]]
    assert sum(q * math.log2(q / p) for p, q in moves) == pytest.approx(crux["kl"])
    assert crux["kl"] > 0
    assert "{:.3f} → {:.3f}".format(*moves[0]) in await text(site, "windows/4")


async def test_a_windows_series_gives_back_its_scores(site):
    window = await data(site, "windows/1")
    (prices,), best = window["prices"], window["cruxes"][0]
    first = START - 96 * HOUR
    pivot = (site_data.JUMP - HOUR - first) // HOUR
    assert prices["first_hour"] == format_time(first)
    assert best["pivot"] == window["oracle_pivot"] == format_time(site_data.JUMP - HOUR)
    assert sum(prices["trusted"][pivot - 23 : pivot + 1]) / 24 == pytest.approx(best["prior"])
    assert sum(prices["trusted"][pivot + 1 : pivot + 25]) / 24 == pytest.approx(best["posterior"])
    assert best["kl"] == pytest.approx(JUMP_KL)
    assert prices["blind"] and {first + n * HOUR for n in prices["blind"]} < set(site_data.BLIND)


async def test_a_categorical_window_has_a_series_for_each_alternative(site):
    window = await data(site, "windows/4")
    assert [(each["market_id"], each["price"][-1]) for each in window["prices"]] == [
        ("m3", 0.4),
        ("m0", 0.6),
    ]
    assert window["cruxes"][0]["prior"] is None


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("windows", [4, 3, 2, 1]),
        ("windows?q=BRIDGE+arden", [1]),
        ("windows?q=m1", [2]),
        ("windows?status=open&q=&order=next", [3, 4]),
        ("windows?order=best", [1]),
        ("cruxes?q=élise", [1]),
        ("cruxes?q=“Élise”,toll.+'sign'", [1]),
        (f"cruxes?q={'Does Élise sign the 100%25 toll%3F ' * 3}Will Arden build the bridge", [1]),
        ("cruxes?order=id&after=5", [6, 7]),
        ("windows?after=0&status=open", [3, 4]),
        ("windows?after=4", []),
        ("cruxes?q=%25", [1]),
        ("cruxes?q=_", []),
        ("cruxes?q=é*", []),
        ("cruxes?q='+OR+1=1--", []),
        ("cruxes?order=next", [5, 7]),
        ("cruxes?order=best", [1, 2]),
        ("cruxes?order=worst", [2, 1]),
        ("cruxes?model=sharp&board=categorical", [7]),
        ("cruxes?status=unresolvable", [3]),
    ],
)
async def test_searching(site, query, found):
    listed = await data(site, query)
    assert [row["id"] for row in listed[query.partition("?")[0]]] == found
    assert listed["total"] == len(found)


async def test_pages_hold_every_row_once_and_keep_the_search(site, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    pages = [await data(site, f"cruxes?page={page}") for page in (1, 2, 3)]
    assert [row["id"] for page in pages for row in page["cruxes"]] == [7, 6, 5, 4, 3, 2, 1]
    assert {(page["total"], page["pages"]) for page in pages} == {(7, 3)}
    assert 'rel="next" href="cruxes?q=will&amp;page=2"' in await text(site, "cruxes?q=will")


async def test_after_gives_each_row_once_while_rows_are_added(site, db, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 3)
    seen, models = [0], [2, 3]
    while rows := (await data(site, f"cruxes?order=id&after={seen[-1]}"))["cruxes"]:
        seen += [row["id"] for row in rows]
        if models:
            cruxes.miss(db, cruxes.add(db, 3, models.pop()), FINAL)
    assert seen == list(range(10))


async def test_an_override_is_marked_and_leads_the_latest_verdicts(site, db):
    assert "by the operator" not in await text(site, "cruxes")
    verdicts.add(db, 2, Verdict(resolution="Yes", resolved_at=START + DAY), "override", "a", FINAL)
    latest = (await data(site, "cruxes?status=resolved&order=verdict"))["cruxes"]
    assert [(crux["id"], crux["verdict_stage"]) for crux in latest] == [
        (2, "override"),
        (6, "interim"),
        (4, "interim"),
        (1, "recorded"),
    ]
    assert (await text(site, "cruxes")).count("by the operator") == 1
    assert "cruxes?status=resolved&amp;order=verdict" in await text(site, "")


async def test_the_cruxes_of_a_void_window_are_not_open(site, db):
    settlement.void(db, windows.get(db, 3), "price_gap", FINAL)
    for status, found in (("open", [7]), ("void", [5])):
        listed = (await data(site, f"cruxes?status={status}"))["cruxes"]
        assert [crux["id"] for crux in listed] == found
    for path in ("windows/3", "cruxes?status=void"):
        assert 'class="tag open"' not in await text(site, path)


async def test_inferability_is_a_list_under_the_runs_threshold(site, db, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    site_data.assess(db)
    first, second = [await data(site, f"inferability?page={page}") for page in (1, 2)]
    assert [row["id"] for row in first["questions"] + second["questions"]] == [3, 2, 1]
    assert (first["thresholds"], first["counts"]["L1"]) == ([0.4], 2)
    (found,) = (await data(site, "inferability?q=élise&status=L1"))["questions"]
    assert (found["window_id"], found["crux_id"], found["max_cil"]) == (1, 1, 0.5)
    page = await text(site, "inferability?order=id")
    assert "in this run is 0.4" in page and 'href="windows/1#crux-1"' in page
    verdicts.add(db, 1, Verdict(resolution="No", resolved_at=START + DAY), "interim", "a", FINAL)
    assert (await data(site, "inferability"))["counts"]["stale"] == 1


async def test_a_model_shows_its_cruxes_coverage_and_cost(site, db, monkeypatch):
    monkeypatch.setattr(model, "_RECENT_CALLS", 2)  # so that some of the calls are old ones
    for dollars in (0.5, 0.25, None, 1, 2):
        call = calls.begin(db, "sharp", Attribution("generate"), None, None, START)
        calls.finish(db, call, Exchange(request="", input_tokens=10, dollars=dollars), START)
    sharp = await data(site, "models/1")
    (bill,) = sharp["costs"]
    assert (bill["calls"], bill["input_tokens"]) == (5, 50)
    assert (bill["dollars"], bill["unpriced"]) == (3.75, 1)
    assert (sharp["coverage"]["resolved"], sharp["coverage"]["open"]) == (1, 2)
    assert [[crux["id"] for crux in board["best"]] for board in sharp["boards"]] == [[1], []]
    assert [crux["status"] for crux in (await data(site, "models/3"))["unscored"]] == [
        "unresolvable"
    ]


async def test_no_page_holds_a_key_a_path_or_outside_markup(site, db):
    leak = f"cannot reach https://host.example/?key=SECRET from {db.path}"
    for job in ("gamma:discovery", "model:sharp", "resolve:5"):
        schedule.failed(db, Job.parse(job), FINAL, FINAL + HOUR, leak)
    feed = FeedState(url="https://feeds.example/SECRET/world.xml", failures=2, error=leak)
    articles.save_feed_state(db, feed)
    heartbeat.save(db, heartbeat.Heartbeat(at=FINAL, stream_error=leak, budget_dollars=20))
    call = calls.begin(db, "sharp", Attribution("generate"), None, None, START)
    calls.finish(db, call, Exchange(request=leak, response=leak, error=leak), START)

    for path in site_data.PAGES:
        page = await text(site, path)
        assert "REPLAY of a recorded tape" in page
        for unwanted in ("SECRET", str(db.path.parent), "<img", "javascript:", "\u202e"):
            assert unwanted not in page, path
        if path != "operations":
            served = str(await data(site, path or "scoreboard"))
            assert "SECRET" not in served and "javascript:" not in served
    assert 'href="https://news.example/a?id=7"' in await text(site, "windows/3")
    operations = await text(site, "operations")
    for shown in ("Gamma", "the price stream", "feeds.example world.xml", "of $20.00"):
        assert shown in operations


async def test_a_new_installation_says_what_it_waits_for(new_site):
    site, db = new_site
    for path in ("", "windows", "cruxes", "models", "operations"):
        await text(site, path)
    assert (await data(site, "scoreboard"))["first_results_at"] is None
    heartbeat.save(
        db, heartbeat.Heartbeat(at=1_000_000_000, waiting_for="no resolver is registered")
    )
    front = await text(site, "")
    assert "No window can open now: no resolver is registered." in front
    assert "The daemon has not reported since 9 Sep 2001" in front


async def test_before_any_window_is_final_the_front_page_gives_the_date(site, db):
    db.execute("DELETE FROM standings")
    due = site_data.LATE + 9 * DAY + 72 * HOUR
    assert (await data(site, "scoreboard"))["first_results_at"] == format_time(due)
    front = await text(site, "")
    assert "The first results are due on 19 Mar 2031, in 8 days" in front
    assert "Not a ranking" in front and "Final windows only" not in front


def test_provisional_scores_are_the_same_whether_or_not_a_final_window_is_ranked(db):
    before = tapes.view(db, "boards_live")
    db.execute("UPDATE baselines SET hours = 0 WHERE window_id = 1")
    rank(db)
    assert not tapes.view(db, "scoreboard")
    assert tapes.view(db, "boards_live") == [pytest.approx(row) for row in before]
