"""Stores what a source brings, and works out from it where that source has holes."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import structlog

from cruxd.state import articles, coverage, search
from cruxd.state.coverage import Cause, Source
from cruxd.state.database import Database
from cruxd.state.gaps import BETWEEN_POLLS
from cruxd.state.records.times import DAY, HOUR, Instant, floor_hour, format_time
from cruxd.state.records.world import Article, FeedState
from cruxd.streams.news.feeds import STALE_AFTER, PollResult

log = structlog.get_logger()

BROKER = "mqtt"
_HOURS_KEPT = 200  # over a week of the busiest feed, so that its weekend is among them
_FEWEST_HOURS = 5  # from which to tell a source's rhythm
_PAUSES_TO_FREEZE = 3


def store_poll(db: Database, result: PollResult, before: FeedState, now: Instant) -> int:
    """Store a poll's articles and what it shows of the feed, and count the new articles."""
    state = result.state
    newest = search.newest_id(db)
    listed = _store(db, result.articles)
    added = sum(article_id > newest for article_id in listed)
    source = coverage.source(db, state.url)
    read_at = min(state.succeeded_at or 0, now)
    if source is None:
        if not listed and not before.succeeded_at:
            return added
        source = _follow(db, state.url, before.succeeded_at or read_at, now)
        source.since = min(source.since, _reaches_back_to(result.articles) or now)
    coverage.add_carried(db, source.id, listed)
    hole = coverage.open_hole(db, source.id)
    if state.failures:
        _open(db, source, source.read_at, "failing", now)
    elif read_at < source.read_at:
        pass  # another collector has read it since
    elif result.listed and result.articles:
        on_time = read_at <= max(before.due_at, source.read_at) + BETWEEN_POLLS and not hole
        _compare(db, source, listed, read_at, on_time, now)
    elif result.listed or source.empty:
        source.empty = True  # which a 304 then repeats
        _open(db, source, source.read_at, "empty", now)
    else:
        _count(source, result.articles, read_at)  # an older collector sends only what is new
        _is_whole(db, source, read_at, now)
    coverage.save_source(db, source)
    return added


def store_messages(db: Database, read: Sequence[Article], now: Instant) -> None:
    """Store what the broker has brought. Nothing means that it has no more waiting.

    A broker lists no past to compare with, so its holes are its unusual silences, by the articles'
    dates. Less silence will do after we were away, since its queue may have overflowed.
    """
    ids = _store(db, read)
    source = coverage.source(db, BROKER) or (_follow(db, BROKER, now, now) if read else None)
    if source is None:
        return
    coverage.add_carried(db, source.id, ids)
    away = now - source.read_at > HOUR
    hole = coverage.open_hole(db, source.id)
    if not (read or away or (hole and hole.cause != "frozen")) and now - source.read_at < HOUR / 6:
        return
    if hole and (read or hole.cause != "frozen"):
        coverage.drop_hole(db, hole)
    allowed = max(_longest_pause(db, source) or DAY, HOUR if away else DAY)
    times = sorted(article.public_at for article in read if article.public_at > source.changed_at)
    for since, until in pairwise([source.changed_at, *times]):
        if until - since > allowed:
            _add(db, source, since, until, hole.cause if hole else "unread", now)
    _count(source, read, max(times, default=source.changed_at))
    if not read:
        source.read_at = now
        if now - source.changed_at > allowed and away:
            _add(db, source, source.changed_at, now, "unread", now)
            source.changed_at = now
        elif now - source.changed_at > allowed:
            _open(db, source, source.changed_at, "frozen", now)
    coverage.save_source(db, source)


def note_failure(db: Database, name: str, now: Instant) -> None:
    if source := coverage.source(db, name):
        _open(db, source, source.read_at, "failing", now)


def note_removals(db: Database, configured: Collection[str], now: Instant) -> None:
    """Open a hole in each source that has left the configuration."""
    with db.transaction():
        for source in coverage.sources(db):
            hole = coverage.open_hole(db, source.id)
            if source.name in configured or (hole and hole.cause == "removed"):
                continue
            if hole:
                coverage.drop_hole(db, hole)
                coverage.add_hole(db, source.id, hole.since, now, hole.cause, now)
            _open(db, source, now if hole else source.read_at, "removed", now)


