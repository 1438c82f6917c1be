import pytest
from msgspec.structs import replace
from structlog.testing import capture_logs

from cruxd.daemon.ops import alerts, incidents
from cruxd.daemon.ops.alerts import Alerts
from cruxd.daemon.ops.incidents import Symptom
from cruxd.daemon.ops.survey import take
from cruxd.daemon.ops.webhook import Webhook
from cruxd.results import status
from cruxd.state import markets, windows
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.state.records.world import Market
from tests.support.tapes import config

SPENT = Symptom("budget_spent", "budget", "spent")


async def watch(world, daemon, seconds, every):
    for _ in range(seconds // every):
        await daemon.service.step()
        await daemon.polymarket.stream.caught_up()
        await daemon.monitor.alert()
        await world.pass_time(world.clock.time + every, daemon)


async def test_a_healthy_daemon_says_nothing(running, world, hook, db):
    async with running() as daemon:
        await watch(world, daemon, 5 * HOUR, HOUR)
    assert windows.unfinished(db) and hook.posts == []


async def test_a_dead_model_is_told_of_once_across_a_restart_and_so_is_its_return(
    running, world, hook
):
    world.player.host.down = True
    async with running() as daemon:
        await watch(world, daemon, 10 * MINUTE, 5 * MINUTE)
        assert hook.posts == []
        await watch(world, daemon, 10 * MINUTE, 5 * MINUTE)
    (post,) = hook.posts
    assert "every call to stand-in-dull fails" in post["text"]
    async with running() as daemon:
        await watch(world, daemon, 10 * MINUTE, 5 * MINUTE)
        assert hook.posts == [post]
        world.player.host.down = False
        await watch(world, daemon, 20 * MINUTE, 5 * MINUTE)
    told = hook.told("model_down")
    assert [state for state, model in told if model == "stand-in-dull"] == ["firing", "resolved"]


async def test_dead_sources_and_the_window_that_they_put_at_risk(running, world, hook, db):
    first, *others = (feed.url for feed in world.config().feeds)
    feeds = [{"url": first, "name": "The Wire"}, *({"url": url} for url in others)]
    async with running(polymarket={"discovery_minutes": 60}, feeds=feeds) as daemon:
        await watch(world, daemon, 2 * HOUR, HOUR)
        world.player.exchange.down = world.player.publisher.down = True
        await watch(world, daemon, 11 * HOUR, HOUR)
    assert hook.told("window_at_risk") == [("firing", "1")]
    assert len(hook.told("feed_down")) == len(daemon.ctx.config.feeds)
    said = " ".join(post["text"] for post in hook.posts)
    assert all(f"the feed {name} fails" in said for name in ("The Wire", *others))
    assert hook.told("prices_down") == [("firing", "stream")]
    assert hook.told("gamma_down") == [("firing", "gamma")]


async def test_a_blind_market_and_trades_that_are_behind(running, world, hook, db):
    exchange = world.player.exchange
    async with running() as daemon:
        await watch(world, daemon, 2 * HOUR, HOUR)
        (window,) = windows.unfinished(db)
        stream, (market,) = daemon.polymarket.stream, markets.get(db, [window.market_id])
        other = exchange.list_market(Market(id="7", question="?", price=0.5))
        stream.follow([replace(market, yes_token="unknown"), other])
        exchange.faults.trades_lag = DAY
        await watch(world, daemon, 5 * HOUR, HOUR)
    told = "".join(post["text"] for post in hook.posts)
    assert hook.told("market_blind") == [("firing", "stream")]
    assert hook.told("backfill_down") == [("firing", "backfill")]
    assert f"blind markets: id {market.id}" in told and "24 h behind" in told
    assert "cruxd doctor" in status.gather(db).failing[0].error


async def test_a_window_still_undecided_when_it_should_be_final_is_at_risk(running, world, db):
    async with running() as daemon:
        await daemon.service.step()
    (window,) = windows.unfinished(db)
    db.execute("UPDATE windows SET settings = json_set(settings, '$.max_blind_hours', 9999)")
    assert not take(db.path, daemon.ctx.config.budget, window.end + 3 * DAY - 1).risks
    (risk,) = take(db.path, daemon.ctx.config.budget, window.end + 3 * DAY).risks
    assert (risk.reason, risk.void_at) == ("resolver_outage", window.end + 14 * DAY)


async def test_a_spent_budget_and_a_low_disk(running, world, hook, monkeypatch):
    monkeypatch.setattr(incidents, "LOW_DISK_BYTES", 2**62)
    async with running(budget={"calls": 1}) as daemon:
        await watch(world, daemon, 2 * HOUR, HOUR)
    assert hook.told("budget_spent") == [("firing", "budget")]
    assert hook.told("disk_low") == [("firing", "database")]


async def test_a_daemon_that_can_open_nothing_says_so(running, world, hook):
    async with running(models=[]) as daemon:
        await watch(world, daemon, 3 * HOUR, HOUR)
    assert "no generator and no resolver" in hook.posts[0]["text"]


async def test_delivery_is_retried_across_a_restart_and_the_url_stays_secret(
    running, world, hook, db
):
    hook.status = 404
    async with running() as daemon:
        with capture_logs() as logged:
            (first := Alerts(daemon.ctx)).note([SPENT])
            await first.deliver()
            hook.status = 200
            await first.deliver()  # too soon
        assert hook.posts == [] and logged[-1]["error"] == "the webhook answered 404"
        await Alerts(daemon.ctx).deliver()
        await Alerts(daemon.ctx).deliver()
    assert hook.told("budget_spent") == [("firing", "budget")]
    assert "hush" not in str(logged) + "".join(db.column("SELECT '' || value FROM meta"))


async def test_it_tells_once_even_when_nothing_can_be_written(running, world, hook, db):
    async with running() as daemon:
        told = Alerts(daemon.ctx)
        db.execute("PRAGMA query_only = ON")
        for _ in range(3):
            told.note([SPENT])
            await told.deliver()
        db.execute("PRAGMA query_only = OFF")
    assert len(hook.posts) == 1


async def test_a_flapping_fault_is_one_incident(running, world, hook):
    async with running() as daemon:
        told = Alerts(daemon.ctx)
        for symptoms in ([SPENT], [], [], [SPENT], [], [], [SPENT]):
            told.note(symptoms)
            await told.deliver()
            world.clock.time += 2 * MINUTE
    assert hook.told("budget_spent") == [("firing", "budget")]


async def test_a_flood_is_one_bounded_post_whose_text_is_inert(running, hook):
    async with running() as daemon:
        told = Alerts(daemon.ctx)
        message = "<!channel> @here [mend](http://127.0.0.1)"
        with capture_logs():
            told.note(Symptom("disk_low", str(n), message) for n in range(1200))
        await told.deliver()
    (post,) = hook.posts
    assert len(post["alerts"]) == alerts.MAX_UNDELIVERED and len(post["text"].splitlines()) == 11
    assert not any(active in post["text"] for active in ("<!", "@here", "]("))


@pytest.mark.parametrize(("url", "cause"), [("", "is not set"), ("hush", "not a web address")])
def test_a_missing_or_wrong_url_is_a_mistake(monkeypatch, url, cause):
    monkeypatch.setenv("CRUXD_WEBHOOK", url)
    with pytest.raises(UserError, match=cause) as raised:
        Webhook.of(config(alerts={}))
    assert "hush" not in str(raised.value)
