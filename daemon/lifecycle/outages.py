"""Finds the news that we may have missed, so that no outage of ours decides a crux."""

from collections.abc import Sequence
from contextlib import suppress

from cruxd.daemon.config.search import SearchService
from cruxd.daemon.config.settings import SEARCH_TABLES
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import result_pages
from cruxd.daemon.lifecycle.bearing import find_gaps
from cruxd.daemon.lifecycle.news_search import Missed, is_enough, outside_answers, search_service
from cruxd.daemon.lifecycle.search_schedule import query_for
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import articles, coverage, cruxes, gaps, meta, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.gaps import Wait, WaitCause
from cruxd.state.records.benchmark import Crux, Verdict, Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import BROKER_NEWS
from cruxd.state.records.periods import Period, joined
from cruxd.state.records.times import DAY, HOUR, Instant, format_time
from cruxd.state.records.world import Article, FeedState

_DEAD_AFTER = 3 * DAY
_DEAD_AFTER_FAILURES = 5  # days in which we were stopped say nothing about a feed
_INDEXED_AFTER = 6 * HOUR  # a service may date a report, or learn of it, so much later than a feed
_MOST_SEARCHES = 3  # of one crux's gaps at a time; the nearest are searched together
_NO_SERVICE = " or ".join(f"[{name}]" for name in reversed(SEARCH_TABLES)) + " can fill the gap"


class Unsearched(OutsideError):
    """A verdict cannot stand until an outside search has answered."""

    cause: WaitCause
    event_at: Instant | None = None


class SearchesFailed(Unsearched):
    cause = "search"

    def __init__(self) -> None:
        super().__init__("every outside search failed, so the lack of evidence may be our own")


class NewsGap(Unsearched):
    """News that we missed could change the verdict, or its time."""

    cause = "gap"

    def __init__(self, ctx: Context, gap: Period, event_at: Instant | None) -> None:
        super().__init__(
            f"news is missing from {format_time(gap[0])} to {format_time(gap[1])}, "
            f"and could change the verdict; {cure(ctx)}"
        )
        self.event_at = event_at


class MissingNews:
    """A crux's gaps as they stand, and the silences of any time when no holes were recorded."""

    def __init__(self, ctx: Context, crux: Crux) -> None:
        self._ctx, self._crux = ctx, crux
        db = ctx.db
        self._gaps = review(db, windows.get(db, cruxes.get(db, crux.id).window_id), crux, ctx.now())
        recorded = min((each.followed_at for each in coverage.sources(db)), default=crux.deadline)
        recorded = max(recorded, meta.get(db, "pruned_before") or 0)
        silences = articles.silences(db, crux.sealed_at, crux.deadline, DAY)
        self._silences = [(a, min(b, recorded)) for a, b in silences if a < recorded]
        self.periods = joined([*self._gaps, *self._silences], _MOST_SEARCHES)

    def span(self) -> Period | None:
        """From the start of the first period to the end of the last."""
        return (self.periods[0][0], self.periods[-1][1]) if self.periods else None

    def holding(self, event_at: Instant | None) -> Period | None:
        """The span of unsearched news that holds up a verdict. `event_at` is None for silence."""
        # A tape's silence may be real, so it holds up a cited event only if it can be searched.
        doubtful = self._silences if event_at is None or self._ctx.search_services else []
        left = gaps.unsearched(self._ctx.db, self._crux.id, [*self._gaps, *doubtful])
        left = joined((each for each in left if event_at is None or each[0] < event_at), 1)
        return left[0] if left else None

    async def search(self, attribution: Attribution) -> list[str]:
        """Returns the failing pages. A failure leaves its gap unsearched, as `holding` shows."""
        failing: list[str] = []
        with suppress(OutsideError):
            periods = [*self._gaps, *self._silences]
            await search_gaps(self._ctx, self._crux, periods, attribution, failing)
        return failing

    def note_searched(self) -> None:
        """Record that a service has answered a search of the whole `span`."""
        ctx = self._ctx
        if (left := self.holding(None)) and left[0] < (until := _indexed_until(ctx, left)):
            gaps.add_search(ctx.db, self._crux.id, (left[0], until), ctx.now())


def review(
    db: Database, window: Window, crux: Crux, now: Instant, open_for: int = 0
) -> list[Period]:
    """Find a crux's gaps afresh. Those that a final window rests on stay as they were stored."""
    found = find_gaps(db, window, crux, now, open_for)
    if window.status != "final":
        gaps.save(db, crux.id, found)
    return [(gap.since, gap.until) for gap in found]


