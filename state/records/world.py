"""What the outside world tells us: markets, prices and news."""

from typing import Literal, TypeAlias

from msgspec import Struct

from cruxd.state.records.times import Instant

Outcome: TypeAlias = Literal["Yes", "No", "split"]
BarSource: TypeAlias = Literal["stream", "backfill", "carried", "blind", "tape"]
# How an article reached us: by following a source, from an outside search, or by reading its page.
Origin: TypeAlias = Literal["feed", "search", "page"]


class Market(Struct, frozen=True, kw_only=True):
    id: str
    question: str
    description: str = ""
    event_id: str | None = None
    tags: tuple[str, ...] = ()
    outcomes: tuple[str, ...] = ("Yes", "No")
    start: Instant | None = None
    end: Instant | None = None  # only a plan: markets close before it and trade after it
    tradable: bool = True
    volume_total: float = 0.0
    volume_month: float = 0.0
    price: float | None = None  # the catalogue's Yes price, which may be minutes old
    condition_id: str | None = None
    yes_token: str | None = None
    no_token: str | None = None
    closed_at: Instant | None = None
    outcome: Outcome | None = None
    exclusive: bool = False  # exactly one market of its event can resolve Yes
    label: str = ""  # its name among the event's outcomes
    slugs: tuple[str, ...] = ()  # its own and its event's, as in the address of its page


class Bar(Struct, frozen=True):
    """One market's hour: the midpoint at its first instant, and the cash traded during it."""

    market_id: str
    hour: Instant
    price: float | None  # None if `blind`, or with no newer quote or trade: the last price holds
    volume: float
    source: BarSource
    complete: bool = True  # False while the hour is still running


class Quote(Struct, frozen=True):
    market_id: str
    price: float
    observed_at: Instant


class Article(Struct, frozen=True, kw_only=True):
    """One version of a story or of a page."""

    url: str
    source: str
    title: str
    summary: str = ""
    published_at: Instant | None = None  # the publisher's claim, which can be wrong either way
    seen_at: Instant  # when we first saw it
    text: str = ""  # the full text, where it has been fetched
    fingerprints: tuple[str, ...] = ()  # two articles that share one are the same story
    origin: Origin = "feed"
    id: int = 0  # set once stored
    revises: int | None = None  # the id of its story's first version, unless it is that one

    @property
    def public_at(self) -> Instant:
        """The publisher's time, but never later than when we saw it."""
        return min(self.published_at or self.seen_at, self.seen_at)


class FeedState(Struct, frozen=True, kw_only=True):
    """What is remembered about a feed between polls, and stored along with its articles."""

    url: str
    moved_to: str | None = None
    etag: str | None = None
    last_modified: str | None = None
    due_at: Instant = 0
    host_due_at: Instant = 0  # the host asked us to leave all of its feeds alone until then
    failures: int = 0
    error: str | None = None
    gone: bool = False
    succeeded_at: Instant | None = None
    newest_at: Instant | None = None  # a feed can go on answering years after its last item
