"""Stands where the daemon's own price stream would, and is fed by collectors."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from cruxd.daemon.cluster.messages import Assignment, Bars, CheckIn, Share, Unusable
from cruxd.daemon.context import Context
from cruxd.state import collected_bars, markets
from cruxd.state.records.times import HOUR, MINUTE, Instant
from cruxd.state.records.world import Bar, Market, Quote
from cruxd.streams.polymarket.fold import LONGEST_GAP
from cruxd.streams.polymarket.stream import StreamHealth

log = structlog.get_logger()

_CLOCKS_MAY_DIFFER = 2 * MINUTE


@dataclass
class _Collector:
    share: Share
    health: StreamHealth
    silent_beats: int = 0


class CollectedPrices:
    def __init__(self, ctx: Context, max_silent_beats: int) -> None:
        self._ctx = ctx
        self._max_silent_beats = max_silent_beats
        self._run = secrets.token_hex(8)
        self._edition = 0
        self._wanted: dict[str, tuple[str | None, str | None]] | None = None
        self._feeds: tuple[str, ...] = ()
        self.collectors: dict[str, _Collector] = {}
        self._counts: Counter[str] = Counter()  # kept here, so that they never run backwards
        self._quoted_at: dict[str, Instant] = {}
        self._quotes: dict[str, Quote] = {}
        self._resolved: dict[str, None] = {}
        self._outage: str | None = None

    def check_in(self, news: CheckIn, now: Instant | None) -> Assignment:
        before = self.collectors.get(news.collector)
        if before is None:
            log.info("collector_joined", collector=news.collector, share=str(news.share))
        else:
            self._counts["frames"] += max(news.health.frames - before.health.frames, 0)
            self._counts["unreadable"] += max(news.health.unreadable - before.health.unreadable, 0)
        self.collectors[news.collector] = _Collector(news.share, news.health)
        self._note_quotes(news.quotes)
        self._resolved |= dict.fromkeys(set(news.resolved).intersection(self._wanted or ()))
        if (feeds := tuple(feed.key for feed in self._ctx.config.feeds)) != self._feeds:
            self._feeds, self._edition = feeds, self._edition + 1
        orders = Assignment(now=now, daemon=self._run, edition=f"{self._run}/{self._edition}")
        # Until we know what to follow, a collector keeps to what our last run told it.
        if self._wanted is None or news.edition == orders.edition:
            return orders
        share = {key: tokens for key, tokens in self._wanted.items() if news.share.holds(key)}
        return replace(orders, markets=share, feeds=feeds)

    def store(self, message: Bars) -> bool:
        """True if an hour that passed for seen has been taken back."""
        ctx, bars = self._ctx, message.bars
        if max(bar.hour + HOUR * bar.complete for bar in bars) > ctx.now() + _CLOCKS_MAY_DIFFER:
            raise Unusable(
                f"it holds an hour that is yet to come; check {message.collector}'s clock"
            )
        named = {bar.market_id for bar in bars}
        if unknown := named.difference(self._wanted or ()):
            unknown -= {market.id for market in markets.get(ctx.db, unknown)}
        if unknown == named:
            raise Unusable("it is about markets that this database does not know")
        known = [bar for bar in bars if bar.market_id not in unknown]
        earliest = min(bar.hour for bar in known)
        return collected_bars.merge(ctx.db, message.collector, known, earliest - LONGEST_GAP)

    def beat(self, outage: str | None) -> None:
        self._outage = outage
        for name, collector in list(self.collectors.items()):
            collector.silent_beats += 1
            if collector.silent_beats > self._max_silent_beats:
                del self.collectors[name]
                log.warning("collector_left", collector=name, share=str(collector.share))

    def follow(self, markets: Iterable[Market]) -> None:
        self._wanted = wanted = {m.id: (m.yes_token, m.no_token) for m in markets}
        self._quoted_at = {key: at for key, at in self._quoted_at.items() if key in wanted}
        self._edition += 1

    def take_bars(self) -> list[Bar]:
        return []  # each is stored as it comes, before the broker is told to forget it

    def take_quotes(self) -> list[Quote]:
        quotes, self._quotes = self._quotes, {}
        return list(quotes.values())

    def take_resolved(self) -> list[str]:
        resolved, self._resolved = self._resolved, {}
        return list(resolved)

    def health(self) -> StreamHealth:
        followed, healths = len(self._wanted or ()), [c.health for c in self.collectors.values()]
        seen = min(self._seen(), followed)
        errors = (each.last_error for each in healths if each.last_error)
        uncovered = "no collector sees some of the markets; start `cruxd collect` for every share"
        return StreamHealth(
            connections_up=sum(each.connections_up for each in healths),
            connections_wanted=sum(each.connections_wanted for each in healths),
            markets_followed=followed,
            markets_seen=seen,
            frames=self._counts["frames"],
            unreadable=self._counts["unreadable"],
            last_data_at=max((each.last_data_at or 0 for each in healths), default=0) or None,
            lag_seconds=max((each.lag_seconds for each in healths), default=0.0),
            last_error=(self._outage or next(errors, uncovered)) if seen < followed else None,
            unseen=self._unseen() if seen < followed else (),
        )

    async def run(self) -> None:
        await asyncio.Future()

    async def caught_up(self) -> None:
        """The sockets are the collectors'."""

    async def check_quiet(self) -> None:
        """The collectors do that."""

    def _note_quotes(self, quotes: Iterable[Quote]) -> None:
        now = self._ctx.now()
        for quote in quotes:
            key, at = quote.market_id, min(quote.observed_at, now)
            if key in (self._wanted or ()) and at >= self._quoted_at.get(key, 0):
                self._quotes[key], self._quoted_at[key] = replace(quote, observed_at=at), at

    def _unseen(self) -> tuple[str, ...]:
        """The markets that no collector sees."""
        unseen = set(self._wanted or ())
        for each in self.collectors.values():
            if each.health.markets_seen:
                others = unseen.difference(each.health.unseen)
                unseen -= {key for key in others if each.share.holds(key)}
        return tuple(sorted(unseen))

    def _seen(self) -> int:
        """At least so many: of collectors that overlap, only the best is counted."""
        best: dict[Share, int] = {}
        for each in self.collectors.values():
            best[each.share] = max(best.get(each.share, 0), each.health.markets_seen)
        by_division: Counter[int] = Counter()
        for share, seen in best.items():
            by_division[share.of] += seen
        return max(by_division.values(), default=0)
