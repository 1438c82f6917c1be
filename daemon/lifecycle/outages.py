"""Finds the news that we may have missed, so that no outage of ours decides a crux."""

from cruxd.daemon.config.settings import SEARCH_TABLES
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.news_search import outside_answers
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import articles, schedule, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.records.benchmark import Crux, Verdict
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import BROKER_NEWS
from cruxd.state.records.times import DAY, HOUR, Instant, format_time
from cruxd.state.records.world import FeedState

_BETWEEN_POLLS = 2 * HOUR  # the longest that a healthy feed on default settings goes unread
_DEAD_AFTER = 3 * DAY
_DEAD_AFTER_FAILURES = 5  # days in which we were stopped say nothing about a feed
_CAN_FILL = " can fill the gap"  # stored errors are known by this ending, whichever they list
_NO_SERVICE = " or ".join(f"[{name}]" for name in reversed(SEARCH_TABLES)) + _CAN_FILL
SEARCHES_FAILED = "every outside search failed, so the lack of evidence may be our own"


class Unsearched(OutsideError):
    """A verdict that rests on silence cannot stand until an outside search has answered."""


class NewsGap(Unsearched):
    """We were not listening for a day or more, so silence proves nothing."""

    def __init__(self, ctx: Context, gap: tuple[Instant, Instant]) -> None:
        cure = "no outside search of the gap has answered" if ctx.search_services else _NO_SERVICE
        super().__init__(
            f"no news is stored from {format_time(gap[0])} to {format_time(gap[1])}, "
            f"so silence proves nothing; {cure}"
        )


def stands_despite(ctx: Context, verdict: Verdict | None, gap: tuple[Instant, Instant]) -> bool:
    """Whether a verdict quotes an event that cannot have first happened in a searchable gap."""
    if verdict is None or verdict.rule not in ("yes_event", "no_irreversible"):
        return False
    return not ctx.search_services or (verdict.resolved_at or 0) <= gap[0]


def news_gap(ctx: Context, crux: Crux) -> tuple[Instant, Instant] | None:
    """The span from the first day without news to the last, if the crux lived through any."""
    found = articles.silences(ctx.db, crux.sealed_at, crux.deadline, DAY)
    return (found[0][0], found[-1][1]) if found else None


async def lacks_a_search(ctx: Context, crux: Crux, attribution: Attribution, error: str) -> bool:
    """Whether a run that ended as Unsearched, with `error`, would again. It asks no model."""
    gap = news_gap(ctx, crux)
    if not ctx.search_services:  # a verdict that waited for one since removed may stand now
        return gap is not None and error.endswith(_CAN_FILL)
    if not gap and error != SEARCHES_FAILED:
        return False
    return not await outside_answers(ctx, attribution, *(gap or (crux.sealed_at, crux.deadline)))


def await_the_news(ctx: Context, crux: StoredCrux) -> None:
    """Raise Postponed while a feed may still hold a report from before the crux's deadline.

    A dead feed is not waited for, unless there is nothing else to read.
    """
    rules = windows.get(ctx.db, crux.window_id).rules
    needed = crux.anonymous().deadline + max(rules.closing_hours * HOUR - _BETWEEN_POLLS, 0)
    feeds = [state for state in articles.feed_states(ctx.db).values() if state.succeeded_at]
    unread = [state for state in feeds if (state.succeeded_at or 0) < needed]
    if len(unread) < len(feeds) or ctx.search_services:
        unread = [state for state in unread if not _is_dead(state, ctx.now())]
    if unread:
        raise Postponed(f"{unread[0].url} has yet to be read for the crux's last hours")
    broker = schedule.get(ctx.db, BROKER_NEWS)
    behind = ctx.config.mqtt.url and broker.succeeded_at and broker.succeeded_at < needed
    if behind and not broker.has_failed_for(_DEAD_AFTER, ctx.now()):
        raise Postponed("the MQTT broker may still hold news from the crux's last hours")


def _is_dead(feed: FeedState, now: Instant) -> bool:
    long_silent = now - (feed.succeeded_at or 0) >= _DEAD_AFTER
    return feed.gone or (long_silent and feed.failures >= _DEAD_AFTER_FAILURES)
