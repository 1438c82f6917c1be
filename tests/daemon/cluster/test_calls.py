"""Model calls through workers: what is paid for, and which reply counts."""

import asyncio
import json
import shutil

import msgspec
import pytest
from nats import connect

from cruxd.agents.llm.chat import Tool
from cruxd.agents.llm.client import MAX_REQUEST_BYTES, Client
from cruxd.cli.doctor.sample_window import UnstoredMeter
from cruxd.daemon.cluster import messages
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import calls, cruxes
from cruxd.state.calls import Attribution
from cruxd.state.database import StorageError
from cruxd.state.records.benchmark import Template
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.times import HOUR
from cruxd.streams.nats.pieces import PIECE_BYTES
from tests.support import tapes
from tests.support.cluster_runs import backlog, running
from tests.support.waiting import until

KEY = "sk-test-0123456789abcdef"
PATIENT = {"patience_seconds": 3600}
SEARCH = Tool("search", "Search.", {"type": "object", "properties": {"q": {"type": "string"}}})
TEMPLATE = Template("test", "Be brief.")

pytestmark = pytest.mark.filterwarnings("ignore:Failed to extract usage")


async def open_a_window(cluster, daemon):
    """Then its one generator is being asked."""
    await until(lambda: not daemon.hub.obstacle())
    async with running(daemon.service.step()):
        await until(lambda: cluster.prompts)
    return cruxes.asking(cluster.db)[0]


@pytest.fixture
def one_window(cluster):
    cluster.tables["windows"] = {"per_day": 1, "seed": 1, "min_articles": 0}
    cluster.response = tapes.answer()
    cluster.may_answer.clear()


@pytest.mark.parametrize("provider", ["anthropic", "openai", "google", "vllm"])
async def test_a_worker_sends_the_very_requests_that_the_daemon_would(cluster, provider):
    model = {"provider": provider, "base_url": f"{cluster.simulated.url}/v1"}
    if provider == "google":
        model["base_url"] = cluster.simulated.url
    cluster.response = ModelResponse(
        "Hm \U0001f914", [("search", {"q": "toll"})], reasoning="Thinking."
    )

    async def converse(model):
        chat = model.chat(TEMPLATE, "Be brief.", [SEARCH])
        call = (await chat.say("Look.")).tool_calls[0]
        await chat.answer({call.id: "Found."})
        return json.dumps(cluster.prompts[-1].body).replace(call.id, "ID")

    here = Client(cluster.config(model=model).models[0], None)
    direct = await converse(here.metered(UnstoredMeter()))
    await here.aclose()
    cluster.simulated.player.host._numbers = iter(range(1, 9))  # ids are made from these
    async with cluster.worker(model=model), cluster.daemon(model=model) as daemon:
        with daemon.ctx.model("echo", Attribution("resolve")) as remote:
            relayed = await converse(remote)
    assert relayed == direct
    assert "Found." in direct


async def test_the_longest_request_and_a_long_reply_cross_the_broker(cluster):
    cluster.response = ModelResponse("é" * 3 * PIECE_BYTES)
    text = "x" * (MAX_REQUEST_BYTES - 100)
    async with cluster.worker(), cluster.daemon(nats=PATIENT) as daemon:
        assert (await cluster.say(daemon, text)).text == cluster.response.text
    assert cluster.prompts[0].said == [text]


async def test_the_key_stays_with_the_worker_even_if_the_provider_echoes_it(cluster):
    cluster.response, model = (
        ModelResponse(f"Your key is {KEY}."),
        {"api_key_env": "ONLY_ON_THE_WORKER"},
    )
    overheard = []

    async def overhear(message):
        overheard.append(message.data)

    async with await connect(cluster.nats.url) as listener:
        await listener.subscribe(">", cb=overhear)
        async with cluster.worker(key=KEY, model=model), cluster.daemon(model=model) as daemon:
            await cluster.say(daemon)
            await until(lambda: any(b"Your key is" in body for body in overheard))
    assert cluster.prompts[0].headers["authorization"] == f"Bearer {KEY}"
    assert not any(KEY.encode() in body for body in overheard)


async def test_a_busy_worker_leaves_jobs_to_the_next(cluster):
    cluster.may_answer.clear()
    two = {"concurrency": 2}
    async with cluster.daemon(nats=PATIENT) as daemon, cluster.worker("first", model=two):
        saying = asyncio.gather(*(cluster.say(daemon) for _ in range(5)))
        await until(lambda: len(cluster.prompts) == 2)
        async with cluster.connection() as connection, cluster.worker("second", model=two):
            await until(lambda: len(cluster.prompts) == 4)
            holders = cluster.db.column("SELECT worker FROM leases ORDER BY 1")
            assert holders == ["first", "first", "second", "second"]
            cluster.may_answer.set()
            assert len({reply.text for reply in await saying}) == 5
            assert await backlog(connection, messages.JOBS) == 0


