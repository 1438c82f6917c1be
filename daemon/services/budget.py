"""Keeps spending to the budget by opening fewer windows, never by starving those that are open."""

from collections import Counter
from collections.abc import Iterable

import structlog
from msgspec import Struct
from msgspec.structs import replace

from cruxd.agents.resolver import SPARE_REQUESTS
from cruxd.daemon.config.forecasts import ForecastSettings
from cruxd.daemon.config.settings import BudgetSettings, Config
from cruxd.daemon.services import study_total
from cruxd.daemon.services.roster import Roster
from cruxd.daemon.services.study_total import WindowNeeds
from cruxd.state import models, spending, studies
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Role
from cruxd.state.records.errors import OverBudget
from cruxd.state.records.rules import WINDOW_DAYS
from cruxd.state.records.times import DAY, Instant, Now, floor_day
from cruxd.state.spending import Cost, Measured, Usage

log = structlog.get_logger()

# Guesses for one crux, which measured figures replace once enough windows are final.
ASSUMED_USAGE = {
    "generate": Usage(1, 4_000, 3_000),
    "screen": Usage(40, 900, 150),
    "resolve": Usage(8, 5_000, 400),
    "close": Usage(6, 7_000, 600),
    "verify": Usage(0.5, 3_000, 1_000),
}
# Guesses too: a reply's length at each effort, as a multiple of the above.
_REASONING = {
    "none": 0.3,
    "minimal": 0.4,
    "low": 0.6,
    "medium": 1,
    "high": 2,
    "xhigh": 3.5,
    "max": 5,
}
# With [pages]: a multiple of the calls, and further tokens in each. Reading a page is itself free.
_WITH_PAGES = {"screen": (1.25, 0), "resolve": (1.25, 1_500), "close": (1.25, 1_500)}
_SEARCHES_A_DAY = 2  # the most that a crux has scheduled with one service
MEASURED_OVER_WINDOWS = 20
_MARGIN = 1.25
_ARTICLE_TOKENS = 150
_BYTES_A_TOKEN = 5
_JUDGES: dict[str, Role] = {
    "screen": "screener",
    "resolve": "resolver",
    "close": "resolver",
    "verify": "verifier",
}
# Without these a window is lost. The others only bring a verdict sooner.
_ESSENTIAL = ("generate", "close", "verify")
# No score needs these. They never overrun, nor touch what is reserved for a window's cruxes.
_OPTIONAL = ("forecast", "inferability")
# About three closing runs. Past that the resolver is broken, and may not go on overspending.
_OVERRUN_CALLS = 40
_TOO_LITTLE = "the budget cannot cover this call; raise it under [budget]"


class Work(Struct, frozen=True):
    """So many cruxes or forecasts for one model."""

    purpose: str
    model: str
    count: float
    mode: str | None = None  # of a forecast

    @property
    def key(self) -> tuple[str, str]:
        return self.mode or self.purpose, self.model


class Estimate(Struct, frozen=True):
    """The expected cost of one window, by purpose."""

    parts: dict[str, Cost]
    measured: bool
    unpriced: list[str]  # models whose calls are counted, but whose dollars are unknown
    # A call is made only if the most that it could cost is there, and a forecast may not overrun.
    forecast_headroom: Cost = Cost()
    dearest_call: float = 0.0  # in dollars, at its most

    @property
    def total(self) -> Cost:
        return sum(self.parts.values(), Cost())

    @property
    def reservation(self) -> Cost:
        return self.for_cruxes + self.for_forecasts

    @property
    def for_cruxes(self) -> Cost:
        parts = (cost for purpose, cost in self.parts.items() if purpose != "forecast")
        return sum(parts, Cost()) * _MARGIN

    @property
    def for_forecasts(self) -> Cost:
        return self.parts.get("forecast", Cost()) * _MARGIN + self.forecast_headroom

    @property
    def to_finish(self) -> Cost:
        return sum((self.parts.get(purpose, Cost()) for purpose in ("close", "verify")), Cost())

    @property
    def needs(self) -> WindowNeeds:
        finish = self.to_finish.dollars * _MARGIN
        return WindowNeeds(self.reservation.dollars, finish, self.dearest_call)


