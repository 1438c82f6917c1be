import asyncio
import json
import socket

import pytest
from aiohttp import web

from cruxd.daemon.app import open_context
from cruxd.daemon.lifecycle.draw import open_window
from cruxd.daemon.lifecycle.generation import Generation
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.results.integrity import problems
from cruxd.sandbox.model_host import ModelHost
from cruxd.sandbox.server import serve
from cruxd.state import markets
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.tapes import END, START, answer, article, config, play, tape, view, window

SECRET = "a-shared-secret-42"


class Team:
    """Gives its replies in turn, and then the last for ever. None is silence."""

    def __init__(self):
        self.replies, self.requests, self.asked = [], [], asyncio.Event()

    def routes(self):
        return [web.post("/crux", self.handle)]

    async def handle(self, request):
        self.requests.append(await request.json())
        self.asked.set()
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        while reply is None and request.transport:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        status, text = reply or (500, "")
        return web.Response(status=status, text=text, headers={"Retry-After": "9000"})


@pytest.fixture
async def team(monkeypatch):
    monkeypatch.setenv("TEAM_SECRET", SECRET)
    team = Team()
    team.host = ModelHost()
    async with serve(team, team.host) as team.url:
        yield team


def entrant(url, **more):
    return {
        "name": "team",
        "provider": "http",
        "base_url": url,
        "api_key_env": "TEAM_SECRET",
    } | more


async def outcome(db, url, *others, **more):
    news = [article("Arden picks a firm to build the bridge", START - DAY)]
    settings = config(models=[entrant(f"{url}/crux", **more), *others])
    await play(db, tape(windows=[window()], news=news), settings, START + 2 * HOUR)
    return view(db, "crux_scores", "model")["team"]


async def test_an_entrant_gets_the_brief_and_a_board_of_its_own(db, team):
    team.replies = [(503, "busy"), (200, answer().text)]
    team.host.add("plain", lambda _: answer())
    row = await outcome(db, team.url, tapes.model("plain", team.url))
    assert (row["status"], row["board"]) == ("open", "open")
    first, again = team.requests
    assert first == again
    assert first["window"]["last_day"] == "2031-03-07"
    assert [each["title"] for each in first["brief"]] == ["Arden picks a firm to build the bridge"]
    assert "price" not in json.dumps(first)
    assert [row["model"] for row in view(db, "scoreboard_live")] == ["plain"]
    assert problems(db) == []


@pytest.mark.parametrize(
    "reply", [(200, "No comment."), (204, ""), (429, "later"), (302, ""), None]
)
async def test_once_it_has_seen_the_market_it_cannot_skip_it(db, team, reply):
    team.replies = [reply]
    row = await outcome(db, team.url, timeout_seconds=0.1 if reply is None else 60)
    assert (row["status"], row["kl"]) == ("invalid", 0)
    assert problems(db) == []


async def test_an_entrant_that_was_never_reached_is_left_out(db, team):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        row = await outcome(db, f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert row["status"] == "missed"


async def test_an_echoed_secret_is_not_stored(db, team):
    team.replies = [(401, f"expected {SECRET}"), (200, f"{SECRET} {answer().text}")]
    assert (await outcome(db, team.url))["status"] == "open"
    assert SECRET not in "".join(db.connection.iterdump())


@pytest.mark.parametrize(("we_stop", "status"), [(False, "invalid"), (True, "missed")])
async def test_a_request_still_out_at_the_hour_counts_zero_unless_we_hung_up(
    db, team, we_stop, status
):
    team.replies = [None]
    settings, clock = config(models=[entrant(f"{team.url}/crux")]), VirtualClock(START)
    async with open_context(Models(db, settings, Roster(settings), clock)) as ctx:
        markets.save(db, [tapes.market()], START)
        open_window(ctx, tapes.market(), START, END, [], settings.scoring)
        asking = Generation(ctx)
        await asking.tick()
        await team.asked.wait()
        if we_stop:
            await ctx.jobs.aclose()
            asking = Generation(ctx)
        clock.time = START + HOUR
        await asking.tick()
    assert view(db, "crux_scores")[0]["status"] == status