async def test_a_call_may_last_far_longer_than_our_patience(cluster):
    cluster.may_answer.clear()
    async with cluster.worker("a"), cluster.worker("b"), cluster.daemon() as daemon:
        saying = asyncio.create_task(cluster.say(daemon))
        await until(lambda: cluster.prompts)
        await asyncio.sleep(2.5)
        cluster.may_answer.set()
        assert (await saying).text == "Reply 1."
    assert len(cluster.prompts) == 1


async def test_a_job_that_is_no_longer_wanted_is_not_paid_for(cluster):
    async with cluster.daemon(nats=PATIENT) as daemon, cluster.connection() as connection:
        async with running(cluster.say(daemon, "Too late.")):
            while not await backlog(connection, messages.JOBS):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        async with cluster.worker(model={"concurrency": 1}):
            await cluster.say(daemon, "In time.")
    assert [prompt.said for prompt in cluster.prompts] == [["In time."]]
    assert cluster.db.value("SELECT count(*) FROM calls") == 1


async def test_the_budget_and_the_prices_are_the_daemons(cluster):
    priced = {"input_price": 1e6, "output_price": 0}
    async with cluster.worker(), cluster.daemon(model=priced, budget={"calls": 1}) as daemon:
        await cluster.say(daemon)
        with pytest.raises(OverBudget):
            await cluster.say(daemon)
    (call,) = tapes.view(cluster.db, "model_calls")
    assert call["dollars"] == call["input_tokens"] > 0
    assert len(cluster.prompts) == 1


async def test_a_providers_request_to_wait_holds_back_every_worker(cluster):
    cluster.response = ModelResponse(failure="rate_limit", retry_after=7)
    async with cluster.worker(), cluster.daemon() as daemon:
        with pytest.raises(OutsideError, match="rate limited") as failure:
            await cluster.say(daemon)
        assert (failure.value.status, failure.value.retry_after) == (429, 7)
        with pytest.raises(OutsideError, match="asked us to wait"):
            await cluster.say(daemon)
    assert len(cluster.prompts) == 1


async def test_a_worker_with_another_registration_gets_no_job(cluster):
    async with cluster.worker("odd", model={"max_tokens": 50}), cluster.daemon() as daemon:
        with pytest.raises(OutsideError, match="the worker odd has echo with max_tokens = 50"):
            await cluster.say(daemon)
        assert daemon.hub.health().unserved == ["echo"]
        assert "no worker serves any generator" in daemon.hub.obstacle()
    assert not cluster.prompts


async def test_a_dead_workers_job_goes_to_another_and_both_calls_are_on_the_books(cluster):
    cluster.may_answer.clear()
    async with cluster.daemon() as daemon:
        async with cluster.worker("doomed"):
            saying = asyncio.create_task(cluster.say(daemon))
            await until(lambda: cluster.prompts)
        cluster.may_answer.set()
        async with cluster.worker("heir"):
            assert (await saying).text == "Reply 2."
    assert cluster.db.column("SELECT finished_at IS NOT NULL FROM calls ORDER BY id") == [0, 1]


async def test_a_worker_that_is_told_to_stop_delivers_its_call_first(cluster):
    cluster.may_answer.clear()
    async with cluster.daemon() as daemon:
        async with cluster.worker() as worker:
            saying = asyncio.create_task(cluster.say(daemon))
            await until(lambda: cluster.prompts)
            finishing = asyncio.create_task(worker.finish())
            await until(lambda: daemon.hub.health().unserved)
            cluster.may_answer.set()
            await finishing
        assert (await saying).text == "Reply 1."


async def test_jobs_outlive_a_broker_that_comes_back_empty(cluster):
    cluster.may_answer.clear()
    async with cluster.worker(model={"concurrency": 1}), cluster.daemon(nats=PATIENT) as daemon:
        saying = asyncio.gather(cluster.say(daemon), cluster.say(daemon))
        await until(lambda: cluster.prompts)
        await cluster.nats.stop(kill=True)
        shutil.rmtree(cluster.nats.folder / "store")
        cluster.may_answer.set()
        await until(lambda: daemon.hub.obstacle() and "reached" in daemon.hub.obstacle())
        await cluster.nats.start()
        assert [reply.text for reply in await saying] == ["Reply 1.", "Reply 2."]


@pytest.mark.parametrize("replies", ["while it is stopped", "after it has started again"])
async def test_a_restart_of_the_daemon_gives_no_second_try(cluster, one_window, replies):
    async with cluster.worker() as worker:
        async with cluster.daemon(nats=PATIENT) as daemon:
            crux = await open_a_window(cluster, daemon)
        if replies == "while it is stopped":
            cluster.may_answer.set()
            await worker.finish()
        async with cluster.worker("idle"), cluster.daemon(nats=PATIENT) as daemon:
            await daemon.lifecycle.asking.tick()
            await asyncio.sleep(0.5)  # time enough to ask again, if it would
            cluster.may_answer.set()
            await until(lambda: calls.generator_reply(cluster.db, crux.id))
            await daemon.service.step()
    assert cruxes.get(cluster.db, crux.id).status == "open"
    assert len(cluster.prompts) == cluster.db.value("SELECT count(*) FROM calls") == 1


