"""`cruxd plan`: what a run would buy, before anything is spent."""

import asyncio
import math
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import asdict, replace

from cruxd.cli.options import FILE, config_option, json_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import BudgetSettings, Config
from cruxd.daemon.services import budget
from cruxd.daemon.services.roster import Roster
from cruxd.offline.plan import PAPER_SPREAD, Outlook, measured_spread, outlook
from cruxd.results.output.terminal import print_json, say, say_fields, say_mode, say_table
from cruxd.results.output.wording import counted, money, money_and_calls
from cruxd.scoring.evidence import DetectableGap, detectable_gap
from cruxd.state import markets, meta
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import Role
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, Instant, format_day, format_time
from cruxd.state.records.world import Market
from cruxd.state.spending import Measured
from cruxd.streams.http import Http
from cruxd.streams.polymarket.gamma import Gamma

_LIMITS = {
    "budget": "the budget",
    "markets": "the supply of markets",
    "per_day": "windows.per_day",
}
_LISTED_WITHIN = 2 * DAY


class _Basis(Struct, frozen=True):
    """What is known of the world, and of past runs in it."""

    mode: meta.Mode
    now: Instant
    catalogue: list[Market]
    usage: Measured = {}
    spread: float | None = None


@click.command()
@click.option("--days", default=90, show_default=True, type=click.IntRange(1, 730))
@click.option(
    "--budget",
    "dollars",
    type=click.FloatRange(min=0),
    metavar="DOLLARS",
    help="For all of those days. By default the configuration's budget applies.",
)
@config_option
@click.option("--db", type=FILE, help="Use this database's markets and costs, and not Gamma.")
@json_option
def plan(
    days: int, dollars: float | None, config: Path | None, db: Path | None, as_json: bool
) -> None:
    """Foresee a run's windows, cost and power."""
    settings = load_config(find_config(config))
    limits = [settings.budget]
    if dollars is not None:
        if not math.isfinite(dollars):
            raise UserError("--budget is not an amount; give dollars, such as 300")
        limits = [
            BudgetSettings(dollars=dollars, days=days),
            replace(settings.budget, dollars=None),
        ]
    roster = Roster(replace(settings, budget=limits[0]), needs_keys=False)
    basis = _from_database(db, settings) if db else asyncio.run(_from_gamma(settings))
    estimate = budget.estimate(settings, roster, basis.usage)
    found = outlook(settings, basis.catalogue, estimate, limits, basis.now, days)
    spread, models = basis.spread or PAPER_SPREAD, max(2, len(settings.models_in("generator")))
    gaps = [
        detectable_gap(n, spread, models) if n > 1 else None for n in (found.final, found.opened)
    ]
    roles: tuple[Role, ...] = ("generator", "resolver")
    lacking = [role for role in roles if not settings.models_in(role)]
    if as_json:
        report = {
            "mode": basis.mode,
            "as_of": format_time(basis.now),
            "days": days,
            **asdict(found),
            "window_cost": estimate.parts,
            "cost_is_measured": estimate.measured,
            "unpriced_models": estimate.unpriced,
            "missing_roles": lacking,
            "spread": spread,
            "spread_is_measured": basis.spread is not None,
            "gap_by_last_day": gaps[0],
            "gap_when_all_final": gaps[1],
        }
        print_json(report)
        return
    say_mode(basis.mode)
    say(f"A new run of {counted(days, 'day')} from {format_day(basis.now)}", "bold")
    _print_outlook(found, estimate, limits[0], bool(lacking))
    _print_gaps(found, days, gaps, models, basis.spread)
    say()
    say(
        "This assumes today's markets throughout. New listings will add windows; the checks on "
        "news and price history, and markets that close early, will take some away.",
        "dim",
    )
    if lacking:
        say(f"No {' and no '.join(lacking)} is configured, so no window would open yet.", "yellow")
    elif dollars is not None:
        say(f"To keep to it, set dollars = {dollars:.15g} and days = {days} under [budget].")


def _from_database(path: Path, config: Config) -> _Basis:
    with open_for_reading(path) as db, db.transaction():
        catalogue = list(markets.listed_since(db, meta.clock(db) - _LISTED_WITHIN))
        if not catalogue:
            raise UserError(f"{path} lists no recent markets; leave out --db to ask Gamma")
        usage = budget.measure(db, config)
        return _Basis(meta.mode(db), meta.now(db), catalogue, usage, measured_spread(db))


async def _from_gamma(config: Config) -> _Basis:
    now, rules = system_time(), config.windows
    async with Http(system_time, contact=config.news.contact) as http:
        pages = Gamma(http, config.polymarket, system_time).sweep(
            rules.min_volume, now + (rules.min_days + rules.buffer_days) * DAY
        )
        listed = {market.id: market async for page in pages for market in page}
    return _Basis("live", now, list(listed.values()))


def _print_outlook(
    found: Outlook, estimate: budget.Estimate, limit: BudgetSettings, incomplete: bool
) -> None:
    events, opened = counted(found.eligible_events, "event"), counted(found.opened, "window")
    cost = money_and_calls(found.cost, estimate.unpriced)
    parts = ", ".join(f"{name} {money(part.dollars)}" for name, part in estimate.parts.items())
    basis = "measured" if estimate.measured else "assumed"
    each = f"{money(estimate.total.dollars)} ({parts}), from {basis} numbers of calls and tokens"
    allowed = limit.dollars is not None and f"{money(limit.dollars)} in any {limit.days} days"
    say_fields(
        (
            ("Eligible", f"{events}, with {counted(found.eligible_markets, 'market')}"),
            ("Budget", allowed or None),
            ("Opened", f"{opened}, limited by {_LIMITS[found.limited_by]}"),
            ("Final", f"{found.final:,} by the last day"),
            ("Cost", "unknown until the models are configured" if incomplete else cost),
            ("One window", None if incomplete else each),
        )
    )


def _print_gaps(
    found: Outlook, days: int, gaps: list[DetectableGap | None], models: int, spread: float | None
) -> None:
    moments = {days: (found.final, gaps[0])}
    if found.opened > found.final:
        moments[found.all_final_after_days] = found.opened, gaps[1]
    say()
    say("The gap between two models, in bits, that would be found four times in five", "bold")
    say_table(
        ("after", "final windows", "by one test", f"by a board of {models}, watched daily"),
        (
            (counted(day, "day"), n, gap and f"{gap.one_look:.2g}", gap and f"{gap.anytime:.2g}")
            for day, (n, gap) in moments.items()
        ),
    )
    if spread:
        say(f"One window's gap varies by {spread:.2g} bits in this database.", "dim")
    else:
        say(
            f"One window's gap is taken to vary by {PAPER_SPREAD} bits, as the paper implies; "
            "its first and fourth models are 0.004 apart.",
            "dim",
        )
