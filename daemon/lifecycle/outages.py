"""Tells a lasting outage from a passing one, so that neither decides a crux or voids a window."""

from cruxd.daemon.context import Context
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import articles, cruxes, schedule, windows
from cruxd.state.cruxes import StoredCrux
from cruxd.state.records.benchmark import Window
from cruxd.state.records.jobs import BROKER_NEWS
from cruxd.state.records.times import DAY, HOUR, Instant
from cruxd.state.records.world import FeedState

_BETWEEN_POLLS = 2 * HOUR  # the longest that a healthy feed on default settings goes unread
_DEAD_AFTER = 3 * DAY
_DEAD_AFTER_FAILURES = 5  # days in which we were stopped say nothing about a feed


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


def judges_keep_failing(ctx: Context, window: Window) -> bool:
    """Whether its closing runs or verifier have failed for a day. A stop does not count."""
    if not ctx.roster.judge("resolver"):
        return True
    crux_ids = {crux.id for crux in cruxes.of_window(ctx.db, window.id)}
    return any(
        each.has_failed_for(DAY, ctx.now())
        for each in schedule.of_kinds(ctx.db, "close", "verify")
        if each.job.window_id == window.id or each.job.crux_id in crux_ids
    )


def _is_dead(feed: FeedState, now: Instant) -> bool:
    long_silent = now - (feed.succeeded_at or 0) >= _DEAD_AFTER
    return feed.gone or (long_silent and feed.failures >= _DEAD_AFTER_FAILURES)