def measure(db: Database, config: Config) -> Measured:
    """What this file shows of the configured models. One model's usage says little of another's."""
    known = {name: entry.identity for name, entry in models.registered(db).items()}
    same = {
        each.name
        for each in config.models
        if (was := known.get(each.name))
        and (was.provider, was.model, was.reasoning) == (each.provider, each.model, each.reasoning)
    }
    found = spending.measured_usage(db, MEASURED_OVER_WINDOWS)
    return {key: usage for key, usage in found.items() if key[1] in same}


def estimate(config: Config, roster: Roster, measured: Measured) -> Estimate:
    generators = config.models_in("generator")
    written = sum(model.samples for model in generators)
    cruxes, days = max(written, 1), config.windows.days
    work = [Work("generate", model.name, model.samples) for model in generators]
    if roster.judge("resolver"):
        alone, length = sum(m.samples for m in generators if m.is_entrant), days / WINDOW_DAYS
        screened = spending.screened_as(written - alone, alone)
        counts = {"screen": screened * length, "resolve": cruxes * length}
        work += [
            Work(purpose, roster.judge(role) or "", counts.get(purpose, cruxes))
            for purpose, role in _JUDGES.items()
        ]
    expected = priced(config, roster, measured, work + forecast_work(config))
    scheduled = search_cost(config, scheduled_over=days) * cruxes
    if scheduled.calls and roster.judge("resolver"):
        expected.parts["search"] = scheduled
    return expected


def forecast_work(config: Config) -> list[Work]:
    """For a window of full length, in which every crux is usable."""
    if config.forecasts is None:
        return []
    rounds = config.forecasts.rounds(0, config.windows.days * DAY)
    counts: Counter[str] = Counter(mode for _, mode in rounds)
    if config.forecasts.cruxes:
        counts += Counter(
            crux=sum(m.samples for m in config.models_in("generator") if not m.is_entrant)
        )
    return [
        Work("forecast", name, count, mode)
        for name in config.forecasters()
        for mode, count in counts.items()
    ]


def priced(config: Config, roster: Roster, measured: Measured, work: Iterable[Work]) -> Estimate:
    parts: dict[str, Cost] = {}
    unpriced, is_measured, headroom, dearest = set(), False, 0.0, 0.0
    for job in work:
        client, each = roster.clients[job.model], usage_of(config, roster, measured, job)
        is_measured |= job.key in measured
        price = client.price(round(each.input_tokens), round(each.output_tokens))
        if price is None:
            unpriced.add(job.model)
        cost = Cost(price or 0.0, 1)
        if job.purpose in ("resolve", "close"):
            cost += search_cost(config)  # about one search to a request
        size = round(each.input_tokens) * _BYTES_A_TOKEN
        most = client.price(size, client.settings.max_tokens) or 0.0
        dearest = max(dearest, most)
        if job.purpose == "forecast":
            headroom = max(headroom, most)
        parts[job.purpose] = parts.get(job.purpose, Cost()) + cost * each.calls * job.count
    return Estimate(parts, is_measured, sorted(unpriced), Cost(headroom), dearest)


def usage_of(config: Config, roster: Roster, measured: Measured, job: Work) -> Usage:
    """As measured, or else the guess, fitted to the model's reasoning and to the pages read."""
    if job.key in measured:
        return measured[job.key]
    model = roster.clients[job.model].settings
    guess = (ASSUMED_USAGE | _assumed_forecast_usage(config))[job.key[0]]
    more_calls, more_tokens = _WITH_PAGES.get(job.purpose, (1, 0)) if config.pages else (1, 0)
    output = guess.output_tokens * _REASONING[model.reasoning or "medium"]
    return Usage(
        guess.calls * more_calls, guess.input_tokens + more_tokens, min(output, model.max_tokens)
    )


