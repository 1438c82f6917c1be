"""What the daemon, its workers and its collectors say to each other, and where."""

import hashlib
import math
import re
from typing import Annotated, Literal, Self, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from cruxd.agents.llm.chat import Turn, TurnTaken
from cruxd.agents.llm.providers import ModelSettings
from cruxd.state.records.times import DAY, HOUR, Instant
from cruxd.state.records.world import Article, Bar, FeedState, Quote
from cruxd.streams.news.identity import is_web_address
from cruxd.streams.news.parse import MAX_ITEMS, MAX_SUMMARY_CHARS, MAX_TITLE_CHARS
from cruxd.streams.polymarket.stream import StreamHealth

# Streams, and the subjects that they hold.
JOBS, JOBS_SUBJECT = "CRUXD_JOBS", "cruxd.jobs"
REPLIES, REPLIES_SUBJECT = "CRUXD_REPLIES", "cruxd.replies"
COLLECTED, COLLECTED_SUBJECT = "CRUXD_COLLECTED", "cruxd.collected"
# Subjects that reach only a daemon that is running.
HELLO, CLAIM, CHECK_IN = "cruxd.hello", "cruxd.claim", "cruxd.check-in"

BEAT_SECONDS = 1.0  # between a worker's hellos, and a collector's check-ins
NAME_PATTERN = r"^[A-Za-z0-9_.@-]{1,100}\Z"
MAX_BARS = MAX_QUOTES = 1000  # in one message, which keeps it to one piece

_LATEST = 253_402_300_799  # the end of the year 9999
Name: TypeAlias = Annotated[str, Meta(pattern=NAME_PATTERN)]
Time: TypeAlias = Annotated[Instant, Meta(ge=0, le=_LATEST)]
M = TypeVar("M")
encode = msgspec.json.encode


class Unusable(Exception):
    """Why a message must be set aside."""


class Message(Struct, frozen=True, kw_only=True):
    """Unknown fields are ignored, so that a later release may add some."""

    version: Literal[1] = 1


class ModelIdentity(Struct, frozen=True, omit_defaults=True):
    """What must be the same in the daemon's configuration and a worker's."""

    name: str
    provider: str
    model: str
    max_tokens: int
    reasoning: str | None
    options: str = ""  # left out when empty, so that an older worker names the same queue

    @classmethod
    def of(cls, settings: ModelSettings) -> Self:
        return cls(*(getattr(settings, field) for field in cls.__struct_fields__))

    @property
    def queue(self) -> str:
        """A worker with another registration has another queue, and so never sees these jobs."""
        readable = re.sub(r"[^A-Za-z0-9]+", "-", self.name)[:40]
        return f"{readable}-{hashlib.sha256(encode(self)).hexdigest()[:12]}"

    @property
    def subject(self) -> str:
        return f"{JOBS_SUBJECT}.{self.queue}"


class Hello(Message, frozen=True, kw_only=True):
    worker: Name
    models: tuple[ModelIdentity, ...]  # those whose jobs it is taking
    attempts: tuple[Name, ...]  # those that it is making, or has yet to deliver


class QueuedJob(Message, frozen=True, kw_only=True):
    """All that waits in a queue. A worker may spend nothing on it until its claim is granted."""

    job: Name


class Claim(Message, frozen=True, kw_only=True):
    job: Name
    attempt: Name  # made up by the worker, so that it can ask again after a lost answer
    worker: Name
    registration: ModelIdentity


class Grant(Message, frozen=True, kw_only=True):
    turn: Turn | None = None  # None: the job is done, taken or no longer wanted


class WorkerReply(Message, frozen=True, kw_only=True):
    attempt: Name
    taken: TurnTaken

    def __post_init__(self) -> None:
        taken, exchange = self.taken, self.taken.exchange
        text = taken.reply.text if taken.reply else None
        if exchange.text != text or (exchange.error is None) == (text is None):
            raise ValueError("it must hold either a reply or an error")
        counts = (exchange.input_tokens, exchange.output_tokens, exchange.dollars)
        if not all(0 <= (count or 0) < 10**9 for count in counts):
            raise ValueError("its tokens or its cost are out of range")
        if not 0 <= (taken.retry_after or 0) <= DAY:
            raise ValueError("its retry_after is out of range")


class Share(Struct, frozen=True):
    number: Annotated[int, Meta(ge=1)]
    of: Annotated[int, Meta(ge=1, le=1000)]

    def holds(self, key: str) -> bool:
        digest = hashlib.blake2b(key.encode(), digest_size=4).digest()
        return int.from_bytes(digest) % self.of == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


class CheckIn(Message, frozen=True, kw_only=True):
    collector: Name
    share: Share
    edition: str  # of the orders that it is following
    health: StreamHealth
    quotes: Annotated[tuple[Quote, ...], Meta(max_length=MAX_QUOTES)] = ()
    resolved: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(0 < each.price < 1 and _is_time(each.observed_at) for each in self.quotes):
            raise ValueError("a quote is out of range")


class Assignment(Message, frozen=True, kw_only=True):
    now: Time | None  # None while the daemon doubts its own clock
    daemon: str  # changes when it restarts
    edition: str
    # Left out if the collector has this edition already.
    markets: dict[str, tuple[str | None, str | None]] | None = None  # its share, with the tokens
    feeds: tuple[str, ...] | None = None  # the keys of all


class Bars(Message, frozen=True, kw_only=True, tag=True):
    collector: Name
    bars: Annotated[tuple[Bar, ...], Meta(min_length=1, max_length=MAX_BARS)]

    def __post_init__(self) -> None:
        for bar in self.bars:
            if bar.hour % HOUR or not _is_time(bar.hour):
                raise ValueError("a bar does not start on an hour")
            if bar.source not in ("stream", "carried", "blind"):
                raise ValueError("a bar did not come from the stream")
            if not (0 < bar.price < 1 if bar.price is not None else bar.source != "stream"):
                raise ValueError("a bar's price is out of range")
            if not 0 <= bar.volume < math.inf:
                raise ValueError("a bar's volume is out of range")


class Poll(Message, frozen=True, kw_only=True, tag=True):
    collector: Name
    state: FeedState
    articles: Annotated[tuple[Article, ...], Meta(max_length=MAX_ITEMS)] = ()
    unreadable: Annotated[int, Meta(ge=0, le=MAX_ITEMS)] = 0
    listed: bool = False  # whether `articles` are all that the feed holds

    def __post_init__(self) -> None:
        state = self.state
        times = [state.due_at, state.host_due_at, state.succeeded_at, state.newest_at]
        for article in self.articles:
            times += [article.seen_at, article.published_at]
            if not is_web_address(article.url) or not article.title:
                raise ValueError("an article has no web address or no title")
            if len(article.title) > MAX_TITLE_CHARS or len(article.summary) > MAX_SUMMARY_CHARS:
                raise ValueError("an article's title or summary is too long")
        if not all(map(_is_time, times)):
            raise ValueError("a time is out of range")


def decode(body: bytes, kind: type[M]) -> M:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Unusable(str(error)) from None


def _is_time(at: Instant | None) -> bool:
    return at is None or abs(at) <= _LATEST
