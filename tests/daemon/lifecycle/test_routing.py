import random

import pytest
from msgspec.structs import replace

from cruxd.agents.embedding import Embedder
from cruxd.agents.relevance import BATCH_HEADLINES, RoutingSettings
from cruxd.agents.screener import Headline
from cruxd.daemon.lifecycle.resolution import rule
from cruxd.daemon.lifecycle.routing import Batch, Routing
from cruxd.state import articles, cruxes, leads, verdicts
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.leads import Spending
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.news_archive import NewsArchive, tiny_model, titles

QUESTION = "Will Norland's parliament pass the harbour budget by 30 March 2026?"
DECIDING = "Norland parliament passes harbour budget"
WEAK = "Norland harbour budget is late"


@pytest.fixture
def stored(tmp_path):
    with open_for_writing(tmp_path / "news.db", "replay") as db:
        yield NewsArchive(db)


def start(stored, model="", **settings):
    return Routing(stored.db, Embedder(model), RoutingSettings(**settings), stored.now)


async def route(routing):
    while await routing.tick():
        pass
    return due(routing)


def due(routing):
    """For cruxes that are screened alone: each with its articles."""
    return [(*each.cruxes, [h.article for h in each.headlines]) for each in routing.due()]


def screened(routing, crux, shown, promising):
    headlines = [Headline(article, {crux.id: ""}) for article in shown]
    routing.screened(Batch([crux.id], [crux], [crux], headlines), {crux.id: promising})


async def test_a_headline_goes_only_to_its_crux(stored):
    crux = stored.seal(QUESTION)
    stored.seal("Will the Sudmark ferry strike end by 30 March 2026?")
    deciding, _ = stored.publish(DECIDING, "Weather for 30 March 2026")
    assert await route(start(stored)) == [(crux, [deciding])]


async def test_a_summary_can_carry_the_match(stored):
    crux = stored.seal(QUESTION)
    briefing = stored.publish("Morning briefing", summary=DECIDING)
    assert await route(start(stored)) == [(crux, briefing)]


async def test_embeddings_find_a_story_told_in_other_words(stored, tmp_path):
    crux = stored.seal("Will the premier resign?")
    story, _ = stored.publish("Chancellor quits", "Ferry sinks")
    model = tiny_model(tmp_path / "model", ["premier chancellor", "resign quits", "ferry sinks"])
    assert await route(start(stored, model)) == [(crux, [story])]


async def test_full_text_carries_on_without_the_model(stored, tmp_path):
    crux = stored.seal(QUESTION)
    story = stored.publish(DECIDING)
    assert await route(start(stored, str(tmp_path / "absent"))) == [(crux, story)]


async def test_a_restart_at_any_step_loses_and_repeats_nothing(stored):
    crux = stored.seal(QUESTION)
    deciding, weak = stored.publish(DECIDING, WEAK)
    await start(stored).tick()
    assert await route(start(stored)) == [(crux, [deciding, weak])]
    assert await route(start(stored)) == [(crux, [deciding, weak])]  # the screener did not answer
    screened(start(stored), crux, [deciding, weak], [deciding])
    assert await route(start(stored)) == []
    assert start(stored).promising() == [(crux, [deciding])]
    start(stored).examined(crux, [deciding])
    assert start(stored).promising() == []


async def test_copies_are_folded_but_a_change_of_tense_is_news(stored):
    crux = stored.seal(QUESTION)
    routing = start(stored)
    plan = stored.publish("Norland parliament to pass harbour budget")
    stored.publish("Norland Parliament to pass the harbour budget - Daily Post")
    deed = stored.publish(DECIDING)
    assert await route(routing) == [(crux, plan + deed)]
    screened(routing, crux, plan + deed, [])
    stored.time += 2 * DAY
    again = stored.publish(DECIDING)
    assert await route(routing) == [(crux, again)]


async def test_news_outside_the_cruxs_life_is_not_routed(stored):
    stored.seal("Will the Sudmark ferry strike end?")
    stored.publish(DECIDING)
    stored.time += MINUTE
    stored.seal(QUESTION, days=7)
    stored.time += 7 * DAY
    stored.publish("Harbour budget passes in Norland parliament")
    assert await route(start(stored)) == []
    assert stored.db.value("SELECT count(*) FROM leads") == 0


async def test_nothing_is_screened_after_the_deadline_or_the_verdict(stored):
    stored.seal(QUESTION, days=7)
    settled = stored.seal(QUESTION)
    stored.publish(DECIDING)
    routing = start(stored)
    assert len(await route(routing)) == 2
    stored.time += 7 * DAY
    verdict = Verdict(resolution="Yes", resolved_at=stored.time)
    verdicts.add(stored.db, settled.id, verdict, "override", "operator", stored.time)
    assert due(routing) == []
    assert stored.db.column("SELECT DISTINCT status FROM leads") == ["dropped"]


