"""`cruxd plan`: what a study would cost and could detect, before anything is spent."""

import asyncio
import math
from datetime import date
from pathlib import Path
from typing import Any

import click
from msgspec import Struct
from msgspec.structs import asdict, replace

from cruxd.cli.options import FILE, config_option, json_option
from cruxd.cli.plan_text import MoreSamples, Plan, Power, print_plan
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import BudgetSettings, Config
from cruxd.daemon.lifecycle import study
from cruxd.daemon.lifecycle.eligibility import earliest_end
from cruxd.daemon.services import budget
from cruxd.daemon.services.roster import Roster
from cruxd.offline import power
from cruxd.offline.plan import as_limit, outlook, study_table, total_for
from cruxd.results.output.terminal import print_json
from cruxd.scoring.evidence import detectable_gap
from cruxd.scoring.means import MIN_SCORING_EVENTS, MIN_WINDOWS
from cruxd.state import markets, meta, windows
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import Role
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import UserError
from cruxd.state.records.rules import MOST_SAMPLES
from cruxd.state.records.study import StudySettings
from cruxd.state.records.times import DAY, Instant, floor_day, format_day, format_time
from cruxd.state.records.world import Market
from cruxd.state.spending import Measured
from cruxd.streams.http import Http
from cruxd.streams.polymarket.gamma import Gamma

_LISTED_WITHIN = 2 * DAY
_USUAL_DAYS = 90
_MOST_DAYS = 730
_NEEDED: tuple[Role, ...] = ("generator", "resolver")


class _Basis(Struct, frozen=True):
    """What is known of the world, and of past runs in it."""

    mode: meta.Mode
    now: Instant
    catalogue: list[Market]
    usage: Measured = {}
    spreads: power.Spreads = power.ASSUMED
    void_share: float = 0.0


@click.command()
@click.option(
    "--days",
    type=click.IntRange(1, _MOST_DAYS),
    help=f"Plan this many days. The default is up to [study]'s last day, or {_USUAL_DAYS}.",
)
@click.option(
    "--budget",
    "dollars",
    type=click.FloatRange(min=0),
    metavar="DOLLARS",
    help="Spend this much in all, in place of the configuration's limits.",
)
@config_option
@click.option("--db", type=FILE, help="Use this database's markets and costs, and fetch none.")
@click.option("--fetch", is_flag=True, help="Take today's markets from Gamma, even with --db.")
@json_option
@click.option("--toml", "as_toml", is_flag=True, help="Print only the [study] table.")
def plan(
    days: int | None,
    dollars: float | None,
    config: Path | None,
    db: Path | None,
    fetch: bool,
    as_json: bool,
    as_toml: bool,
) -> None:
    """Estimate a study's windows, cost and statistical power."""
    if as_json and as_toml:
        raise UserError("give --json or --toml, not both")
    if dollars is not None and not math.isfinite(dollars):
        raise UserError("--budget is not an amount; give dollars, such as 300")
    settings, today = load_config(find_config(config)), floor_day(system_time())
    days = days or _days_left(settings.study, today)
    if settings.study:
        settings = replace(settings, study=replace(settings.study, last_day=_day(today, days)))
        study.check_new(settings, today)
    priced = settings if dollars is None else replace(settings, budget=BudgetSettings(dollars=0))
    roster = Roster(priced, needs_keys=False)
    basis = _from_database(db, settings) if db else _Basis("live", system_time(), [])
    if fetch or not db:
        now = system_time()
        basis = replace(basis, now=now, catalogue=asyncio.run(_from_gamma(settings, now)))
    elif not basis.catalogue:
        raise UserError(f"{db} lists no recent markets; add --fetch to take them from Gamma")
    made = _make(settings, roster, basis, days, dollars, _day(today, days))
    if made.terms and (more := _with_more_samples(settings, made.terms)):
        other = _make(more, roster, basis, days, dollars, made.terms.last_day)
        samples = max(each.samples for each in more.models if each.name in made.terms.models)
        made = replace(made, more=MoreSamples(samples, other.outlook.cost.dollars, other.power))
    if as_json:
        print_json(_as_data(made))
    elif not as_toml:
        print_plan(made)
    elif made.terms:
        print(study_table(made.terms))
    else:
        raise UserError(made.why_no_study())


def _days_left(terms: StudySettings | None, today: Instant) -> int:
    days = (terms.closes_at - today) // DAY if terms else _USUAL_DAYS
    if not 1 <= days <= _MOST_DAYS:
        raise UserError(f"study.last_day is not within the next {_MOST_DAYS} days; give --days")
    return days


def _day(first: Instant, number: int) -> date:
    return date.fromisoformat(format_day(first + (number - 1) * DAY))


