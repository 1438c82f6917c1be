"""Keeps spending to the budget by opening fewer windows, never by starving those that are open."""

from collections.abc import Iterable, Mapping

import structlog
from msgspec import Struct

from cruxd.agents.resolver import SPARE_REQUESTS
from cruxd.daemon.config.settings import BudgetSettings, Config
from cruxd.daemon.roster import Roster
from cruxd.state import spending
from cruxd.state.calls import OPTIONAL, Errand
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Role
from cruxd.state.records.errors import OverBudget
from cruxd.state.records.times import DAY, Instant, Now, floor_day
from cruxd.state.spending import Cost, Usage
from cruxd.streams.news.settings import ARCHIVE_CREDITS

log = structlog.get_logger()

# Guesses for one crux, which measured figures replace once enough windows are final.
ASSUMED_USAGE = {
    "generate": Usage(1, 4_000, 3_000),
    "screen": Usage(40, 900, 150),
    "resolve": Usage(8, 5_000, 400),
    "close": Usage(6, 7_000, 600),
    "verify": Usage(0.5, 3_000, 1_000),
}
MEASURED_OVER_WINDOWS = 20
_MARGIN = 1.25
_JUDGES: dict[str, Role] = {
    "screen": "screener",
    "resolve": "resolver",
    "close": "resolver",
    "verify": "verifier",
}
# Without these a window is lost. The others only bring a verdict sooner.
_ESSENTIAL = ("generate", "close", "verify")
# About three closing runs. Past that the resolver is broken, and may not go on overspending.
_OVERRUN_CALLS = 40
_TOO_LITTLE = "the budget cannot cover this call; raise it under [budget]"


class Estimate(Struct, frozen=True):
    """The expected cost of one window, by purpose."""

    parts: dict[str, Cost]
    measured: bool
    unpriced: list[str]  # models whose calls are counted, but whose dollars are unknown

    @property
    def total(self) -> Cost:
        return sum(self.parts.values(), Cost())

    @property
    def reservation(self) -> Cost:
        return self.total * _MARGIN

    @property
    def to_finish(self) -> Cost:
        return sum((self.parts.get(purpose, Cost()) for purpose in ("close", "verify")), Cost())


def estimate(config: Config, roster: Roster, measured: Mapping[str, Usage]) -> Estimate:
    generators = [model.name for model in config.models_in("generator")]
    cruxes = max(len(generators), 1)
    workers = [("generate", name, 1) for name in generators]
    if roster.judge("resolver"):
        workers += [
            (purpose, roster.judge(role) or "", cruxes) for purpose, role in _JUDGES.items()
        ]
    return _priced(config, roster, measured, workers)


def _priced(
    config: Config,
    roster: Roster,
    measured: Mapping[str, Usage],
    workers: Iterable[tuple[str, str, int]],
) -> Estimate:
    """Each worker is a purpose, the model that serves it, and a number of cruxes."""
    usage = ASSUMED_USAGE | dict(measured)
    parts: dict[str, Cost] = {}
    unpriced = set()
    for purpose, name, count in workers:
        each = usage[purpose]
        price = roster.clients[name].price(round(each.input_tokens), round(each.output_tokens))
        if price is None:
            unpriced.add(name)
        cost = Cost(price or 0.0, 1) * each.calls * count
        if purpose in ("resolve", "close"):
            cost += search_cost(config) * each.calls * count  # about one search to a request
        parts[purpose] = parts.get(purpose, Cost()) + cost
    return Estimate(parts, bool(measured), sorted(unpriced))


def search_cost(config: Config) -> Cost:
    """Of one search, which goes to every outside service."""
    asknews = config.asknews
    paid = Cost(ARCHIVE_CREDITS * asknews.dollars_per_credit, 1) if asknews else Cost()
    return paid + Cost(0, 1 if config.gdelt else 0)


def period_start(settings: BudgetSettings, now: Instant) -> Instant:
    return floor_day(now) - (settings.days - 1) * DAY


def remaining(db: Database, settings: BudgetSettings, now: Instant) -> Cost:
    """Infinite where there is no limit."""
    limits = (settings.dollars, settings.calls)
    limit = Cost(*(float("inf") if each is None else each for each in limits))
    return limit - spending.charged(db, period_start(settings, now))


def covers(limits: BudgetSettings, funds: Cost, cost: Cost) -> bool:
    """In each unit that has a limit."""
    return (limits.dollars is None or funds.dollars >= cost.dollars) and (
        limits.calls is None or funds.calls >= cost.calls
    )


class Budget:
    def __init__(self, db: Database, config: Config, roster: Roster, now: Now) -> None:
        self._db = db
        self._config = config
        self._roster = roster
        self._now = now
        self._estimated: tuple[Instant, Estimate] | None = None

    def estimate(self) -> Estimate:
        today = floor_day(self._now())
        if self._estimated is None or self._estimated[0] != today:
            measured = spending.measured_usage(self._db, MEASURED_OVER_WINDOWS)
            self._estimated = today, estimate(self._config, self._roster, measured)
        return self._estimated[1]

    def to_resolve_again(self, resolver: str, verifier: str, cruxes: int) -> Estimate:
        measured = spending.measured_usage(self._db, MEASURED_OVER_WINDOWS)
        workers = ("close", resolver, cruxes), ("verify", verifier, cruxes)
        return _priced(self._config, self._roster, measured, workers)

    def can_open(self) -> bool:
        return not self._limited or self._unreserved_covers(self.estimate().reservation)

    def allow(self, errand: Errand, dollars: float | None) -> None:
        """Raise OverBudget unless a call that can cost this much may be made."""
        if not self._limited:
            return
        cost = Cost(dollars or 0.0, 1)
        if errand.purpose in OPTIONAL:
            if not self._unreserved_covers(cost):
                raise OverBudget(_TOO_LITTLE)
            return
        essential = errand.purpose in _ESSENTIAL
        kept_back = Cost() if essential or errand.window_id is None else self.estimate().to_finish
        reserved = spending.left_for(self._db, errand.window_id)
        if covers(self._config.budget, reserved - kept_back, cost):
            return
        if self._unreserved_covers(cost + kept_back):
            return
        if not essential or self._has_overrun_enough(errand):
            raise OverBudget(_TOO_LITTLE)
        if not self._unreserved_covers(Cost()):
            log.warning("budget_overrun", window=errand.window_id, purpose=errand.purpose)

    def _has_overrun_enough(self, errand: Errand) -> bool:
        longest_run = self._config.resolver.max_searches + SPARE_REQUESTS
        return spending.answered_calls(self._db, errand) >= max(_OVERRUN_CALLS, 2 * longest_run)

    @property
    def _limited(self) -> bool:
        return (self._config.budget.dollars, self._config.budget.calls) != (None, None)

    def _unreserved_covers(self, cost: Cost) -> bool:
        limits = self._config.budget
        return covers(limits, remaining(self._db, limits, self._now()), cost)
