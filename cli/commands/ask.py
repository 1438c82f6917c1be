"""`cruxd ask`: the generators' cruxes for one real market, with nothing stored."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from cruxd.agents.llm.providers import ModelSettings
from cruxd.cli.crux_trial import CruxTrial, ask_for_crux, find_model, key_of, say_trial
from cruxd.cli.doctor.sample_window import UnstoredMeter
from cruxd.cli.options import config_option, json_option
from cruxd.daemon.app import open_context
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.daemon.lifecycle import eligibility
from cruxd.daemon.lifecycle.news_search import relevant_articles
from cruxd.daemon.runtime import logs
from cruxd.daemon.services.archive import Archive
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.results.output.terminal import plain, print_json, say, say_fields, say_heading
from cruxd.results.output.wording import counted, money
from cruxd.state import articles
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.benchmark import Window
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import DAY, floor_day, format_day, format_time
from cruxd.state.records.world import Article, FeedState, Market
from cruxd.streams.http import Http
from cruxd.streams.news import feeds
from cruxd.streams.polymarket.addresses import find_markets

_MARKETS_SHOWN = 8


@click.command()
@click.argument("market")
@click.option("--model", "names", metavar="NAME", multiple=True, help="Ask only this generator.")
@config_option
@json_option
def ask(market: str, names: Sequence[str], config: Path | None, as_json: bool) -> None:
    """Ask the generators for cruxes on one real market, now.

    MARKET is its id, or the address of its page on Polymarket. The calls are billed, but nothing
    is stored. The exit status is 1 if a model does not reply.
    """
    logs.configure(scratch=True)
    settings = load_config(find_config(config))
    generators = settings.models_in("generator")
    if not generators:
        raise UserError("no generator is listed; add one under [[models]] (see `cruxd init`)")
    asked = [find_model(generators, name, "generator") for name in dict.fromkeys(names)]
    for model in asked or generators:
        key_of(model)  # so that a missing key shows before anything is spent
    if not asyncio.run(_ask(settings, market, asked or generators, as_json)):
        raise SystemExit(1)


async def _ask(config: Config, name: str, models: list[ModelSettings], as_json: bool) -> bool:
    async with Http(system_time, contact=config.news.contact) as http:
        market = _only_open(await find_markets(http, config.polymarket, system_time, name), name)
        brief = await _brief(config, http, market)
    window, meter = _window(config, market), UnstoredMeter()
    if not as_json:
        _say_window(config, market, window, brief)

    async def trial(model: ModelSettings) -> CruxTrial | OutsideError:
        try:
            result: CruxTrial | OutsideError = await ask_for_crux(
                config, model, window, brief, meter
            )
        except OutsideError as error:
            result = error
        if not as_json:
            say_heading(model.name)
            if isinstance(result, CruxTrial):
                say_trial(result)
            else:
                say(f"No reply: {plain(str(result))}", "red")
        return result

    results = await asyncio.gather(*map(trial, models))
    if as_json:
        print_json(
            {
                "market_id": market.id,
                "question": market.question,
                "price": market.price,
                "last_day": format_day(window.last_day),
                "brief": [{"title": each.title, "url": each.url} for each in brief],
                "cruxes": list(map(_as_json, models, results)),
                "dollars": meter.dollars,
            }
        )
    else:
        say(f"\nThe models' calls cost {money(meter.dollars, 4)}. Nothing was stored.", "dim")
    return all(isinstance(result, CruxTrial) for result in results)


def _only_open(found: list[Market], name: str) -> Market:
    if not found:
        raise UserError(f"Polymarket lists no market as {name[:200]!r}; check its id or address")
    still_open = sorted((m for m in found if m.closed_at is None), key=lambda m: -m.volume_total)
    if not still_open:
        raise UserError(f"{found[0].question!r} has closed; name a market that is still open")
    if len(still_open) > 1:
        listed = "; ".join(f"{m.id} ({m.label or m.question})" for m in still_open[:_MARKETS_SHOWN])
        raise UserError(
            f"that event has {len(still_open)} open markets, so give one's id. "
            f"The most traded are {listed}"
        )
    return still_open[0]


def _window(config: Config, market: Market) -> Window:
    """As the draw would open it, or to the market's end if that is too near for the draw."""
    now = system_time()
    end = floor_day(now) + config.windows.days * DAY
    if market.end and market.end > now:
        drawn = eligibility.window_end(now, market.end, config.windows)
        end = drawn if drawn > now + DAY else min(end, floor_day(market.end - 1) + DAY)
    return Window(
        market_id=market.id,
        start=now,
        end=end,
        question=market.question,
        description=market.description,
        planned_end=market.end,
    )


async def _brief(config: Config, http: Http, market: Market) -> list[Article]:
    """Made as the draw makes it, in a scratch file, from one poll and any archive that exists."""
    polls = await asyncio.gather(
        *(feeds.poll(http, feed, FeedState(url=feed.key), system_time) for feed in config.feeds)
    )
    subject, limit = (market.question, market.description), config.windows.brief_articles
    with TemporaryDirectory() as folder, open_for_writing(Path(folder, "ask.db"), "demo") as db:
        models = Models(db, config, Roster(config, needs_keys=False), system_time)
        async with open_context(models, http=http) as ctx:
            if config.database_path.exists():
                period = ctx.now() - config.windows.article_days * DAY, ctx.now()
                with open_for_reading(config.database_path) as live:
                    stored = await Archive(live, ctx.embedder).relevant(*subject, *period, limit)
                articles.add(db, stored)
            articles.add(db, (article for poll in polls for article in poll.articles))
            return (await relevant_articles(ctx, *subject))[:limit]


def _say_window(config: Config, market: Market, window: Window, brief: list[Article]) -> None:
    rejection = eligibility.market_rejection(market, window.start, config.windows)
    titles = "".join(f"\n- {plain(article.title)}" for article in brief)
    say_fields(
        [
            ("Market", f"{plain(market.question)} ({plain(market.id)})"),
            ("Price", market.price and f"{market.price:g}, which the models do not see"),
            ("Window", f"{format_day(window.start)} to {format_day(window.last_day)}"),
            ("Draw", rejection and f"The daemon would pass this market over ({rejection})."),
            ("Brief", counted(len(brief), "article") + titles),
        ]
    )


def _as_json(model: ModelSettings, result: CruxTrial | OutsideError) -> dict[str, Any]:
    if isinstance(result, OutsideError):
        return {"model": model.name, "error": str(result)}
    answer = result.answer
    return {
        "model": model.name,
        "question": answer.question,
        "criteria": answer.criteria,
        "deadline": answer.deadline and format_time(answer.deadline),
        "rationale": answer.rationale,
        "invalid": answer.invalid,
        "flags": result.flags,
        "error": None,
    }
