"""Foresees a run by playing the daily draw over today's catalogue, under the budget's rules."""

import json
import math
from collections.abc import Iterable, Sequence
from random import Random

from msgspec import Struct
from msgspec.structs import asdict

from cruxd.daemon.config.settings import BudgetSettings, Config
from cruxd.daemon.lifecycle import eligibility, quota, topics
from cruxd.daemon.services.budget import Estimate, covers, period_start, search_cost
from cruxd.state.records.study import StudySettings
from cruxd.state.records.times import DAY, Instant, floor_day
from cruxd.state.records.world import Market
from cruxd.state.spending import Cost

_Draws = dict[Instant, list[Instant]]  # by a draw's time, when each of its windows is final


class Outlook(Struct, frozen=True):
    eligible_markets: int
    eligible_events: int
    opened: int
    opened_events: int
    final: int  # by the last day
    all_final_after_days: int
    limited_by: str  # "budget", "markets" or "per_day": whichever ended most of the draws
    cost: Cost  # of every window opened, from first call to last


def outlook(
    config: Config,
    catalogue: Iterable[Market],
    estimate: Estimate,
    limits: Sequence[BudgetSettings],
    now: Instant,
    days: int,
) -> Outlook:
    """Prices and volumes are taken to stay as they are, and no market is listed or closed."""
    settings = config.windows
    eligible = [m for m in catalogue if not eligibility.market_rejection(m, now, settings)]
    candidates = [
        (m, (f"event {m.event_id or m.id}", topics.normalised(m.question)))
        for m in sorted(eligible, key=lambda market: market.id)
    ]
    brief = search_cost(config)
    reserved, spent = estimate.reservation + brief, estimate.total + brief
    held_until: dict[str, Instant] = {}
    draws: _Draws = {}
    endings: list[str] = []
    ends: list[Instant] = []
    events: set[str] = set()
    random = Random(0)

    def is_held(holds: Iterable[str], at: Instant) -> bool:
        return any(held_until.get(hold, 0) > at for hold in holds)

    for day in range(days):
        start = max(now, floor_day(now) + day * DAY)
        charged = [_charged(draws, limit, start, reserved, spent) for limit in limits]
        today = draws[start] = []
        random.shuffle(candidates)
        free = [
            (market, holds, end)
            for market, holds in candidates
            for end in [eligibility.window_end(start, market.end or 0, settings)]
            if not (is_held(holds, start) or eligibility.is_too_short(start, end, settings))
        ]
        running = sum(end > start for end in ends)
        lowered = quota.lowered(settings, start, running, (market for market, *_ in free))
        ending = "markets"
        for _, holds, end in free:
            if is_held(holds, start):
                continue
            if len(today) == (lowered or settings.per_day):
                ending = "markets" if lowered else "per_day"
                break
            wanted = reserved * (len(today) + 1)
            if not all(map(_affords, limits, (each + wanted for each in charged))):
                ending = "budget"
                break
            held_until |= dict.fromkeys(holds, end)
            events.add(holds[0])
            ends.append(end)
            today.append(config.scoring.final_at(end))
        endings.append(ending)
    finals = [final_at for draw in draws.values() for final_at in draw]
    return Outlook(
        eligible_markets=len(eligible),
        eligible_events=len({event for _, (event, _) in candidates}),
        opened=len(finals),
        opened_events=len(events),
        final=sum(final_at <= now + days * DAY for final_at in finals),
        all_final_after_days=math.ceil((max(finals, default=now) - now) / DAY),
        limited_by=max(dict.fromkeys(endings), key=endings.count),
        cost=spent * len(finals),
    )


def study_table(terms: StudySettings) -> str:
    """As TOML, whose strings and lists are JSON's."""
    lines = ["[study]"]
    for key, value in asdict(terms).items():
        if (key, value) not in (("name", "study"), ("comparisons", ())):
            written = f"{value:.15g}" if key == "dollars" else value
            if isinstance(value, str | tuple):
                written = json.dumps(value, ensure_ascii=False)
            lines.append(f"{key} = {written}")
    return "\n".join(lines)


def as_limit(dollars: float, days: int, estimate: Estimate) -> BudgetSettings:
    """A study's total, as a budget whose one period is the whole run."""
    return BudgetSettings(dollars=max(0, dollars - estimate.dearest_call), days=days)


def total_for(opened: int, config: Config, estimate: Estimate) -> int:
    """Enough that a study's total would hold back none of these windows."""
    each = estimate.reservation + search_cost(config)
    return math.ceil(each.dollars * opened + estimate.dearest_call)


def _charged(
    draws: _Draws, limit: BudgetSettings, now: Instant, reserved: Cost, spent: Cost
) -> Cost:
    since = period_start(limit, now)
    finals = [final_at for start, draw in draws.items() if start >= since for final_at in draw]
    finished = sum(final_at <= now for final_at in finals)
    return spent * finished + reserved * (len(finals) - finished)


def _affords(limit: BudgetSettings, cost: Cost) -> bool:
    return covers(limit, Cost(limit.dollars or 0.0, limit.calls or 0), cost)
