import asyncio

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from cruxd.daemon.app import open_context
from cruxd.daemon.lifecycle.ledger_stamps import LedgerStamps
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox.authority import PATH, Authority
from cruxd.sandbox.server import serve
from cruxd.state import cruxes, ledger, markets, models, stamps, verdicts, windows
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Answer, Verdict, Window
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import HOUR, MINUTE
from cruxd.streams.http import Http
from tests.support import tapes
from tests.support.tapes import END, START


class Round:
    """A window with two cruxes to seal, and an authority."""

    def __init__(self, db):
        self.db, self.clock = db, VirtualClock(START)
        self.authority = Authority(self.clock)
        markets.save(db, [tapes.market()], START)
        opened = Window(market_id="m0", start=START, end=END, question="Bridge?")
        window = windows.add(db, opened, [], START)
        for name in "ab":
            model_id = models.register(db, models.Identity(name, "recorded", name), (), None, START)
            cruxes.add(db, window.id, model_id)

    def routes(self):
        async def never_answer(_):
            await asyncio.Event().wait()

        return [web.post("/silent", never_answer)]

    def use(self, url):
        self.ctx.models.adopt(tapes.config(proof={"authority_url": url}), self.ctx.roster)

    def seal(self, *crux_ids):
        for crux_id in crux_ids:
            cruxes.seal(self.db, crux_id, Answer(question="Vote?", deadline=END - 1), self.clock())

    async def tick(self, after=0):
        """The events that it logged."""
        self.clock.time += after
        with capture_logs() as logs:
            await LedgerStamps(
                self.ctx, self.http
            ).tick()  # a new one each time, as after a restart
            await self.ctx.jobs.drain()
        self.logs = logs
        return [line["event"] for line in logs]


@pytest.fixture
async def run(tmp_path):
    with open_for_writing(tmp_path / "run.db", "demo") as db:
        run = Round(db)
        models = Models(db, tapes.config(), Roster(tapes.config()), run.clock)
        async with (
            serve(run.authority, run) as url,
            Http(run.clock) as http,
            open_context(models) as run.ctx,
        ):
            run.url, run.http = url, http
            run.use(f"{url}{PATH}?key=hush")
            yield run


async def test_a_round_is_logged_and_stamped_once_when_it_is_whole(run):
    assert await run.tick() == []
    run.seal(1)
    assert await run.tick(5) == []
    run.seal(2)
    assert await run.tick() == ["ledger_head", "ledger_stamped"]
    assert {line["hash"] for line in run.logs} == {ledger.head(run.db).hash}
    assert await run.tick(24 * HOUR) == []
    (stamp,) = stamps.every(run.db)
    assert (stamp.stamped_at, stamp.authority) == (START + 5, run.url + PATH)


async def test_a_slow_model_delays_no_other_by_more_than_a_minute(run):
    run.seal(1)
    assert await run.tick(MINUTE) == ["ledger_head", "ledger_stamped"]


async def test_a_verdict_is_stamped_even_if_no_seal_follows(run):
    run.seal(1, 2)
    await run.tick()
    verdicts.add(run.db, 1, Verdict(resolution=None), "override", "me", START)
    assert await run.tick(HOUR) == []
    assert await run.tick(5 * HOUR) == ["ledger_head", "ledger_stamped"]


async def test_with_no_authority_the_head_is_only_logged(run):
    run.use("")
    run.seal(1, 2)
    assert await run.tick() == ["ledger_head"]
    run.use(run.url + PATH)
    assert await run.tick(HOUR) == ["ledger_stamped"]


@pytest.mark.parametrize(("trouble", "words"), [("down", "503"), ("refusing", "was refused")])
async def test_a_failing_authority_is_tried_again_after_a_wait(run, trouble, words):
    setattr(run.authority, trouble, True)
    run.seal(1, 2)
    assert await run.tick() == ["ledger_head", "job_failed"]
    assert words in run.logs[1]["error"] and "hush" not in str(run.logs)
    setattr(run.authority, trouble, False)
    assert await run.tick(1) == []
    assert await run.tick(MINUTE) == ["ledger_stamped"]


async def test_a_silent_authority_holds_up_no_seal(run):
    run.use(f"{run.url}/silent")
    run.seal(1)
    run.clock.time += MINUTE
    stamping = LedgerStamps(run.ctx, run.http)
    await stamping.tick()
    await asyncio.sleep(0)
    run.seal(2)
    await stamping.tick()
    assert run.ctx.jobs.depths() == {"stamp": 1} and not run.db.connection.in_transaction
    assert stamps.last_logged(run.db) == ledger.head(run.db).position
