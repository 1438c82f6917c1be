"""The link to a real Mosquitto."""

import asyncio
import json
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import aiomqtt
import msgspec
import pytest

from cruxd.daemon.app import live_daemon, open_context
from cruxd.daemon.lifecycle.outages import await_the_news
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.daemon.sources.mqtt import MqttLink
from cruxd.offline.demo import simulation
from cruxd.sandbox.world import World
from cruxd.state import articles, cruxes, meta, outbox, schedule
from cruxd.state.database import StorageError
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, format_time
from tests.support import tapes
from tests.support.brokers import Mosquitto, require
from tests.support.tapes import FINAL, START, view
from tests.support.waiting import until

JUMP = START + 3 * DAY


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "x.db", "replay") as database:
        outbox.switch(database, on=True)
        yield database


@asynccontextmanager
async def linked(db, url, now=START, doubts=(), **settings):
    config = tapes.config(mqtt={"url": url} | settings)
    async with open_context(Models(db, config, Roster(config), VirtualClock(now))) as ctx:
        running = asyncio.create_task(MqttLink(ctx, lambda: doubts).run())
        yield ctx
        assert not running.done()
        running.cancel()
        await asyncio.wait([running])


def client(broker, **options):
    return aiomqtt.Client("127.0.0.1", broker.port, **options)


async def linked_up(broker, **options):
    """The scoreboard is published only once the link has subscribed."""
    async with client(broker, **options) as reader, asyncio.timeout(60):
        await reader.subscribe("cruxd/scoreboard")
        return json.loads((await anext(reader.messages)).payload)


async def send(broker, *messages, topic="cruxd/news", **options):
    async with client(broker, **options) as writer:
        for message in messages:
            await writer.publish(topic, message, qos=1)


def story(number, **fields):
    return json.dumps({"url": f"https://wire.example/{number}", "title": f"No. {number}"} | fields)


async def read_events(reader, count):
    """Until `count` different ones have come."""
    events = {}
    async with asyncio.timeout(60):
        while len(events) < count:
            message = await anext(reader.messages)
            event = json.loads(message.payload)
            assert message.topic.value == f"cruxd/events/{event['type']}"
            assert events.setdefault(event["id"], event) == event
    return list(events.values())


async def play_a_window(db, until=None):
    prices = tapes.readings(price=tapes.step(JUMP))
    recorded = tapes.tape(prices=prices, windows=[tapes.window()], cruxes=[tapes.crux("a", JUMP)])
    await tapes.play(db, recorded, until=until)


async def test_an_article_gets_our_own_time_and_a_bad_message_blocks_nothing(db, mosquitto):
    bad = {
        b"\xff\x00{": "not a JSON object",
        f"[{story(8)}]": "not a JSON object",
        story(9, title=None): "title",
        story(9, url="javascript:alert(1)"): "not an http",
        story(9, published_at="soon"): "published_at",
        story(9, summary="x" * 2**20): "over the limit",
        "[" * 100_000: "not a JSON object",
    }
    good = story(1, seen_at="2001-01-01", published_at="2031-02-28 10:00", source="Wire")
    async with linked(db, mosquitto.url, topics=["cruxd/#"]):
        await linked_up(mosquitto)
        await send(mosquitto, *bad, good, good, story(2, title="A\x1b[2J b\nc"))
        await until(lambda: len(view(db, "news")) == 2)
    first, second = view(db, "news")
    assert (first["seen_at"], first["published_at"]) == (format_time(START), "2031-02-28T10:00:00Z")
    assert (first["source"], second["source"], second["title"]) == (
        "Wire",
        "wire.example",
        "A[2J b c",
    )
    for row, reason in zip(view(db, "set_aside"), bad.values(), strict=True):
        assert reason in row["reason"]


