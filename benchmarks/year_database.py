"""Builds a made-up year's database quickly, for benchmarks of whatever reads one.

    python -m benchmarks.year_database year.db [--scale 10] [--days 365]

At scale 1 it holds 10 windows a day with 8 models each, their hourly bars, calls and verdicts, and
200 articles a day. Facts go through the state layer and the real scoring, so the ledger and
`cruxd check` hold. Nothing is drawn, asked or resolved: year.py runs the lifecycle itself.
"""

import argparse
import json
import time
from pathlib import Path
from random import Random

import msgspec
import numpy as np
import structlog

from cruxd.agents import templates
from cruxd.daemon.lifecycle import settlement
from cruxd.results import standings, window_scores
from cruxd.state import (
    articles,
    calls,
    cruxes,
    draws,
    markets,
    meta,
    models,
    prices,
    verdicts,
    windows,
)
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.files import open_for_writing
from cruxd.state.models import Identity
from cruxd.state.records.benchmark import Answer, Citation, Exchange, Verdict, Window
from cruxd.state.records.rules import ScoringSettings
from cruxd.state.records.times import DAY, HOUR, Instant, floor_hour, parse_time
from cruxd.state.records.world import Article, Bar, Market, Quote

START = parse_time("2030-01-01")
MODELS = 8
WINDOWS_A_DAY = 10
ARTICLES_A_DAY = 200
RULES = ScoringSettings()
PLACES = ("Arvenia", "Belmora", "Corvath", "Dunmark", "Estovia", "Faroll", "Galdera", "Hestia")
BODIES = ("parliament", "court", "central bank", "cabinet", "army", "senate", "union", "envoy")
DEEDS = ("approve", "reject", "delay", "publish", "suspend", "review", "sign", "withdraw")
THINGS = ("budget", "treaty", "ceasefire", "tariff", "reform", "inquiry", "merger", "pardon")


def phrase(random: Random) -> str:
    place, body, deed, thing = map(random.choice, (PLACES, BODIES, DEEDS, THINGS))
    return f"{place}'s {body} {deed} the {thing}"