def reopen_doubtful(ctx: Context, window: Window) -> bool:
    """Reopen the cruxes that a hole found since their closing run could change. True if any."""
    db, reopened = ctx.db, False
    for crux, verdict in gaps.judged(db, window):
        if not gaps.is_reviewed(db, crux.id, gaps.news_period(window, crux)):
            left = gaps.unsearched(db, crux.id, review(db, window, crux, ctx.now()))
            if left and left[0][0] < (event_time(verdict) or ctx.now()):
                gaps.reopen(db, window.id, crux.id)
                reopened = True
    return reopened


def event_time(verdict: Verdict | None) -> Instant | None:
    """The time after which no report can change a verdict. None if it rests on silence."""
    return None if verdict is None or verdict.rests_on_silence else verdict.resolved_at


def cure(ctx: Context) -> str:
    if ctx.search_services:
        return "no outside search of the gap has answered, and `cruxd doctor` says why"
    return _NO_SERVICE


async def search_gaps(
    ctx: Context,
    crux: Crux,
    periods: Sequence[Period],
    attribution: Attribution,
    failing: list[str] | None = None,
) -> None:
    """Search what is unsearched and old enough to be indexed. Raises if that shows too little."""
    for period in joined(gaps.unsearched(ctx.db, crux.id, periods), _MOST_SEARCHES):
        since, until = period[0], _indexed_until(ctx, period)
        answers, failed, failure = [], [], None
        missed = Missed(failing=[] if failing is None else failing)
        for service in ctx.search_services if since < until else ():
            dates = since - _INDEXED_AFTER, until + _INDEXED_AFTER
            try:
                answers.append(await _ask(ctx, service, attribution, crux, dates, missed))
            except OutsideError as error:
                failure = error
                failed.append(service)
        if failure and not is_enough(ctx, failed):
            raise failure
        awaited = missed.failing and result_pages.are_awaited(ctx, crux)
        # An empty period fills nothing, but keeps the finds and spaces the searches.
        filled = (0, 0) if awaited or missed.too_little else (since, until)
        with ctx.db.transaction():
            for found in answers:
                ids = (article.id for article in articles.keep_found(ctx.db, found))
                gaps.add_search(ctx.db, crux.id, filled, ctx.now(), ids)
        if missed.too_little and not awaited:
            raise OutsideError("too little of what the search found could be read")


async def _ask(
    ctx: Context,
    service: SearchService,
    attribution: Attribution,
    crux: Crux,
    dates: Period,
    missed: Missed,
) -> list[Article]:
    """A service that needs every word is asked again with two, since reports use their own."""
    query = query_for(crux, every_word=service.matches_every_word)
    found = await search_service(ctx, service, attribution, query, *dates, missed)
    if not found and service.matches_every_word and len(words := query.split()) > 2:
        return await search_service(ctx, service, attribution, " ".join(words[:2]), *dates, missed)
    return found


async def still_waits(ctx: Context, crux: Crux, attribution: Attribution, wait: Wait) -> bool:
    """Whether a closing run would end as the last one did. It asks no model."""
    if wait.cause == "search":
        period = crux.sealed_at, crux.deadline
        return bool(ctx.search_services) and not await outside_answers(ctx, attribution, *period)
    standing = verdicts.in_force(ctx.db, crux.id)
    newer = standing.verdict if standing and standing.made_at > wait.at else None
    gap = MissingNews(ctx, crux).holding(event_time(newer) or wait.event_at)
    if gap is None:
        return False
    return _indexed_until(ctx, gap) < gap[1] or not await outside_answers(ctx, attribution, *gap)


def _indexed_until(ctx: Context, period: Period) -> Instant:
    return min(period[1], ctx.now() - _INDEXED_AFTER)


def await_the_news(ctx: Context, crux: StoredCrux) -> None:
    """Raise Postponed while a feed may still hold a report from before the crux's deadline.

    A dead feed is not waited for, unless there is nothing else to read.
    """
    _, needed = gaps.news_period(windows.get(ctx.db, crux.window_id), crux.anonymous())
    feeds = [state for state in articles.feed_states(ctx.db).values() if state.succeeded_at]
    unread = [state for state in feeds if (state.succeeded_at or 0) < needed]
    if len(unread) < len(feeds) or ctx.search_services:
        unread = [state for state in unread if not _is_dead(state, ctx.now())]
    if unread:
        raise Postponed(f"{unread[0].url} has yet to be read for {gaps.LAST_HOURS}")
    broker = schedule.get(ctx.db, BROKER_NEWS)
    behind = ctx.config.mqtt.url and broker.succeeded_at and broker.succeeded_at < needed
    if behind and not broker.has_failed_for(_DEAD_AFTER, ctx.now()):
        raise Postponed(f"the MQTT broker may still hold news from {gaps.LAST_HOURS}")


def _is_dead(feed: FeedState, now: Instant) -> bool:
    long_silent = now - (feed.succeeded_at or 0) >= _DEAD_AFTER
    return feed.gone or (long_silent and feed.failures >= _DEAD_AFTER_FAILURES)
