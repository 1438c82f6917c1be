"""What the sandbox exchange remembers: its markets, their quotes and trades, and its faults."""

from bisect import bisect_left, bisect_right
from collections.abc import Container
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.structs import replace

from cruxd.state.records.times import DAY, Instant, Now
from cruxd.state.records.world import Market

_WIDEST_SAMPLED_SPREAD = 0.25 + 1e-9


@dataclass
class Faults:
    """Switches for the ways in which the real exchange has been seen to fail.

    `trades_lag` makes the index of trades lag. `frozen` freezes markets on sockets that stay live
    and still give snapshots. `PolymarketServer.quote` with a side of None makes a one-sided book.
    """

    down: bool = False  # set it through `Exchange.down`, which also cuts the sockets
    mute: bool = False  # sockets answer PING, and send nothing else
    stutter: bool = False  # every event is sent twice
    no_pong: bool = False
    refuse_subscriptions: bool = False
    max_tokens_per_frame: int = 1000  # a larger subscription gets the socket cut
    max_tokens_per_socket: int = 500  # later tokens are ignored, without a word
    silent_resolution: bool = False  # `market_resolved` is lost
    page_size: int = 100  # larger pages, of any route, are cut without a word; times 10 for trades
    refuse_pages_over: int = 50  # Gamma answers 406
    stuck_cursor: bool = False  # every page is the first
    trades_repeat_after: int | None = None  # deeper pages repeat the one before
    empty_history: bool = False
    unsampled: Container[Instant] = ()  # hours left out of both price histories, as old ones may be
    trades_lag: int = 0  # seconds by which `/v2/trades` is behind, as `/v2/status` admits
    trades_stop_at: Instant | None = None  # `/v2/trades` lists none later, and nothing admits it
    frozen: set[str] = field(default_factory=set)  # ids of markets whose changes no socket sends
    samples_any_book: bool = False  # history holds the midpoints of wide and empty books too
    deprecated: bool = False  # answers carry Deprecation and Sunset headers
    statuses: dict[str, int] = field(default_factory=dict)  # paths that answer with an HTML error


class Fill(NamedTuple):
    at: Instant
    token: str
    price: float
    size: float
    number: int

    @property
    def transaction_hash(self) -> str:
        return f"0x{self.number:064x}"


class ListedMarket:
    """One market. A bid of 0 or an ask of 1 is an empty side."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self.bid, self.ask = 0.0, 1.0
        self.changed_at: Instant = 0
        self.fills: list[Fill] = []  # oldest first
        self.gamma_fields: dict[str, Any] | None = None  # a cache, cleared when `market` changes
        self._times: list[Instant] = []
        self._midpoints: list[float] = []
        self._shares = [0.0]  # running totals over `fills`

    @property
    def tokens(self) -> tuple[str, str]:
        return self.market.yes_token or "", self.market.no_token or ""

    @property
    def is_open(self) -> bool:
        return self.market.closed_at is None

    def amend(self, market: Market) -> None:
        self.market, self.gamma_fields = market, None

    def record_quote(self, at: Instant, bid: float, ask: float, *, any_book: bool) -> bool:
        """Whether it changed the book. With no usable quote, history repeats the last midpoint."""
        if any_book or 0 < ask - bid <= _WIDEST_SAMPLED_SPREAD:
            index = bisect_right(self._times, at)
            self._times.insert(index, at)
            self._midpoints.insert(index, round((bid + ask) * 500_000) / 1_000_000)
        if at < self.changed_at or (bid == self.bid and ask == self.ask):
            return False
        self.bid, self.ask, self.changed_at = bid, ask, at
        return True

    def record_fill(self, fill: Fill) -> None:
        index = len(self.fills)
        if index and fill.at < self.fills[-1].at:
            index = bisect_right(self.fills, fill.at, key=lambda each: each.at)
        self.fills.insert(index, fill)
        del self._shares[index + 1 :]
        for later in self.fills[index:]:
            self._shares.append(self._shares[-1] + later.size)

    def midpoint_before(self, instant: Instant) -> float | None:
        index = bisect_left(self._times, instant)
        return self._midpoints[index - 1] if index else None

    def shares_since(self, instant: Instant) -> float:
        index = bisect_left(self.fills, instant, key=lambda fill: fill.at)
        return self._shares[-1] - self._shares[index]

    def best(self, token: str) -> tuple[float, float]:
        if token == self.market.yes_token:
            return self.bid, self.ask
        return round(1 - self.ask, 6), round(1 - self.bid, 6)

    def book(self, token: str) -> dict[str, Any]:
        """With a far level on each side, and the worst level first, as the real one has."""
        bid, ask = self.best(token)
        bids = sorted({min(0.01, bid), bid}) if bid > 0 else []
        asks = sorted({max(0.99, ask), ask}, reverse=True) if ask < 1 else []
        return {
            "market": self.market.condition_id,
            "asset_id": token,
            "timestamp": str(self.changed_at * 1000),
            "hash": "0" * 40,
            "bids": [{"price": str(price), "size": "100"} for price in bids],
            "asks": [{"price": str(price), "size": "100"} for price in asks],
            "tick_size": "0.001",
            "last_trade_price": str(self.fills[-1].price) if self.fills else "",
        }


class ExchangeState:
    def __init__(self, now: Now) -> None:
        self.now = now
        self.faults = Faults()
        self.listings: dict[str, ListedMarket] = {}
        self.by_token: dict[str, ListedMarket] = {}
        self.by_condition: dict[str, ListedMarket] = {}
        self.frames_sent = 0
        self._fills = 0

    def enter(self, market: Market) -> ListedMarket:
        market = replace(
            market,
            condition_id=market.condition_id or f"0x{_digest(market.id, 'condition'):064x}",
            yes_token=market.yes_token or str(_digest(market.id, "yes")),
            no_token=market.no_token or str(_digest(market.id, "no")),
        )
        if listing := self.listings.get(market.id):
            listing.amend(market)
        else:
            listing = self.listings[market.id] = ListedMarket(market)
            if market.volume_total:  # what was traded before the listing, as one old trade
                self.fill(listing, self.now() - 1000 * DAY, 0.5, market.volume_total, yes=True)
        self.by_token.update(dict.fromkeys(listing.tokens, listing))
        self.by_condition[market.condition_id or ""] = listing
        return listing

    def fill(
        self, listing: ListedMarket, at: Instant, price: float, size: float, *, yes: bool
    ) -> Fill:
        self._fills += 1
        fill = Fill(at, listing.tokens[0 if yes else 1], price, size, self._fills)
        listing.record_fill(fill)
        return fill


def _digest(market_id: str, purpose: str) -> int:
    return int.from_bytes(sha256(f"{purpose} {market_id}".encode()).digest())
