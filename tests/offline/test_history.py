import asyncio

import pytest

from cruxd.offline.history import build
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state import windows
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import DAY, HOUR, format_day
from cruxd.streams.polymarket import requests
from cruxd.streams.tapes.reader import read_tape
from cruxd.streams.tapes.tape import Reading
from tests.support import tapes
from tests.support.dam_tape import JUMP_KL
from tests.support.past_exchange import serving
from tests.support.shell import cruxd, query, write_config
from tests.support.tapes import FINAL, START

RULES = {"days": 7, "per_day": 2, "min_articles": 0}
LAST = FINAL + 2 * DAY
NEWS = [
    tapes.article(title, START + seconds, published_at=START + seconds)
    for title, seconds in [
        ("Arden weighs a toll", -DAY),
        ("Arden in the distant past", -20 * DAY),
        ("Arden builds it", 0),
        ("Arden opens it", HOUR),
    ]
]


@pytest.fixture(autouse=True)
def unpaced(monkeypatch):
    monkeypatch.setattr(requests, "BURST", 10**6)  # the tests' clock stands still


def wavering(time):
    return 0.3 + (time // HOUR * 7 % 41) / 100


def world(*markets, prices=None):
    prices = prices or {}
    usual = {m.id: tapes.readings(m.id, wavering, START - 5 * DAY, LAST) for m in markets}
    return tapes.tape(markets, [each for own in (usual | prices).values() for each in own])


def past(tape, age=20 * DAY):
    return serving(tape, lambda: LAST + age, NEWS)


async def built(out, tables, days=1, age=20 * DAY, hindsight=False, **rules):
    config = tapes.config(**tables, windows=RULES | rules)
    await build(out, config, START, START + days * DAY, lambda: LAST + age, hindsight=hindsight)
    return read_tape(out)


async def baselines(path, tape, config=None):
    with open_for_writing(path, "replay") as db:
        await tapes.play(db, tape, config)
        names = "market_id, window_start, status, void_reason, hours, random_kl, oracle_kl"
        rows = db.rows(f"SELECT {names} FROM window_scores ORDER BY 2, 1")
        return [tuple(row) for row in rows], [windows.brief(db, w.id) for w in windows.every(db)]


async def test_it_draws_and_scores_as_a_daemon_that_had_been_there(tmp_path):
    """m0 closes within its window. m5 gains its volume later, and m6 is all but settled."""
    markets = [tapes.market(0, closed_at=START + 4 * DAY, outcome="Yes")]
    markets += [tapes.market(n, event_id="one" if n > 2 else f"e{n}") for n in range(1, 5)]
    markets += [tapes.market(5, volume_total=0), tapes.market(6)]
    hours = range(START - 5 * DAY, LAST + 1, HOUR)
    late = [Reading("m5", at, 0.5, 1e6 * (at >= START + 2 * DAY)) for at in hours]
    sure = [Reading("m6", at, 0.95 if at < START + 2 * DAY else 0.5, 1e3) for at in hours]
    source = world(*markets, prices={"m5": late, "m6": sure})
    async with past(source) as (_, _, tables):
        made = await built(tmp_path / "tape", tables, days=2)
    # Two days of history keep the daemon from drawing before these days.
    daemon = tapes.config(windows=RULES | {"min_history_hours": 120}, scoring={"lead_hours": 120})
    drawn, _ = await baselines(tmp_path / "daemon.db", source, daemon)
    again, briefs = await baselines(tmp_path / "history.db", made)
    assert again == [row for row in drawn if row[1] < format_day(START + 2 * DAY)]
    assert [row[3] for row in again if row[2] != "final"] == ["market_closed"]
    assert len(again) == 4 and not {"m5", "m6"} & made.markets.keys()
    assert all(row[5] > 0 for row in again if row[2] == "final")
    first = next(n for n, window in enumerate(made.windows) if window.market_id == "m0")
    assert briefs[first][0].title == "Arden weighs a toll"


async def test_it_keeps_to_the_watch_list_and_spreads_it(tmp_path):
    watch = ["m1", "m2", "will-dunlin-build-the-bridge"]
    async with past(world(*map(tapes.market, range(5)))) as (_, _, tables):
        config = tapes.config(**tables, windows=RULES | {"days": 3, "watch": watch})
        await build(
            tmp_path / "tape",
            config,
            START,
            START + 3 * DAY,
            lambda: LAST + 20 * DAY,
            hindsight=False,
        )
    made = read_tape(tmp_path / "tape").windows
    assert [w.start for w in made] == [START, START + DAY, START + 2 * DAY]
    assert {w.market_id for w in made} == {"m1", "m2", "m3"}
    assert {(w.choice.watched, w.choice.spread) for w in made} == {(3, True)}


async def test_a_brief_holds_only_reports_dated_before_its_window(tmp_path):
    async with past(world(tapes.market(0), tapes.market(1))) as (_, _, tables):
        (window,) = (await built(tmp_path / "tape", tables, min_articles=1)).windows
    assert [(a.title, a.seen_at) for a in window.brief] == [("Arden weighs a toll", START)]


async def test_hindsight_takes_resolved_markets_once_and_ends_before_they_close(tmp_path):
    resolved = tapes.market(0, closed_at=START + 8 * DAY + HOUR, outcome="No")
    async with past(world(resolved, tapes.market(1))) as (_, _, tables):
        made = await built(tmp_path / "tape", tables, days=2, hindsight=True, min_days=1)
    assert [(w.market_id, w.end, w.void_reason) for w in made.windows] == [
        ("m0", START + 5 * DAY, None)
    ]


async def test_missing_hours_are_blind_and_coarse_prices_are_never_scored(tmp_path):
    async with past(world(tapes.market()), age=200 * DAY) as (exchange, _, tables):
        exchange.faults.unsampled = range(START + DAY, START + DAY + 4 * HOUR, HOUR)
        made = await built(tmp_path / "hole", tables, age=200 * DAY)
        blind = [reading.time for reading in made.readings if reading.gap == "blind"]
        assert blind == list(exchange.faults.unsampled[1:]) and not made.windows[0].void_reason
        assert "assures hourly prices only since" in (tmp_path / "hole/manifest.json").read_text()

        exchange.faults.unsampled = {at for at in range(START, LAST, HOUR) if at % (3 * HOUR)}
        with pytest.raises(UserError, match=r"price_gap 1; Polymarket assures"):
            await built(tmp_path / "coarse", tables, age=200 * DAY)
        exchange.faults.statuses["/prices-history"] = 410
        with pytest.raises(UserError, match=r"no_price 1; Polymarket assures"):
            await built(tmp_path / "retired", tables, age=200 * DAY)
    assert not (tmp_path / "coarse").exists()


async def test_it_goes_on_after_an_outage_without_asking_twice(tmp_path):
    async with past(world(tapes.market())) as (exchange, publisher, tables):
        publisher.down = True
        with pytest.raises(OutsideError, match="503"):
            await built(tmp_path / "tape", tables)
        publisher.down, exchange.down = False, True
        with pytest.raises(UserError, match=r"\[budget\]"):
            await built(tmp_path / "tape", tables | {"budget": {"calls": 0}})
        assert len((await built(tmp_path / "tape", tables)).windows[0].brief) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["tape"]


async def test_the_command_opens_no_window_that_is_unfinished_and_names_each_mistake(tmp_path):
    today = system_time() // DAY * DAY
    market = tapes.market(start=today - 100 * DAY, end=today + 100 * DAY)
    source = tapes.tape([market], tapes.readings(first=today - 18 * DAY, last=today))
    async with serving(source, system_time) as (_, _, tables):
        config = write_config(tmp_path / "cruxd.toml", tables | {"windows": RULES})

        def history(since, until, out=tmp_path / "tape"):
            dates = "--from", since, "--to", until
            return asyncio.to_thread(cruxd, "history", *dates, "--out", out, "--config", config)

        first, last = format_day(today - 13 * DAY), format_day(today)
        ran = await history(first, last)
        assert "1 window" in ran.out and "can leak" in ran.out and "not final yet" in ran.out
        for since, until, cause in [
            (first, last, "is there already"),
            (last, first, "a --to that is later"),
            (last, "2099-01-01", "give a --from of"),
            (f"{first}T09:00", last, "with no time"),
            ("2001-01-01", last, "over a year apart"),
            ("soon", last, "--from"),
        ]:
            assert cause in (await history(since, until)).mistake()


async def test_a_model_is_back_tested_on_the_tape_with_no_search_but_gdelt(tmp_path):
    jump, prompts = START + 3 * DAY + 9 * HOUR, []  # midnight would be read as a bare date
    report = tapes.article("Arden approves the toll", jump, published_at=jump)

    def generator(prompt):
        prompts.append(prompt.said[0])
        place = "Arden" if "Arden" in prompt.said[0] else "Belmar"
        return tapes.answer(f"Will {place} approve the toll?")

    def judge(prompt):
        if "search_news" not in prompt.tools:
            return stand_ins.verifier(prompt)
        place = "Belmar" if "Belmar" in stand_ins.field_of(prompt, "Crux") else "Arden"
        if not prompt.tool_results:
            return ModelResponse(tool_calls=[("search_news", {"query": f"{place} toll"})])
        if place == "Belmar":
            return stand_ins._finding("no_deadline", "The search found no approval.")
        (row,) = (r for r in stand_ins.rows_of(*prompt.tool_results) if r["title"] == report.title)
        timed = {"time": row["published"], "precision": "stated"}
        return stand_ins._finding("yes", "It is so.", citations=stand_ins._citing(row), **timed)

    (host := ModelHost()).add("new", generator)
    host.add("judge", judge)
    source = tapes.tape(
        [tapes.market(0), tapes.market(1)],
        tapes.readings(price=tapes.step(jump)) + tapes.readings("m1"),
    )
    async with past(source) as (_, publisher, tables), serve(host) as url:
        publisher.publish("news", report)
        publisher.publish(
            "news", tapes.article("Belmar puts off the toll", jump, published_at=jump)
        )
        await built(tmp_path / "tape", tables)
        new = tapes.model("new", url) | {"knowledge_cutoff": "2031-01-01"}
        tables |= {"models": [new, tapes.model("judge", url, "resolver")]}
        config = write_config(tmp_path / "cruxd.toml", tables | {"news": {"embedding_model": ""}})
        options = "--config", config, "--model", "new", "--out", tmp_path / "first.db"
        ran = await asyncio.to_thread(cruxd, "backtest", tmp_path / "tape", *options)
    assert ran.status == 0, ran.err
    assert "weighs a toll" in "".join(prompts) and "approves" not in "".join(prompts)
    (row,) = query(tmp_path / "first.db", "SELECT n, resolved, voi_kl FROM scoreboard")
    assert row == {"n": 2, "resolved": 2, "voi_kl": pytest.approx(JUMP_KL / 2)}
