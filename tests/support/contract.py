"""Lists the names that other programs rely on, one to a line.

At a release, `python -m tests.support.contract` adds the new ones to tests/contract.txt.
"""

import asyncio
import json
import tempfile
from pathlib import Path

import click
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from msgspec import inspect
from prometheus_client.parser import text_string_to_metric_families

from cruxd.cli.main import cruxd as program
from cruxd.daemon.app import live_daemon
from cruxd.daemon.config.settings import Config
from cruxd.daemon.ops.monitor import Monitor
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.results.analysis.catalogue import ANALYSES
from cruxd.sandbox.world import World
from cruxd.sandbox.world_player import settings_for
from cruxd.state import meta
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY
from cruxd.web.site import add_site
from tests.support import formats
from tests.support.shell import cruxd, query, write_config
from tools.reference import configuration as configuration_reference
from tools.reference import logs as logs_reference

STORED = Path(__file__).parents[1] / "contract.txt"
_JSON_COMMANDS = (
    *("costs", "forecasts", "plan", "scoreboard", "scoreboard --live", "status", "verify"),
    *(f"analyse {name}" for name in ANALYSES if name != "similarity"),  # it downloads a model
)
_CSV_COMMANDS = ("scoreboard", "scoreboard --live", "analyse scoreboard")


def stored():
    return set(STORED.read_text().splitlines())


def collect(path):
    """Loads the first release's database at `path`, reads it, and then runs its world on."""
    formats.load(1, path)
    names = {*commands(), *settings(inspect.type_info(Config)), *log_events()}
    config = write_config(path.with_suffix(".toml"), settings_for("http://127.0.0.1:1"))
    scores = path.with_suffix(".csv")
    models = query(path, "SELECT model FROM scoreboard")
    scores.write_text(
        "model,score\n" + "".join(f"{m['model']},{n}\n" for n, m in enumerate(models))
    )
    extra = {"plan": ("--config", config), "analyse capability": ("--capability", scores)}
    for command in _JSON_COMMANDS:
        ran = cruxd(*command.split(), "--db", path, "--json", *extra.get(command, ()))
        names |= {*keys(f"json {command} ", ran.json())}
    names |= {*csv_columns(path)}
    with open_for_writing(path) as db:
        names |= asyncio.run(_served(db))
    for event in query(path, "SELECT type, data FROM outbox"):
        names |= {*keys(f"event {event['type']} ", json.loads(event["data"]))}
    return names | {*view_columns(path)}


def commands(command=program, name="command cruxd"):
    yield name
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        spellings = [*each.opts, *each.secondary_opts]
        for flag in [f"argument {arguments.index(each) + 1}"] if each in arguments else spellings:
            yield f"{name} {flag}"
            yield from (f"{name} {flag}={choice}" for choice in getattr(each.type, "choices", ()))
    if isinstance(command, click.Group):
        for word in command.list_commands(None):
            yield from commands(command.get_command(None, word), f"{name} {word}")


def settings(table, prefix="setting "):
    for field in table.fields:
        yield prefix + field.encode_name
        if inner := configuration_reference.table_in(field):
            yield from settings(inner, f"{prefix}{field.encode_name}.")


def log_events():
    for name, event in logs_reference.events(logs_reference.sources()).items():
        yield f"log {name}"
        yield from (f"log {name} {field}" for field in event.fields)


def view_columns(path):
    columns = """SELECT v.name AS view, c.name FROM sqlite_master v, pragma_table_info(v.name) c
        WHERE v.type = 'view'"""
    return (f"view {row['view']} {row['name']}" for row in query(path, columns))


def csv_columns(path):
    """Each column with its place, since a program may read CSV by position."""
    folder = path.with_suffix(".export")
    cruxd("export", "--db", path, "--out", folder)
    texts = {f"export {file.stem}": file.read_text("utf-8") for file in folder.glob("*.csv")}
    for command in _CSV_COMMANDS:
        texts[command] = cruxd(*command.split(), "--db", path, "--csv").out
    for name, text in texts.items():
        for place, column in enumerate(text.splitlines()[0].split(","), 1):
            yield f"csv {name} {place:02} {column}"


def keys(prefix, value):
    """The path of every key, in which the items of a list are `[]`."""
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{prefix}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}.{key}"
            yield from keys(f"{prefix}.{key}", item)


async def _served(db):
    clock = VirtualClock(START)
    async with simulation(World(1, START, 60, 8), clock) as world:
        await world.pass_time(meta.clock(db))
        config = world.config(
            windows={"per_day": 1, "days": 7, "seed": 1}, budget={"dollars": 1e6, "calls": 10**6}
        )
        async with live_daemon(db, config, Roster(config), clock) as daemon:
            meta.put(db, "outbox", 1)
            await world.run(daemon, clock.time + 2 * DAY)
            app = web.Application()
            app.add_routes(Monitor(daemon).routes())
            add_site(app, db.path, alone=True)
            async with TestClient(TestServer(app)) as client:
                return {name async for name in _routes(app, client)}


async def _routes(app, client):
    for route in sorted({each.canonical for each in app.router.resources()}):
        yield f"route {route}"
        if route == "/healthz" or (route.startswith("/api/") and route != "/api/events"):
            reply = await client.get(route.format(id=1))
            for name in keys(f"json {route} ", await reply.json()):
                yield name
    for family in text_string_to_metric_families(await (await client.get("/metrics")).text()):
        if family.name.startswith("cruxd_"):
            yield f"metric {family.name} {family.type}"
            for label in {label for sample in family.samples for label in sample.labels}:
                yield f"metric {family.name} label {label}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        new = collect(Path(folder, "old.db")) - stored()
    STORED.write_text("".join(f"{name}\n" for name in sorted(stored() | new)))
    print(f"Added {len(new)} names to {STORED}.")
