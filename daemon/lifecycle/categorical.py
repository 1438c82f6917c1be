"""Events with several mutually exclusive outcomes, and which of them may have a window. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cruxd.daemon.config.settings import WindowSettings
from cruxd.daemon.lifecycle import eligibility
from cruxd.state.records.benchmark import Alternative
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Market

_FEWEST, _MOST = 3, 20
_LONG_SHOT = 0.01  # these are struck off early, and any closure would void the window
_SUM_MARGIN = 0.1  # prices further than this from summing to 1 leave out a likely outcome


def events(alternatives: Iterable[Market], settings: WindowSettings) -> list[list[Market]]:
    """The alternatives of each eligible event, in order of id."""
    by_event = defaultdict(list)
    for market in alternatives:
        by_event[market.event_id].append(market)
    ordered = (sorted(found, key=lambda m: m.id) for found in by_event.values())
    return [
        found
        for found in ordered
        if not prices_rejection([market.price or 0 for market in found], settings)
    ]


def alternative_rules(settings: WindowSettings) -> WindowSettings:
    return replace(settings, min_price=_LONG_SHOT, max_price=1)


def is_alternative(market: Market, now: Instant, settings: WindowSettings) -> bool:
    if not (market.exclusive and market.event_id):
        return False
    return not eligibility.market_rejection(market, now, alternative_rules(settings))


def prices_rejection(prices: Sequence[float], settings: WindowSettings) -> str | None:
    if not _FEWEST <= len(prices) <= _MOST or abs(sum(prices) - 1) > _SUM_MARGIN:
        return "not_exhaustive"
    return "price" if max(prices) >= settings.max_price else None


def as_one(markets: Sequence[Market]) -> tuple[Market, tuple[Alternative, ...]]:
    """The event as a single question, under its first market's id."""
    # In alphabetical order, since the order of the prices would tell a model who leads.
    listed = sorted(markets, key=lambda market: market.question)
    choices = " ".join(f"({n}) {market.question}" for n, market in enumerate(listed, start=1))
    whole = replace(
        listed[0],
        question=f"Which one of these will resolve Yes? {choices}",
        end=min(market.end for market in markets if market.end is not None),
    )
    return whole, tuple(Alternative(m.id, m.label or m.question) for m in listed)