def news_of(day: Instant, random: Random) -> list[Article]:
    return [
        Article(
            url=f"https://news.example/{at}",
            source="news.example",
            title=f"Officials expect to see {phrase(random)}",
            summary=f"Others would rather have {phrase(random)} first.",
            published_at=at,
            seen_at=at,
        )
        for at in range(day, day + DAY, DAY // ARTICLES_A_DAY)
    ]


class Year:
    """Adds each day's facts in order, so that every ledger head is a state that could have been."""

    def __init__(self, db: Database, scale: float, seed: int = 0) -> None:
        self._db = db
        self._windows_a_day = max(1, round(WINDOWS_A_DAY * scale))
        self._random = Random(seed)
        self._noise = np.random.default_rng(seed)
        self._template = templates.builtin("generator")
        self._news: dict[Instant, list[Article]] = {}
        self._bars: dict[str, list[Bar]] = {}  # still to come, by market
        self._verdicts: dict[Instant, list[tuple[int, Instant | None, bool]]] = {}  # by day
        self._models = {
            name: models.register(
                db, Identity(name, "openai-compatible", name), ["generator"], self._template, START
            )
            for name in (f"stand-in-{number + 1}" for number in range(MODELS))
        }

    def add_day(self, day: Instant) -> None:
        with self._db.transaction():
            self._add_news(day - DAY)
            for due in self._verdicts.pop(day, ()):
                self._judge(*due, day)
            self._settle(day)
            draws.begin(self._db, day, str(day), day)
            opened = [self._open(day, number) for number in range(self._windows_a_day)]
            results = {window.market_id: "opened" for window in opened}
            draws.save_results(self._db, day, results.items())
            draws.record(self._db, day, results, day)

    def finish(self, now: Instant) -> None:
        for market_id in list(self._bars):
            self._store_bars(market_id, now)
        prices.keep_quotes(self._db, windows.unfinished_markets(self._db))
        window_scores.rescore_unfinished(self._db, now)
        standings.rank(self._db)
        meta.put(self._db, "clock", now)

    def _add_news(self, day: Instant) -> None:
        self._news.pop(day - 3 * DAY, None)
        self._news[day] = articles.add(self._db, news_of(day, self._random))

    def _open(self, day: Instant, number: int) -> Window:
        db, end = self._db, day + 30 * DAY
        market_id = str((day - START) // DAY * self._windows_a_day + number + 1)
        question = f"Will {phrase(self._random)}? (no. {market_id})"
        market = Market(id=market_id, question=question, event_id=market_id, end=day + 90 * DAY)
        markets.save(db, [market], day)
        jump_at = self._make_prices(market_id, day, end)
        window = Window(
            market_id=market_id,
            start=day,
            end=end,
            question=question,
            planned_end=market.end,
            event_id=market_id,
            settings=msgspec.structs.asdict(RULES),
        )
        window = windows.add(db, window, self._random.sample(self._news[day - DAY], 10), day)
        for rank, (name, model_id) in enumerate(self._models.items()):
            self._ask(window, name, model_id, jump_at, skill=0.4 * (1 - rank / MODELS))
        return window

    def _make_prices(self, market_id: str, start: Instant, end: Instant) -> Instant:
        """A random walk in log-odds with one jump, whose time is returned."""
        hours = range(RULES.first_hour(start), RULES.final_at(end) + HOUR, HOUR)
        jump_at = self._random.randrange(start + DAY, end - DAY)
        steps = self._noise.normal(0, 0.015, len(hours))
        steps[0] = self._random.uniform(-1.5, 1.5)
        steps[hours.index(floor_hour(jump_at)) + 1] = self._random.gauss(0, 0.7)
        walk = (1 / (1 + np.exp(-steps.cumsum()))).round(3).tolist()
        volumes = self._noise.exponential(120, len(hours)).round(2).tolist()
        self._bars[market_id] = [
            Bar(market_id, hour, price, volume, "stream")
            for hour, price, volume in zip(hours, walk, volumes, strict=True)
        ]
        return jump_at

    def _ask(self, window: Window, name: str, model_id: int, jump_at: int, skill: float) -> None:
        db, now, luck = self._db, window.start, self._random.random()
        crux_id = cruxes.add(db, window.id, model_id)
        if luck < 0.01:
            cruxes.miss(db, crux_id, now)
            return
        question = f"Will {phrase(self._random)} this month?"
        text = json.dumps({"question": question})
        attribution = Attribution("generate", window.id, crux_id)
        call_id = calls.begin(db, name, attribution, self._template, 0.01, now)
        request = json.dumps({"messages": [{"role": "user", "content": window.question}]})
        calls.finish(db, call_id, Exchange(request=request, response=text, text=text), now)
        if luck < 0.03:
            cruxes.seal(db, crux_id, Answer(invalid="no JSON in the reply"), now, call_id=call_id)
            return
        answer = Answer(question=question, criteria="By credible reports.", deadline=window.end - 1)
        cruxes.seal(db, crux_id, answer, now, call_id=call_id)
        resolved_at = None if luck < 0.08 else window.end - 1
        if happens := luck > 0.5:
            hit = self._random.random() < skill
            resolved_at = jump_at if hit else self._random.randrange(now + HOUR, window.end - DAY)
        judged_on = (resolved_at or window.end - 1) // DAY * DAY + (DAY if happens else 2 * DAY)
        self._verdicts.setdefault(judged_on, []).append((crux_id, resolved_at, happens))

    def _judge(self, crux_id: int, resolved_at: Instant | None, happened: bool, now: int) -> None:
        verdict = Verdict(resolution=None, failure="observability", reason="Nobody can know.")
        if resolved_at:
            cited = self._news[now - DAY][resolved_at % DAY * ARTICLES_A_DAY // DAY]
            verdict = Verdict(
                resolution="Yes" if happened else "No",
                resolved_at=resolved_at,
                rule="yes_event" if happened else "no_deadline",
                precision="stated" if happened else "deadline",
                reason="It was reported." if happened else "Nothing was reported in time.",
                citations=(Citation(cited.id, cited.title),) if happened else (),
            )
        verdicts.add(self._db, crux_id, verdict, "closing", "stand-in-judge", now)
        cruxes.close(self._db, crux_id, now)

    def _settle(self, now: Instant) -> None:
        db = self._db
        for window in windows.needing_attention(db, now):
            if window.status == "open":
                windows.change(db, window, "settling", now)
            elif now >= RULES.final_at(window.end):
                self._store_bars(window.market_id, now)
                windows.mark_verified(db, window.id, now)
                if self._random.random() < 0.05:
                    self._close_market(window, now)
                else:
                    settlement.finalise(db, window, now)

    def _close_market(self, window: Window, now: Instant) -> None:
        market = markets.get(self._db, [window.market_id])[0]
        closed = msgspec.structs.replace(market, tradable=False, closed_at=now - 1, outcome="Yes")
        markets.save(self._db, [closed], now)
        settlement.void(self._db, window, "market_closed", now)

    def _store_bars(self, market_id: str, now: Instant) -> None:
        bars = [bar for bar in self._bars.pop(market_id) if bar.hour <= now]
        prices.save_bars(self._db, bars)
        prices.save_quotes(self._db, [Quote(market_id, bars[-1].price or 0.0, now)])


def build(path: Path, scale: float = 1, days: int = 365) -> None:
    with open_for_writing(path, "demo") as db:
        year = Year(db, scale)
        for day in range(START, START + days * DAY, DAY):
            year.add_day(day)
        year.finish(START + (days - 1) * DAY)


def main() -> None:
    parser = argparse.ArgumentParser(description="Build a made-up year's database.")
    parser.add_argument("path", type=Path)
    parser.add_argument("--scale", type=float, default=1, help="1 is 10 windows a day")
    parser.add_argument("--days", type=int, default=365)
    options = parser.parse_args()
    if options.path.exists():
        parser.error(f"{options.path} exists already")
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    build(options.path, options.scale, options.days)
    size = options.path.stat().st_size / 2**20
    print(f"{options.path}: {size:.0f} MB in {time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()