async def test_of_two_replies_to_one_window_only_the_first_to_arrive_counts(cluster, one_window):
    async with (
        cluster.worker("cut-off", model={"concurrency": 1}) as cut_off,
        cluster.daemon() as daemon,
    ):
        crux = await open_a_window(cluster, daemon)
        first_call, cluster.may_answer = cluster.may_answer, asyncio.Event()
        cut_off._attempts = _Unmentioned(cut_off._attempts)
        async with cluster.worker("heir"):
            await until(lambda: len(cluster.prompts) == 2)
            cluster.may_answer.set()
            await until(lambda: cruxes.get(cluster.db, crux.id).status == "open")
            first_call.set()
            await until(lambda: not cluster.db.rows("SELECT * FROM leases"))
    late, counted = tapes.view(cluster.db, "model_calls")
    assert late["error"] == "another worker's reply came first" and "toll" in late["response"]
    assert calls.generator_reply(cluster.db, crux.id).id == counted["call_id"]


async def test_a_worker_that_was_given_up_on_may_still_be_first(cluster):
    cluster.may_answer.clear()
    async with (
        cluster.worker("cut-off", model={"concurrency": 1}) as cut_off,
        cluster.daemon() as daemon,
    ):
        saying = asyncio.create_task(cluster.say(daemon))
        await until(lambda: cluster.prompts)
        first_call, cluster.may_answer = cluster.may_answer, asyncio.Event()
        cut_off._attempts = _Unmentioned(cut_off._attempts)
        async with cluster.worker("heir"):
            await until(lambda: len(cluster.prompts) == 2)
            first_call.set()
            assert (await saying).text == "Reply 1."
            cluster.may_answer.set()
            await until(lambda: not cluster.db.rows("SELECT * FROM leases"))
    assert cluster.db.column("SELECT text FROM call_bodies ORDER BY call_id") == ["Reply 1.", None]


class _Unmentioned(dict):
    """Attempts that go on, but that no hello tells of."""

    def __iter__(self):
        return iter(())


async def test_an_outage_past_the_hour_is_a_miss_and_never_a_zero(cluster, one_window):
    async with cluster.worker(), cluster.daemon() as daemon:
        crux = await open_a_window(cluster, daemon)
        await cluster.nats.stop()
        cluster.may_answer.set()
        cluster.clock.time += HOUR + 1
        await daemon.lifecycle.asking.tick()
        await cluster.nats.start()
        await until(lambda: calls.generator_reply(cluster.db, crux.id))  # paid for, so it is kept
        await daemon.lifecycle.asking.tick()
    (score,) = tapes.view(cluster.db, "crux_scores")
    assert (score["status"], score["kl"]) == ("missed", None)


async def test_unusable_messages_are_set_aside_and_block_nothing(cluster):
    negative = {"attempt": "a", "taken": {"exchange": {"request": "", "error": "", "dollars": -1}}}
    bad = [b"\xff not JSON", b'{"version": 2}', msgspec.json.encode(negative)]
    async with cluster.worker(), cluster.daemon() as daemon, cluster.connection() as connection:
        await cluster.say(daemon)
        for body in (*bad, b"x" * (PIECE_BYTES + 1)):
            await connection.announce(messages.REPLIES_SUBJECT, body)
        await connection.announce(messages.HELLO, b"[]")
        queue = messages.ModelIdentity.of(daemon.ctx.config.models[0]).subject
        await connection.put(queue, messages.JOBS, "ticket", b"not a ticket")
        assert (await cluster.say(daemon)).text == "Reply 2."
        await until(lambda: len(tapes.view(cluster.db, "set_aside")) == 5)
    reasons = " | ".join(row["reason"] for row in tapes.view(cluster.db, "set_aside"))
    for cause in (
        "malformed",
        "$.version",
        "cost are out of range",
        "over the limit",
        "got `array`",
    ):
        assert cause in reasons


async def test_every_reply_that_waits_for_a_full_disk_keeps_its_time(cluster, monkeypatch):
    def refuse(*_):
        raise StorageError("database or disk is full")

    async with cluster.daemon() as daemon, cluster.worker():
        arrived_at, storing = cluster.clock.time, daemon.ctx.models.storing
        with monkeypatch.context() as full_disk:
            full_disk.setattr(calls, "finish", refuse)
            replies = asyncio.gather(*(cluster.say(daemon, text) for text in "abc"))
            await until(lambda: len(storing) == 3)
            cluster.clock.time += 2 * HOUR
        await replies
        await until(lambda: not storing)
    assert cluster.db.column("SELECT finished_at FROM calls") == [arrived_at] * 3


async def test_a_worker_makes_a_call_for_each_sample(cluster, one_window):
    async with cluster.worker(), cluster.daemon(model={"samples": 3}) as daemon:
        await until(lambda: not daemon.hub.obstacle())
        async with running(daemon.service.step()):
            await until(lambda: len(cluster.prompts) == 3)
            cluster.may_answer.set()
            await until(lambda: not cruxes.asking(cluster.db))
    assert len({crux.call_id for crux in cruxes.matching(cluster.db) if crux.usable}) == 3