def _assumed_forecast_usage(config: Config) -> dict[str, Usage]:
    """Guesses for one forecast in each mode."""
    settings = config.forecasts or ForecastSettings()
    bare = Usage(1, 700, 1_000)
    brief = bare.input_tokens + _ARTICLE_TOKENS * config.windows.brief_articles
    found = _ARTICLE_TOKENS * settings.articles
    searches = settings.max_searches
    return {
        "no_news": bare,
        "brief": replace(bare, input_tokens=brief),
        "naive_rag": replace(bare, input_tokens=bare.input_tokens + found),
        # The mean request repeats half of the searches, each taken to be half full.
        "agentic_rag": Usage(searches + 1, bare.input_tokens + found * searches / 4, 500),
        "crux": replace(bare, input_tokens=brief + 1_500),
    }


def search_cost(config: Config, *, scheduled_over: int | None = None) -> Cost:
    """Of one search, which goes to every outside service, or of a crux's in so many days."""
    costs = (
        Cost(table.most_dollars(), 1)
        * (min(table.searches_per_crux, scheduled_over * _SEARCHES_A_DAY) if scheduled_over else 1)
        for table in config.searches().values()
    )
    return sum(costs, Cost())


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
            measured = measure(self._db, self._config)
            self._estimated = today, estimate(self._config, self._roster, measured)
        return self._estimated[1]

    def to_resolve_again(self, resolver: str, verifier: str, cruxes: int) -> Estimate:
        measured = measure(self._db, self._config)
        work = Work("close", resolver, cruxes), Work("verify", verifier, cruxes)
        return priced(self._config, self._roster, measured, work)

    def can_open(self) -> bool:
        if self._limited and not self._unreserved_covers(self.estimate().reservation):
            return False
        return self.study_can_open()

    def study_can_open(self) -> bool:
        """Whether the total of a study, if there is one, covers another window."""
        study = studies.in_force(self._db, self._config.study)
        return not study or study_total.can_open(self._db, study.terms, self.estimate().needs)

    def keep_to_study(self, attribution: Attribution, dollars: float | None) -> None:
        if dollars and (study := studies.in_force(self._db, self._config.study)):
            study_total.allow(self._db, study.terms, self.estimate().needs, attribution, dollars)

    def allow(self, attribution: Attribution, dollars: float | None) -> None:
        """Raise OverBudget unless a call that can cost this much may be made."""
        self.keep_to_study(attribution, dollars)
        if not self._limited:
            return
        cost = Cost(dollars or 0.0, 1)
        if attribution.purpose in _OPTIONAL:
            own = (
                spending.left_for(self._db, attribution)
                if attribution.purpose == "forecast"
                else Cost()
            )
            if not self._unreserved_covers(cost - own):
                raise OverBudget(_TOO_LITTLE)
            return
        essential = attribution.purpose in _ESSENTIAL
        kept_back = (
            Cost() if essential or attribution.window_id is None else self.estimate().to_finish
        )
        reserved = spending.left_for(self._db, attribution)
        if covers(self._config.budget, reserved - kept_back, cost):
            return
        if self._unreserved_covers(cost + kept_back):
            return
        if not essential or self._has_overrun_enough(attribution):
            raise OverBudget(_TOO_LITTLE)
        if not self._unreserved_covers(Cost()):
            log.warning("budget_overrun", window=attribution.window_id, purpose=attribution.purpose)

    def _has_overrun_enough(self, attribution: Attribution) -> bool:
        reads = self._config.pages.max_reads if self._config.pages else 0
        longest_run = self._config.resolver.max_searches + reads + SPARE_REQUESTS
        return spending.answered_calls(self._db, attribution) >= max(
            _OVERRUN_CALLS, 2 * longest_run
        )

    @property
    def _limited(self) -> bool:
        return (self._config.budget.dollars, self._config.budget.calls) != (None, None)

    def _unreserved_covers(self, cost: Cost) -> bool:
        limits = self._config.budget
        return covers(limits, remaining(self._db, limits, self._now()), cost)