def _store(db: Database, brought: Sequence[Article]) -> dict[int, Article]:
    """The articles as they came, by their stored ids, less any that have been pruned."""
    return {kept.id: a for a in brought for kept in articles.keep_found(db, [a], "feed")}


def _follow(db: Database, name: str, read_at: Instant, now: Instant) -> Source:
    source = Source(name=name, since=read_at, read_at=read_at, changed_at=now, followed_at=now)
    coverage.save_source(db, source)
    return source


def _compare(
    db: Database,
    source: Source,
    listed: dict[int, Article],
    read_at: Instant,
    on_time: bool,
    now: Instant,
) -> None:
    """Judge a feed's items against those that it last listed."""
    last, known = source.listing, set(source.listing)
    fresh = {id_: article for id_, article in listed.items() if id_ not in known}
    reach = _reaches_back_to(list(fresh.values()))
    if last:
        # An old item may be pinned to a feed while all the others pass through.
        whole = not fresh or any(id_ in listed for id_ in last[: (len(last) + 1) // 2])
        whole |= on_time and len(listed) == len(last) == 1
    else:  # a new feed, or one that an earlier release read
        whole = on_time or not fresh or (reach is not None and reach <= source.read_at)
    changed_at = source.changed_at
    _count(source, [each for each in fresh.values() if last or each.published_at], read_at)
    if not whole:
        hole = coverage.open_hole(db, source.id)
        since = min(hole.since, source.read_at) if hole else source.read_at
        # Items that are dated before the hole, yet were not listed then, have dates of no use.
        until = min(reach, read_at) if reach and reach > since else read_at
        since = min(since, changed_at)  # every poll since then may have had a stale copy
        coverage.drop_holes_since(db, source.id, since)
        _add(db, source, since, until, hole.cause if hole else "unread", now)
        source.read_at = read_at
    _is_whole(db, source, read_at, now)
    newest_first = sorted(fresh, key=lambda id_: -fresh[id_].public_at)
    source.listing = [*newest_first, *(id_ for id_ in last if id_ in listed)]
    source.empty = False


def _is_whole(db: Database, source: Source, read_at: Instant, now: Instant) -> None:
    """Nothing has passed unseen since it was last read, unless it is frozen."""
    quiet = read_at - source.changed_at
    frozen = quiet > DAY and quiet > (_longest_pause(db, source) or STALE_AFTER)
    hole = coverage.open_hole(db, source.id)
    if not (frozen and hole and hole.cause == "frozen"):
        if hole:
            coverage.drop_hole(db, hole)
        coverage.drop_holes_since(db, source.id, source.read_at)
        if frozen:
            _open(db, source, source.changed_at, "frozen", now)
    source.read_at = read_at


def _reaches_back_to(items: Sequence[Article]) -> Instant | None:
    """The time from which a listing is whole, if all of its items are dated and in order."""
    dates = [each.published_at for each in items if each.published_at]
    if not dates or len(dates) < len(items) or dates not in (sorted(dates), sorted(dates)[::-1]):
        return None
    only_days = len({date % DAY for date in dates}) == 1 and dates[0] % (HOUR // 2) == 0
    return min(dates) + DAY * only_days


def _count(source: Source, fresh: Sequence[Article], changed_at: Instant) -> None:
    for article in fresh:
        hour = floor_hour(article.public_at)
        source.hours[hour] = source.hours.get(hour, 0) + 1
    if fresh:
        source.hours = dict(sorted(source.hours.items())[-_HOURS_KEPT:])
        source.changed_at = changed_at


def _longest_pause(db: Database, source: Source) -> int | None:
    """The longest silence that is no cause for doubt. None if we know too little of the source."""
    if len(source.hours) < _FEWEST_HOURS:
        return None
    pauses = coverage.pauses(db, source)
    return min(_PAUSES_TO_FREEZE * max(pauses, default=HOUR), STALE_AFTER)


def _open(db: Database, source: Source, since: Instant, cause: Cause, now: Instant) -> None:
    if not coverage.open_hole(db, source.id):
        coverage.add_hole(db, source.id, since, None, cause, now)


def _add(
    db: Database, source: Source, since: Instant, until: Instant, cause: Cause, now: Instant
) -> None:
    if since < until:
        coverage.add_hole(db, source.id, since, until, cause, now)
        period = {"since": format_time(since), "until": format_time(until)}
        log.warning("news_hole", source=source.name, cause=cause, **period)