def _with_more_samples(config: Config, terms: StudySettings) -> Config | None:
    """None if the study's models can write no more, or would only repeat themselves."""
    samples = 2 + max(each.samples for each in config.models if each.name in terms.models)
    try:
        models = [
            replace(m, samples=samples) if m.name in terms.models else m for m in config.models
        ]
    except ValueError:
        return None
    return replace(config, models=tuple(models)) if samples <= MOST_SAMPLES else None


def _make(
    config: Config, roster: Roster, basis: _Basis, days: int, dollars: float | None, last_day: date
) -> Plan:
    estimate = budget.estimate(config, roster, basis.usage)
    total = config.study.dollars if config.study and dollars is None else dollars
    whole = [] if total is None else [as_limit(total, days, estimate)]
    rolling = config.budget if dollars is None else replace(config.budget, dollars=None)
    found = as_configured = outlook(
        config, basis.catalogue, estimate, [rolling, *whole], basis.now, days
    )
    if rolling != config.budget:
        limits = [config.budget, *whole]
        as_configured = outlook(config, basis.catalogue, estimate, limits, basis.now, days)
    names = [model.name for model in config.models_in("generator") if not model.is_entrant]
    lacking = [role for role in _NEEDED if not config.models_in(role)]
    terms = None
    if len(names) > 1 and not lacking and not estimate.unpriced:
        amount = total_for(found.opened, config, estimate) if total is None else total
        new = StudySettings(models=tuple(names), score="share", last_day=last_day, dollars=amount)
        terms = replace(config.study, dollars=amount) if config.study else new
    models = max(2, len(terms.models if terms else names))
    tests = len(terms.planned()) if terms else math.comb(models, 2)
    n, compared = round(found.opened * (1 - basis.void_share)), terms.models if terms else names
    spreads = basis.spreads.with_samples([m.samples for m in config.models if m.name in compared])
    reach = Power(n, tests, None, None)
    if found.opened_events >= MIN_SCORING_EVENTS:
        reach = Power(n, tests, *(s.detectable(n, tests) for s in (spreads.bits, spreads.share)))
    return Plan(
        mode=basis.mode,
        now=basis.now,
        days=days,
        outlook=found,
        opened_under_budget=as_configured.opened,
        total=total,
        rolling=rolling,
        estimate=estimate,
        guessed=[name for name in roster.clients if name not in {k[1] for k in basis.usage}],
        lacking=lacking,
        void_share=basis.void_share,
        spreads=spreads,
        board_models=max(2, len(names)),
        power=reach,
        terms=terms,
    )


def _as_data(made: Plan) -> dict[str, Any]:
    bits, found = made.spreads.bits, made.outlook

    def gaps(n: int) -> dict[str, float | None] | None:
        if n < 2:
            return None
        gap = detectable_gap(n, bits.deviation, made.board_models)
        return {"one_look": bits.possible(gap.one_look), "anytime": bits.possible(gap.anytime)}

    return {
        "mode": made.mode,
        "as_of": format_time(made.now),
        "days": made.days,
        **asdict(found),
        "opened_under_budget": made.opened_under_budget,
        "void_share": made.void_share,
        "window_cost": made.estimate.parts,
        "cost_is_measured": made.estimate.measured,
        "unpriced_models": made.estimate.unpriced,
        "missing_roles": made.lacking,
        "spread": bits.deviation,
        "share_spread": made.spreads.share.deviation,
        "spread_is_measured": made.spreads.source != "assumed",
        "spread_source": made.spreads.source,
        "gap_by_last_day": gaps(found.final),
        "gap_when_all_final": gaps(found.opened),
        "detectable": made.power,
        "with_more_samples": made.more,
        "likeness_is_measured": made.spreads.likeness_is_measured,
        "study": made.terms,
    }


def _from_database(path: Path, config: Config) -> _Basis:
    with open_for_reading(path) as db, db.transaction():
        catalogue = list(markets.listed_since(db, meta.clock(db) - _LISTED_WITHIN))
        generators = [model.name for model in config.models_in("generator")]
        counts = windows.counts(db)
        ended = counts["final"] + counts["void"]
        return _Basis(
            meta.mode(db),
            meta.now(db),
            catalogue,
            budget.measure(db, config),
            power.measure(db, config.study.models if config.study else generators),
            counts["void"] / ended if counts["final"] >= MIN_WINDOWS else 0.0,
        )


async def _from_gamma(config: Config, now: Instant) -> list[Market]:
    rules = config.windows
    async with Http(system_time, contact=config.news.contact) as http:
        pages = Gamma(http, config.polymarket, system_time).sweep(
            rules.min_volume, earliest_end(now, rules)
        )
        listed = {market.id: market async for page in pages for market in page}
    return list(listed.values())