async def test_articles_wait_for_a_stopped_daemon_and_for_a_full_disk(db, mosquitto, monkeypatch):
    refused = []

    def full(*_):
        refused.append(True)
        raise StorageError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(articles, "keep_found", full)
        async with linked(db, mosquitto.url):
            await linked_up(mosquitto)
            await send(mosquitto, story(0))
            await until(lambda: refused)
    await send(mosquitto, *map(story, range(1, 250)))
    await mosquitto.restart()
    async with linked(db, mosquitto.url):
        await until(lambda: len(view(db, "news")) == 250)


async def test_articles_wait_while_the_clock_is_in_doubt(db, mosquitto):
    doubts = ["not confirmed"]
    async with linked(db, mosquitto.url, doubts=doubts) as ctx:
        await linked_up(mosquitto)
        await send(mosquitto, story(0))
        await asyncio.sleep(0.3)
        assert not view(db, "news")
        ctx.now.time = FINAL
        doubts.clear()
        await until(lambda: view(db, "news"))
    assert db.value("SELECT seen_at FROM articles") == FINAL


async def test_an_event_is_stored_with_its_fact_or_not_at_all(db):
    await play_a_window(db, until=START)
    before = outbox.waiting(db)
    with pytest.raises(ZeroDivisionError), db.transaction():
        await play_a_window(db)
        assert outbox.waiting(db) > before
        raise ZeroDivisionError
    assert outbox.waiting(db) == before == 2

    outbox.switch(db, on=False)
    await play_a_window(db)
    assert outbox.waiting(db) == before


async def test_events_from_an_outage_arrive_in_order_and_outlive_a_brokers_crash(db, mosquitto):
    lasting = {"identifier": "reader", "clean_session": False}
    async with client(mosquitto, **lasting) as reader:
        await reader.subscribe("cruxd/events/#", qos=1)
    await mosquitto.stop()
    await play_a_window(db)
    count = outbox.waiting(db)
    async with linked(db, mosquitto.url, now=FINAL):
        await until(lambda: schedule.get(db, Job("mqtt", "broker")).failures > 1)
        await mosquitto.start()
        await until(lambda: not outbox.waiting(db))
        await mosquitto.restart(kill=True)  # it has not saved them
        async with client(mosquitto, **lasting) as reader:
            events = await read_events(reader, count)
        board = await linked_up(mosquitto)

    assert [event["sequence"] for event in events] == list(range(1, count + 1))
    types = [event["type"] for event in events]
    assert types[:4] == ["window_opened", "crux_sealed", "crux_resolved", "score_changed"]
    assert {(event["version"], event["mode"]) for event in events} == {(1, "replay")}
    last = {event["type"]: event["data"] for event in events}
    assert last["window_changed"]["status"] == "final"
    assert last["crux_resolved"]["resolved_at"] == format_time(JUMP)
    assert last["score_changed"]["kl"] == pytest.approx(view(db, "crux_scores")[0]["kl"])
    assert board["models"] == view(db, "scoreboard")
    assert board["caveats"] == []  # a tape gave these verdicts


async def test_published_events_are_forgotten_after_an_hour(db, mosquitto):
    await play_a_window(db, until=START)
    async with linked(db, mosquitto.url) as ctx:
        await until(lambda: not outbox.waiting(db))
        ctx.now.time += HOUR + 1
        outbox.add(db, "ledger_head", {}, ctx.now())
        await until(lambda: not outbox.waiting(db))
    assert [event.type for event in outbox.after(db, 0, 10)] == ["ledger_head"]


async def test_a_closing_run_waits_for_a_broker_that_brings_news(db, mosquitto):
    await play_a_window(db, until=START)
    async with linked(db, mosquitto.url) as ctx:
        await_the_news(ctx, cruxes.get(db, 1))
        await linked_up(mosquitto)
        await send(mosquitto, story(1))
        await until(lambda: view(db, "news"))
        await mosquitto.stop()
        ctx.now.time = FINAL
        with pytest.raises(Postponed):
            await_the_news(ctx, cruxes.get(db, 1))


