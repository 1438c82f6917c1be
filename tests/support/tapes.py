"""Small made-up tapes, played through the real lifecycle into a real database."""

import json
from pathlib import Path

import msgspec

from cruxd.daemon.config.settings import Config
from cruxd.daemon.services.roster import Roster
from cruxd.offline.replay import replay, span
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR, parse_time
from cruxd.state.records.world import Article, Market
from cruxd.streams.tapes.tape import Reading, Tape, TapeCrux, TapeMarket, TapeWindow

START = parse_time("2031-03-01")
END = START + 7 * DAY
FINAL = END + 72 * HOUR
PLACES = ("Arden", "Belmar", "Corvo", "Dunlin", "Elvast", "Farrow", "Galen", "Hesper")


def market(number=0, **changes):
    """An eligible market, unless it is changed."""
    fields = {
        "id": f"m{number}",
        "question": f"Will {PLACES[number]} build the bridge?",
        "event_id": f"e{number}",
        "start": START - 100 * DAY,
        "end": START + 200 * DAY,
        "volume_total": 50_000.0,
        "volume_month": 5_000.0,
        "price": 0.4,
    }
    return Market(**fields | changes)


def step(at, before=0.4, after=0.6):
    return lambda time: before if time < at else after


def readings(market_id="m0", price=lambda _: 0.4, first=START - 4 * DAY, last=FINAL, skip=()):
    """One an hour, each with enough volume to be trusted whole."""
    hours = range(first, last + 1, HOUR)
    return [Reading(market_id, at, price(at), 1000.0) for at in hours if at not in skip]


def window(market_id="m0", start=START, end=END, **changes):
    return TapeWindow(market_id=market_id, start=start, end=end, **changes)


def crux(model, resolved_at, resolution="Yes", **changes):
    """A recorded answer with its recorded verdict."""
    fields = {
        "market_id": "m0",
        "window_start": START,
        "question": "Does the senate vote on the toll?",
        "criteria": "A floor vote counts.",
        "end_date": None,
        "sealed_at": changes.get("window_start", START),
        "recorded": True,
    }
    return TapeCrux(model=model, resolution=resolution, resolved_at=resolved_at, **fields | changes)


def article(title, seen_at, **changes):
    url = f"https://news.example/{seen_at}/{title.replace(' ', '-')}"
    return Article(url=url, source="news.example", title=title, seen_at=seen_at, **changes)


def tape(markets=None, prices=None, **parts):
    markets = markets or [market()]
    prices = prices or [reading for each in markets for reading in readings(each.id)]
    return Tape(
        folder=Path("tape"),
        markets={each.id: TapeMarket(each, each.volume_total) for each in markets},
        readings=sorted(prices, key=lambda reading: reading.time),
        **parts,
    )


def config(**tables):
    return msgspec.convert({"news": {"embedding_model": ""}} | tables, Config)


def model(name, url, *roles):
    return {
        "name": name,
        "provider": "openai-compatible",
        "model": name,
        "base_url": f"{url}/v1",
        "roles": list(roles or ["generator"]),
    }


def answer(question="Does the senate vote on the toll?", **fields):
    return ModelResponse(
        json.dumps([{"question": question, "resolution_criteria": "A vote."} | fields])
    )


async def play(db, recorded, settings=None, until=None):
    settings = settings or config()
    first, last = span(recorded, until)
    await replay(db, recorded, settings, Roster(settings), VirtualClock(first), last)


def view(db, name, key=None):
    """A view's rows, as a list or by one column."""
    rows = [dict(row) for row in db.rows(f"SELECT * FROM {name}")]
    return {row[key]: row for row in rows} if key else rows