async def test_only_a_closed_crux_forgets_its_dismissed_leads(stored):
    closed, still_open = stored.seal(QUESTION), stored.seal(QUESTION)
    deciding, weak = stored.publish(DECIDING, WEAK)
    routing = start(stored)
    await route(routing)
    for crux in closed, still_open:
        screened(routing, crux, [deciding, weak], [deciding])
        routing.examined(crux, [deciding])
    verdict = Verdict(resolution="Yes", resolved_at=stored.time)
    rule(stored.db, cruxes.get(stored.db, closed.id), verdict, "override", "operator", stored.time)
    statuses = "SELECT status FROM leads WHERE crux_id = ? ORDER BY 1"
    assert stored.db.column(statuses, closed.id) == ["examined"]
    assert stored.db.column(statuses, still_open.id) == ["dismissed", "examined"]


async def overspend(stored, routing, crux):
    """Use up calls, so that only a strong lead is worth one."""
    for n in range(45):
        story = stored.publish(f"{DECIDING}, day {n}")
        await route(routing)
        screened(routing, crux, story, [])


async def test_a_weak_lead_waits_for_a_strong_one(stored):
    crux = stored.seal(QUESTION)
    routing = start(stored, screens_per_crux=30, headlines_per_crux=1000)
    await overspend(stored, routing, crux)
    weak = stored.publish(WEAK)
    assert await route(routing) == []
    stored.time += HOUR
    strong = stored.publish(DECIDING)
    assert await route(routing) == [(crux, weak + strong)]


@pytest.mark.parametrize(("days", "wait"), [(30, DAY), (1, DAY - HOUR)])
async def test_a_weak_lead_goes_alone_after_a_day_or_before_the_deadline(stored, days, wait):
    crux = stored.seal(QUESTION, days=days)
    routing = start(stored, screens_per_crux=30, headlines_per_crux=1000)
    await overspend(stored, routing, crux)
    weak = stored.publish(WEAK)
    assert await route(routing) == []
    stored.time += wait
    assert due(routing) == [(crux, weak)]


async def test_a_subject_that_fills_the_news_keeps_near_its_allowance_and_is_still_caught(stored):
    crux = stored.seal(QUESTION)
    routing = start(stored)
    settings = RoutingSettings()
    rng = random.Random(1)
    words = ["Norland", "parliament", "harbour", "budget", "pass"]
    shown, calls = [], 0
    for turn in range(29 * 8):
        stored.time += 3 * HOUR
        stored.publish(
            *(f"{' '.join(rng.sample(words, rng.randint(1, 4)))} {turn}{n}" for n in "ab")
        )
        stored.publish(*(f"{' '.join(rng.sample(words, 3))} {turn}{n}" for n in "cde"))
        for _, batch in await route(routing):
            screened(routing, crux, batch, [])
            shown += batch
            calls += 1
    # A bar passes the best possible score once 1.6 allowances are overdrawn.
    assert settings.headlines_per_crux / 2 < len(shown) < 2.6 * settings.headlines_per_crux
    assert calls < 2.6 * settings.screens_per_crux
    stored.publish(DECIDING)
    [(_, batch)] = await route(routing)
    assert DECIDING in titles(batch)


async def test_a_backlog_is_taken_in_bounded_steps(stored):
    crux = stored.seal(QUESTION)
    stored.publish(*(f"{DECIDING} {n}" for n in range(450)))
    routing = start(stored)
    assert [await routing.tick() for _ in range(3)] == [True, True, False]
    [(_, first)] = due(routing)
    screened(routing, crux, first, [])
    [(_, second)] = due(routing)
    assert len(first) == BATCH_HEADLINES
    assert not set(first) & set(second)


async def test_a_crux_sealed_later_is_matched_too(stored):
    stored.seal("Will the Sudmark ferry strike end?")
    routing = start(stored)
    stored.publish("Rain tomorrow")
    await route(routing)
    wordless = stored.seal("Will it?")
    crux = stored.seal(QUESTION)
    story = stored.publish(DECIDING)
    assert await route(routing) == [(crux, story)]
    assert wordless not in dict(due(routing))


async def test_while_the_screener_is_down_each_call_is_bounded_and_no_crux_is_starved(
    stored, monkeypatch
):
    monkeypatch.setattr("cruxd.daemon.lifecycle.routing._BATCHES_A_CALL", 2)
    sealed = {stored.seal(QUESTION) for _ in range(5)}
    stored.publish(DECIDING)
    routing = start(stored)
    await routing.tick()
    calls = [due(routing) for _ in range(3)]
    assert [len(batches) for batches in calls] == [2, 2, 2]
    assert {crux for batches in calls for crux, _ in batches} == sealed


FERRY = "Will the Sudmark ferry strike end by 30 March 2026?"


async def batches(routing):
    while await routing.tick():
        pass
    return routing.due()


