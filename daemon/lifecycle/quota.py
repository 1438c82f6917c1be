"""How many windows a day's draw may open, so that a scarce supply of markets lasts. Pure."""

from collections.abc import Iterable
from itertools import islice

from cruxd.daemon.config.settings import WindowSettings
from cruxd.daemon.lifecycle.eligibility import Holds
from cruxd.state.meta import Mode
from cruxd.state.records.times import DAY, Instant
from cruxd.state.records.world import Market


def lowered(
    settings: WindowSettings,
    day: Instant,
    running: int,
    free: Iterable[Market],
    mode: Mode = "live",
) -> int | None:
    """The day's quota, if the supply is scarce. `free` are the eligible that no window holds.

    A story can have one window in `days`, so each day gets that share of them. A supply too small
    to give every day a window gains nothing by waiting.
    """
    # A tape or a demo's seed goes on giving the windows that it always gave.
    spread = mode == "live" if settings.spread is None else settings.spread
    if not spread or settings.per_day == "all":
        return None
    ample = settings.per_day * settings.days
    supply = running + sum(1 for _ in islice(_one_to_a_story(free, day), ample))
    if not settings.days <= supply < ample:
        return None
    # Rounded so that the quotas of any `days` days in a row add up to the supply.
    number = day // DAY
    return supply * (number + 1) // settings.days - supply * number // settings.days


def _one_to_a_story(markets: Iterable[Market], now: Instant) -> Iterable[Market]:
    holds = Holds((), now)
    for market in markets:
        if not holds.rejection(market):
            holds.add(market)
            yield market
