"""Draws windows in Polymarket's past by the daily draw's rules, from what was known on each day."""

from collections import Counter
from collections.abc import AsyncIterator
from operator import attrgetter

from msgspec.structs import asdict, replace

from cruxd.daemon.config.settings import Config
from cruxd.daemon.lifecycle import eligibility, quota, selection
from cruxd.offline.history_source import MONTH, PastSource, Trades
from cruxd.scoring.prices import longest_run
from cruxd.state.prices import Series
from cruxd.state.records.benchmark import VoidReason
from cruxd.state.records.choice import Choice
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, Instant, floor_hour
from cruxd.state.records.world import Market
from cruxd.streams.tapes.tape import Reading, TapeMarket, TapeWindow

_FAILURES_TO_STOP = 5  # with so many markets in a row it is the service, not the market
_MOST_MISSING = 0.05  # of a window's hours. With more, its series is not an hourly one
_PAPER_WINDOW_VOLUME = 1_000
# A live draw has these from its catalogue, and counts no such market in its supply.
_UNFIT = ("price", "no_price", "low_volume", "low_recent_volume")


class PastDraw:
    """With `hindsight`, a market must also pass the paper's filters, which look ahead."""

    def __init__(self, source: PastSource, config: Config, *, hindsight: bool) -> None:
        self._source, self._hindsight = source, hindsight
        self._settings, self._scoring = config.windows, config.scoring
        self._catalogue: dict[str, Market] = {}
        self._failing: set[str] = set()  # markets, since one last went through every check
        self._unfit: set[str] = set()  # whose price or volume failed when it was last tried
        self.last_failure: OutsideError | None = None
        self.windows: list[TapeWindow] = []
        self.results: Counter[str] = Counter()  # of the markets that were tried, on each day

    async def days(self, since: Instant, until: Instant) -> AsyncIterator[Instant]:
        """Yield each day once it is drawn."""
        listed = await self._source.catalogue(lambda m: self._may_pass(m, max(since, m.start or 0)))
        self._catalogue = {market.id: market for market in listed}
        for day in range(since, until, DAY):
            await self._draw(day)
            yield day
        if self.last_failure and not self.windows:
            raise self.last_failure

    async def recorded(self) -> tuple[list[TapeMarket], list[Reading]]:
        """The drawn markets, with every hour that their windows need. Unknown ones are blind."""
        markets, readings = [], []
        for market_id in dict.fromkeys(window.market_id for window in self.windows):
            market = self._catalogue[market_id]
            own = [window for window in self.windows if window.market_id == market_id]
            prices, trades = await self._source.prices(market), await self._source.trades(market)
            first = self._scoring.first_hour(own[0].start)
            last = self._scoring.final_at(own[-1].end)
            last = min(last, floor_hour(market.closed_at or last))
            markets.append(TapeMarket(market, trades.shares_between(0, first)))
            readings += [
                Reading(market_id, hour, prices[hour], trades.cash[hour])
                if hour in prices and hour in trades.cash
                else Reading(market_id, hour, None, 0.0, "blind")
                for hour in range(first, last + 1, HOUR)
            ]
            readings.append(Reading(market_id, last + HOUR, None, 0.0, "unwatched"))
        return markets, readings

    async def _draw(self, day: Instant) -> None:
        holds, running = eligibility.Holds((), day), 0
        for window in self.windows:
            holder = self._catalogue[window.market_id]
            if self._hindsight or (day < window.end and _is_open(holder, day)):
                holds.add(holder)
                running += 1
        seed, opened = eligibility.day_seed(self._settings.seed, day), 0
        ordered = eligibility.in_draw_order(self._catalogue.values(), seed)
        untried = (market for market in ordered if market.id not in self._unfit)
        free = (m for m in untried if not holds.rejection(m) and self._may_pass(m, day))
        # With hindsight a story has one window in all, so there is no cycle to spread them over.
        lowered = None if self._hindsight else quota.lowered(self._settings, day, running, free)
        choice = selection.choice_of(self._settings, spread=lowered is not None)
        for market in ordered:
            if opened == (lowered or self._settings.per_day):
                return
            if holds.rejection(market) or not self._may_pass(market, day):
                continue
            try:
                result = await self._try(market, day, choice)
            except OutsideError as error:
                result, self.last_failure = "unreachable", error
                self._failing.add(market.id)
                if error.status in (401, 402, 403, 451) or len(self._failing) >= _FAILURES_TO_STOP:
                    raise
            self.results[result] += 1
            (self._unfit.add if result in _UNFIT else self._unfit.discard)(market.id)
            if result == "opened":
                holds.add(market)
                opened += 1

    def _may_pass(self, market: Market, day: Instant) -> bool:
        """Whether it passes the rules that need no request."""
        price = (self._settings.min_price + self._settings.max_price) / 2
        return not self._rejection(market, day, price)

    def _rejection(
        self, market: Market, day: Instant, price: float | None, trades: Trades | None = None
    ) -> str | None:
        """The draw's rules on the market as it stood. Without `trades`, its volume passes."""
        then = replace(
            market,
            tradable=bool(market.yes_token and market.condition_id) and _is_open(market, day),
            closed_at=None,
            outcome=None,
            price=price,
            volume_total=trades.shares_between(0, day) if trades else float("inf"),
            volume_month=trades.shares_between(day - MONTH, day) if trades else float("inf"),
        )
        return eligibility.market_rejection(then, day, self._settings)

    async def _try(self, market: Market, day: Instant, choice: Choice) -> str:
        """Open a window or say why not. The cheaper requests come first."""
        settings = self._settings
        assert market.end is not None
        end = eligibility.window_end(day, market.end, settings)
        if self._hindsight:
            end = min(end, eligibility.window_end(day, market.closed_at or day, settings))
            lived = (market.closed_at or 0) - (market.start or day)
            if market.outcome not in ("Yes", "No") or lived < MONTH:
                return "hindsight"
        prices = await self._source.prices(market)
        if rejection := self._rejection(market, day, prices.get(day)):
            return rejection
        trades = await self._source.trades(market)
        if day not in trades.cash:  # they are listed from today backwards, up to a limit
            return "trades_out_of_reach"
        known = prices.keys() & trades.cash.keys()
        lead = range(self._scoring.first_hour(day), day + 1, HOUR)
        recent = Series(lead[0], [prices[day]], [], [hour not in known for hour in lead])
        rejection = self._rejection(market, day, prices[day], trades)
        if rejection := rejection or eligibility.history_rejection(recent, settings):
            return rejection
        cash = sum(trades.cash.get(hour, 0) for hour in range(day, end, HOUR))
        is_short = eligibility.is_too_short(day, end, settings)
        if self._hindsight and (is_short or cash <= _PAPER_WINDOW_VOLUME):
            return "hindsight"
        relevant = await self._source.relevant(market, day)
        self._failing.clear()
        if len(relevant) < settings.min_articles:
            return "few_articles"
        window = TapeWindow(
            market_id=market.id,
            start=day,
            end=end,
            choice=choice,
            void_reason=self._void_reason(market, known, day, end),
            settings=asdict(self._scoring.in_mode("replay")),
            brief=tuple(sorted(relevant[: settings.brief_articles], key=attrgetter("public_at"))),
        )
        self.windows.append(window)
        return "opened"

    def _void_reason(
        self, market: Market, known: set[Instant], start: Instant, end: Instant
    ) -> VoidReason | None:
        """Told in advance, so that no model need be asked about a window that cannot count."""
        rules = self._scoring
        if market.closed_at is not None and market.closed_at < rules.final_at(end):
            return "market_closed"
        first = max(rules.first_hour(start), min(known, default=start))
        missing = [
            hour not in known for hour in range(first, rules.last_scored_hour(end) + 1, HOUR)
        ]
        is_coarse = sum(missing) > _MOST_MISSING * len(missing)
        has_hole = longest_run(missing) > rules.blind_hours_allowed
        return "price_gap" if is_coarse or has_hole else None


def _is_open(market: Market, day: Instant) -> bool:
    return (market.start or 0) <= day and (market.closed_at is None or day < market.closed_at)