async def test_a_window_shares_one_call_that_shows_each_headline_once(stored):
    first = stored.seal(QUESTION)
    alike, other = stored.seal(QUESTION, beside=first), stored.seal(FERRY, beside=first)
    [story] = stored.publish(DECIDING)
    routing = start(stored)
    [batch] = await batches(routing)
    assert (batch.cruxes, batch.due) == ([first, alike, other], [first, alike])
    assert batch.headlines == [Headline(story, {first.id: "", alike.id: ""})]
    routing.screened(batch, {alike.id: [story], other.id: [story]})
    assert routing.due() == []
    assert routing.promising() == [(alike, [story]), (other, [story])]


@pytest.mark.parametrize(("others", "screens", "calls"), [(0, 35, 1), (7, 35, 0), (7, 5_000, 1)])
async def test_a_weak_lead_waits_in_a_full_window_unless_calls_are_plenty(
    stored, others, screens, calls
):
    crux = stored.seal(QUESTION)
    for _ in range(others):
        stored.seal(FERRY, beside=crux)
    leads.save_spending(stored.db, crux.id, Spending(headlines=0.4, at=stored.time))
    stored.publish("Norland harbour is busy")
    routing = start(stored, screens_per_crux=screens)
    assert len(await batches(routing)) == calls
    stored.time += DAY
    assert len(routing.due()) == 1


async def test_an_entrants_crux_shares_no_call(stored):
    first = stored.seal(QUESTION)
    entrants = [stored.seal(QUESTION, beside=first, board="open") for _ in range(2)]
    stored.publish(DECIDING)
    assert [each.cruxes for each in await batches(start(stored))] == [
        [crux] for crux in (first, *entrants)
    ]


async def test_a_crux_that_floods_its_window_takes_no_place_or_allowance_from_another(stored):
    loud = stored.seal(QUESTION)
    quiet = stored.seal(FERRY, beside=loud)
    routing = start(stored)
    for n in range(5):
        stored.publish(f"{DECIDING}, day {n}")
        routing.screened(*await batches(routing), {})
    assert leads.spending(stored.db, [loud.id, quiet.id]).keys() == {loud.id}
    stored.publish(*(f"{DECIDING} {n}" for n in range(60)))
    stored.time += MINUTE
    [ended] = stored.publish("Sudmark ferry strike ends")
    [batch] = await batches(routing)
    assert len(batch.headlines) == BATCH_HEADLINES
    assert Headline(ended, {quiet.id: ""}) in batch.headlines


FILLER = "Tickets for the spring fair go on sale at the town hall this week.\n" * 3
LONG = "".join(f"Item {n} of the agenda concerned the lighting of streets.\n" for n in range(90))


@pytest.mark.parametrize("origin", ["search", "page"])
async def test_the_passage_that_matters_is_found_deep_in_a_text_under_a_bare_title(stored, origin):
    crux = stored.seal(QUESTION)
    stored.publish("Minutes", text=f"{LONG}{DECIDING}.\n{FILLER}", origin=origin)
    stored.publish("Notices", text=LONG, origin=origin)
    [batch] = await batches(start(stored))
    [headline] = batch.headlines
    assert DECIDING in headline.excerpts[crux.id] and "Item 3 " not in headline.excerpts[crux.id]


async def test_an_excerpt_is_matched_by_its_meaning_too(stored, tmp_path):
    crux = stored.seal("Will the premier resign?")
    stored.publish("Latest", summary="Chancellor quits", origin="search")
    model = tiny_model(tmp_path / "model", ["premier chancellor", "resign quits"])
    [batch] = await batches(start(stored, model))
    assert batch.headlines[0].excerpts == {crux.id: "Chancellor quits"}


@pytest.mark.parametrize(("origin", "field"), [("page", "text"), ("feed", "summary")])
async def test_a_new_version_under_the_same_title_is_shown_by_what_changed(stored, origin, field):
    crux = stored.seal(QUESTION)
    routing = start(stored)
    [first] = stored.publish("Norland harbour budget", origin=origin, **{field: LONG})
    routing.screened(*await batches(routing), {})
    for change in "Status: debated", "Status: adopted":
        articles.add(stored.db, [replace(first, id=0, **{field: LONG + change})])
        [batch] = await batches(routing)
        assert [headline.excerpts for headline in batch.headlines] == [{crux.id: change}]
        routing.screened(batch, {})


async def test_a_restart_embeds_no_crux_again_unless_the_model_has_changed(
    stored, tmp_path, monkeypatch
):
    embedded, embed = [], Embedder.embed
    monkeypatch.setattr(
        Embedder, "embed", lambda e, texts: embedded.extend(texts) or embed(e, texts)
    )
    crux = stored.seal("Will the premier resign?")
    meanings = ["premier chancellor", "resign quits"]
    model = tiny_model(tmp_path / "model", meanings)
    other = tiny_model(tmp_path / "other", ["ferry", *meanings])
    for day, (name, again) in enumerate([(model, True), (model, False), (other, True)]):
        embedded.clear()
        story = stored.publish(f"Chancellor quits {day}")
        assert await route(start(stored, name)) == [(crux, story)]
        assert (crux.question in embedded) == again
        screened(start(stored), crux, story, [])
