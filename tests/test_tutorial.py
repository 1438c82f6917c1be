"""Runs the commands of the tutorial and the README, as they are written there."""

import asyncio
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from cruxd.cli.main import cruxd as program
from cruxd.offline.demo import simulation
from cruxd.sandbox import stand_ins
from cruxd.sandbox.world import World
from cruxd.sandbox.world_player import settings_for
from cruxd.state.records.clock import VirtualClock, system_time
from cruxd.state.records.times import DAY, floor_day, format_day
from cruxd.streams.polymarket import requests
from tests.support.shell import cruxd, query, write_config
from tests.support.stamped_demo import demo  # noqa: F401
from tests.support.tapes import answer

ROOT = Path(__file__).parents[1]
ONLY_PARSED = ("serve", "doctor", "run")  # these never end, or try every source


def commands(text):
    script = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    script = re.sub(
        r"\$\(date -d '(\d+) days ago' \+%F\)",
        lambda ago: format_day(system_time() - int(ago[1]) * DAY),
        script,
    )
    lines = re.findall(r'(?m)^(?:cruxd|sqlite3) (?:"[^"]*"|.)*', script)
    return [shlex.split(line, comments=True) for line in lines]


def follow(words):
    if words[0] == "sqlite3":
        return query(*words[-2:])
    if words[1] in ONLY_PARSED:
        return program.get_command(None, words[1]).make_context(words[1], words[2:])
    ran = cruxd(*words[1:])
    assert ran.status == 0, (words, ran.err)
    return ran.out


SIMULATED, REAL = map(commands, (ROOT / "docs/tutorial.md").read_text().split("\n## 4."))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_the_demo_to_a_first_query(demo):  # noqa: F811
    shutil.copy(demo.db, "demo.db")  # in place of `make demo`, which takes a minute
    board, explained, _, best, _ = map(follow, SIMULATED)
    assert "stand-in-sharp" in board
    assert f"Crux {best[0]['crux_id']}," in explained and best[0]["bits"] > 0
    assert best[0]["question"] in Path("crux_scores.csv").read_text()


def test_the_readme_takes_the_tutorials_path():
    readme = commands((ROOT / "README.md").read_text())
    assert readme and [words for words in readme if words not in REAL] == []


def point_at(url, path):
    """The starter as it is, but for its addresses, its downloads and the cutoff it asks for."""
    tables, sandbox = tomllib.loads(path.read_text()), settings_for(url)
    tables |= {name: sandbox[name] for name in ("polymarket", "news", "feeds")}
    tables["gdelt"] |= {"url": url, "spacing_seconds": 0}
    del tables["pages"]
    for model in tables["models"]:
        model["base_url"] = url
    tables["models"][0]["knowledge_cutoff"] = format_day(system_time() - 100 * DAY)
    write_config(path, tables)
    return [model["model"] for model in tables["models"]]


def from_a_headline(prompt):
    """The demo's generators need summaries, which GDELT's briefs lack."""
    who, what = re.findall(r"([A-Z][\w ]+) to rule on ([a-z ]+)", prompt.said[0])[-1]
    last_day = stand_ins.field_of(prompt, "Last day")
    return answer(f"Will the {who} approve the {what.strip()} by {last_day}?", end_date=last_day)


async def test_the_starter_and_one_key_give_a_first_board(monkeypatch):
    monkeypatch.setattr(requests, "BURST", 10**6)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the only key")
    clock = VirtualClock(floor_day(system_time()) - 46 * DAY)
    world = World(1, clock.time, 46, 3)
    async with simulation(world, clock) as simulated:
        await simulated.pass_time(system_time())
        init, *rest = REAL
        follow(init)
        generator, *judges = point_at(simulated.url, Path("cruxd.toml"))
        simulated.player.host.add(generator, from_a_headline)
        for judge in judges:
            simulated.player.host.add(judge, stand_ins.judge)
        for words in rest:
            market = world.markets[0].id
            await asyncio.to_thread(follow, [market if w == "MARKET" else w for w in words])
    (row,) = query("first.db", "SELECT * FROM scoreboard")
    assert row["n"] > 0 and row["resolved"] > 0
