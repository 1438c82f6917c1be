import asyncio

import pytest
from structlog.testing import capture_logs

from cruxd.daemon.reload import reload
from cruxd.sandbox.world_player import settings_for
from cruxd.state import cruxes, models
from tests.support import tapes
from tests.support.shell import write_config


def reloaded(daemon, path, tables):
    with capture_logs() as logged:
        reload(daemon.ctx, write_config(path, tables) if tables else path)
    return {line["event"]: line for line in logged}


async def test_models_and_feeds_change_and_the_rest_waits_for_a_restart(running, world, tmp_path):
    tables = settings_for(world.url)
    tables["models"][0] = tapes.model("newcomer", world.url)
    tables["feeds"] = tables["feeds"][:1]
    tables["polymarket"]["silence_minutes"] = 5
    world.player.host.add("newcomer", lambda _: tapes.answer())
    async with running() as daemon:
        logged = reloaded(daemon, tmp_path / "c.toml", tables | {"windows": {"min_articles": 0}})
        await daemon.service.step()
    assert {"models", "feeds"} <= set(logged["reloaded"]["changed"])
    assert logged["restart_needed"]["settings"] == ["polymarket"]
    assert daemon.ctx.config.polymarket.silence_minutes == 180
    asked = {crux.model: crux.status for crux in cruxes.of_window(daemon.ctx.db, 1)}
    assert asked["newcomer"] == "open" and logged["model_retired"]["model"] not in asked
    assert len({path for path, _ in world.player.publisher.answered}) == 1


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (None, "cannot read"),
        ({"windows": {"per_dya": 1}}, "unknown key"),
        ({"alerts": {"webhook_env": "CRUXD_UNSET"}}, "CRUXD_UNSET is not set"),
        (
            {"models": [tapes.model("stand-in-dull", "http://127.0.0.1:1") | {"model": "x"}]},
            "meaning",
        ),
    ],
)
async def test_a_wrong_configuration_changes_nothing(running, world, tmp_path, wrong, cause):
    async with running() as daemon:
        ctx = daemon.ctx
        before = ctx.config, ctx.roster, models.registered(ctx.db)
        logged = reloaded(daemon, tmp_path / "c.toml", wrong and settings_for(world.url) | wrong)
        assert list(logged) == ["reload_refused"] and cause in logged["reload_refused"]["reason"]
        assert (ctx.config, ctx.roster, models.registered(ctx.db)) == before


async def test_an_old_client_is_closed_but_only_after_its_last_call(running, world, tmp_path):
    asked, may_answer, closed = asyncio.Event(), asyncio.Event(), []

    async def slow(_):
        asked.set()
        await may_answer.wait()
        return tapes.answer()

    world.player.host.add("stand-in-dull", slow)
    async with running() as daemon:
        client = daemon.ctx.roster.clients["stand-in-dull"]
        close = client.aclose
        client.aclose = lambda: closed.append(client) or close()
        step = asyncio.create_task(daemon.service.step())
        await asked.wait()
        reloaded(daemon, tmp_path / "c.toml", settings_for(world.url) | {"windows": {"per_day": 1}})
        await daemon.ctx.models.close_old_rosters()
        assert not closed
        may_answer.set()
        await step
        await daemon.ctx.models.close_old_rosters()
        assert closed == [client]
    assert closed == [client]
    assert [crux.status for crux in cruxes.matching(daemon.ctx.db, model="stand-in-dull")] == [
        "open"
    ]