async def test_the_daemon_publishes_when_it_is_configured_to(tmp_path, mosquitto):
    clock = VirtualClock(START)
    async with simulation(World(1, START, 2, 3), clock) as world, client(mosquitto) as reader:
        await reader.subscribe("cruxd/events/#", qos=1)
        config = world.config(mqtt={"url": mosquitto.url}, windows={"per_day": 1})
        with open_for_writing(tmp_path / "demo.db", "demo") as db:
            async with live_daemon(db, config, Roster(config), clock) as daemon:
                await world.run(daemon, START + HOUR)
                events = await read_events(reader, len(outbox.after(db, 0, 100)))
            assert meta.mode(db) == events[0]["mode"]
            heads = [event["data"]["hash"] for event in events if event["type"] == "ledger_head"]
            assert heads[-1] == view(db, "provenance")[0]["ledger_head"]
    assert [event["type"] for event in events].count("crux_sealed") == 3


@pytest.fixture
async def locked(tmp_path):
    """With TLS, passwords, and the access rules that docs/reference/mqtt.md gives."""
    require(Mosquitto)
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    key, cert, users, rules = (tmp_path / name for name in ("key", "cert", "users", "rules"))
    users.write_text("cruxd:daemon-pass-1\nwire:wire-pass-1\nreader:reader-pass-1\n")
    page = (Path(__file__).parents[3] / "docs/reference/mqtt.md").read_text()
    rules.write_text(page.partition("```acl\n")[2].partition("```")[0])
    for command in (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key} "
        f"-out {cert} -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        f"mosquitto_passwd -U {users}",
    ):
        await asyncio.to_thread(subprocess.run, command.split(), check=True, capture_output=True)
    extra = f"certfile {cert}\nkeyfile {key}\npassword_file {users}\nacl_file {rules}"
    async with Mosquitto(tmp_path / "locked", extra) as broker:
        broker.url, broker.cert = broker.url.replace("mqtt", "mqtts"), str(cert)
        yield broker


def login(broker, user):
    tls = aiomqtt.TLSParameters(ca_certs=broker.cert)
    return {"username": user, "password": f"{user}-pass-1", "tls_params": tls}


async def test_tls_passwords_and_access_rules(db, locked, monkeypatch):
    monkeypatch.setenv("MQTT_PASSWORD", "daemon-pass-1")
    async with linked(db, locked.url, user="cruxd", ca_file=locked.cert):
        await linked_up(locked, **login(locked, "reader"))
        await send(locked, story(1), **login(locked, "reader"))
        await send(locked, story(2), **login(locked, "wire"))
        await until(lambda: view(db, "news"))
    assert [row["title"] for row in view(db, "news")] == ["No. 2"]


@pytest.mark.parametrize(
    ("user", "password", "trusting", "cause"),
    [
        ("cruxd", "wrong-pass-1", True, "Not authorized"),
        ("cruxd", "daemon-pass-1", False, "certificate"),
        ("reader", "reader-pass-1", True, "refused to publish"),
    ],
)
async def test_a_refusal_is_named_and_loses_no_event(
    db, locked, monkeypatch, user, password, trusting, cause
):
    monkeypatch.setenv("MQTT_PASSWORD", password)
    outbox.add(db, "ledger_head", {}, START)
    async with linked(db, locked.url, user=user, ca_file=locked.cert if trusting else ""):
        await until(lambda: schedule.get(db, Job("mqtt", "broker")).error)
    assert cause in schedule.get(db, Job("mqtt", "broker")).error
    assert outbox.waiting(db) == 1
    assert password not in "".join(db.connection.iterdump())


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"url": "mqtt://me:hunter2@broker.example"}, "holds a password"),
        ({"url": "broker.example:1883"}, "must be an address"),
        ({"url": "mqtt://broker.example:99999"}, "must be an address"),
        ({"url": "mqtt://broker.example", "ca_file": "ca.pem"}, "not encrypted"),
        ({"topics": ["a/#/b"]}, "must each be a filter"),
    ],
)
def test_a_wrong_setting_is_named(table, cause):
    with pytest.raises(msgspec.ValidationError, match=cause):
        tapes.config(mqtt=table)
