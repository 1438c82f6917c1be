"""Models that refuse, hang or answer onto a full disk, in the whole daemon."""

import asyncio
from contextlib import suppress

import pytest
from structlog.testing import capture_logs

from cruxd.daemon.app import open_context
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START
from cruxd.results import status
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.sandbox.world import World
from cruxd.state.calls import Attribution
from cruxd.state.database import StorageError
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Template
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import HOUR, MINUTE, format_time
from tests.support import tapes
from tests.support.simulated_daemon import simulated_daemon
from tests.support.waiting import until

CRUX = tapes.answer()


class Caller:
    """Makes requests of one model, which gives `response`."""

    def __init__(self):
        self.host, self.clock, self.response = ModelHost(), VirtualClock(START), CRUX
        self.host.add("m", lambda _: self.response)

    async def call(self, number):
        """The request's error, if it has one. Its number tells it from other requests."""
        attribution = Attribution(("screen", "resolve", "close", "verify", "search")[number % 5])
        try:
            with self.ctx.model("m", attribution) as model:
                await model.chat(Template("t", "t"), "").say("Hi.")
        except OutsideError as error:
            return error
        return None


@pytest.fixture
async def caller(tmp_path):
    caller = Caller()
    async with serve(caller.host) as url:
        config = tapes.config(models=[tapes.model("m", url, "resolver")])
        with open_for_writing(tmp_path / "x.db", "demo") as db:
            models = Models(db, config, Roster(config), caller.clock, pausing=True)
            async with open_context(models) as caller.ctx:
                yield caller


@pytest.mark.parametrize(("failure", "needed"), [("bad_key", 1), ("no_model", 3), ("html", 5)])
async def test_a_model_that_keeps_refusing_is_paused_until_it_answers(caller, failure, needed):
    caller.response = ModelResponse(failure=failure)
    with capture_logs() as logged:
        for number in range(20):
            await caller.call(number)
        assert caller.host.requests == needed
        for number in range(12 * 60):
            caller.clock.time += MINUTE
            await caller.call(number)
        assert caller.host.requests <= 100
        assert "paused" in status.gather(caller.ctx.db).failing[0].error
        caller.response = CRUX
        caller.clock.time += 15 * MINUTE
        assert [await caller.call(number) for number in range(3)] == [None] * 3
    assert [line["event"] for line in logged] == ["model_paused", "model_resumed"]
    assert not status.gather(caller.ctx.db).failing


@pytest.mark.parametrize("failure", ["bad_request", "server_error"])
async def test_one_bad_request_pauses_nothing(caller, failure):
    caller.response = ModelResponse(failure=failure)
    for _ in range(12):
        assert not isinstance(await caller.call(0), Postponed)
    caller.response = CRUX
    assert await caller.call(1) is None


async def test_a_success_keeps_anothers_retry_after(caller):
    asked, may_answer = asyncio.Event(), asyncio.Event()

    async def slowly():
        asked.set()
        await may_answer.wait()
        return CRUX

    caller.response = slowly()
    slow = asyncio.create_task(caller.call(0))
    await asked.wait()
    caller.response = ModelResponse(failure="rate_limit", retry_after=300)
    await caller.call(1)
    may_answer.set()
    assert await slow is None
    assert (await caller.call(2)).retry_after == 300
    assert caller.host.requests == 2


async def test_a_judges_repair_is_recorded(caller):
    caller.response = ModelResponse("{'may_settle': [1],}")
    await caller.call(0)
    assert tapes.view(caller.ctx.db, "model_calls")[0]["repair"] == "mended the JSON"


@pytest.fixture
async def sim(tmp_path, monkeypatch):
    """A daemon that draws two windows a day for one generator, which gives `sim.respond()`."""
    monkeypatch.setenv("A_KEY", "not-a-real-key")
    async with simulated_daemon(World(1, START, 60, 3), tmp_path / "x.db", 10 * MINUTE) as sim:
        url = sim.simulation.url
        sim.respond = lambda: CRUX
        sim.host.add("a", lambda _: sim.respond())
        generator = tapes.model("a", url) | {"api_key_env": "A_KEY"}
        sim.configure(
            models=[generator, tapes.model("judge", url, "resolver")],
            windows={"per_day": 2, "days": 10, "min_articles": 0},
        )
        await sim.start()
        yield sim


def statuses(sim):
    return [crux["status"] for crux in sim.view("crux_scores")]


def is_failing(sim):
    return "a" in [group.subject for group in status.gather(sim.db).failing]


async def test_the_draw_waits_for_a_key_that_is_mended_by_morning(sim):
    sim.respond = lambda: ModelResponse(failure="bad_key")
    await sim.run_for(2 * HOUR)
    assert statuses(sim) == [] and is_failing(sim)
    assert "every generator is refused" in status.gather(sim.db).pulse.waiting_for
    sim.respond = lambda: ModelResponse(CRUX.text.replace("}", ', "end_date": "none",}'))
    await sim.run_for(30 * MINUTE)
    assert statuses(sim) == ["open", "open"] and not is_failing(sim)
    repairs = [call["repair"] for call in sim.view("model_calls", "purpose = 'generate'")]
    assert repairs == ["mended the JSON"] * 2


async def until_asked(sim, reply):
    """Runs the draw and starts the generator's calls, which then wait for `reply`."""
    waiting = asyncio.Semaphore(0)

    async def hang():
        waiting.release()
        return await asyncio.shield(reply)

    answers = iter([CRUX])  # to the probe before the draw
    sim.respond = lambda: next(answers, None) or hang()
    working = asyncio.create_task(sim.run_for(HOUR))
    await waiting.acquire()
    await waiting.acquire()
    working.cancel()
    await asyncio.wait([working])


async def test_a_hanging_generator_shows_as_failing_until_it_is_mended(sim):
    reply = asyncio.Future()
    await until_asked(sim, reply)
    await sim.simulation.pass_time(sim.time + HOUR, sim.daemon)
    await sim.work()
    assert statuses(sim) == ["missed", "missed"] and is_failing(sim)
    reply.set_result(CRUX)
    await sim.run_for(20 * MINUTE)
    assert not is_failing(sim)


async def test_replies_that_meet_a_full_disk_are_sealed_as_they_arrived(sim):
    reply = asyncio.Future()
    await until_asked(sim, reply)
    arrived_at = sim.time
    with sim.disk_full():
        reply.set_result(CRUX)
        await until(lambda: len(sim.daemon.ctx.models.storing) == 2)
        sim.simulation.clock.time += 90 * MINUTE
        with suppress(StorageError):
            await sim.daemon.lifecycle.asking.tick()
    await sim.daemon.lifecycle.asking.tick()  # before the replies' next try at the disk
    await sim.work()
    sealed = [(crux["status"], crux["sealed_at"]) for crux in sim.view("crux_scores")]
    assert sealed == [("open", format_time(arrived_at))] * 2
