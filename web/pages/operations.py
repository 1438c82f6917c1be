"""The sources' health, spending and recent events. It says what fails, but never how.

A stored error can quote a key, an address or a local path, so causes are left to `cruxd status`.
"""

import re
from urllib.parse import urlsplit

from msgspec.structs import asdict

from cruxd.results import status
from cruxd.results.status import Overview
from cruxd.state import articles, gaps, site_coverage, site_queries, spending
from cruxd.state.database import Database
from cruxd.state.heartbeat import Heartbeat
from cruxd.state.records.times import DAY
from cruxd.state.records.world import FeedState
from cruxd.streams.news.feeds import is_stale
from cruxd.web.page import Data, PageRequest, SitePage, dated, moment, pick

_EVENTS = 16
_HOLE_DAYS = 30
_FEED_FILE = re.compile(r"/[a-z_-]{1,16}\.(xml|rss|atom|json)$")


def _load(request: PageRequest) -> Data:
    db = request.db
    state = status.gather(db)
    beat = state.pulse
    names = beat.feed_names if beat else {}
    waits = [trouble for trouble in state.failing if trouble.error.endswith(gaps.LAST_HOURS)]
    return {
        "budget": _budget(db, state),
        "state": state.state,
        "waiting_for": beat and beat.waiting_for,
        "markets": beat and {"followed": beat.markets_followed, "seen": beat.markets_seen},
        "articles_last_day": state.articles_last_day,
        "last_article_at": moment(state.last_article_at),
        "feeds": [_feed(feed, names) for feed in articles.feed_states(db).values()],
        "failing": [
            dated(pick(trouble, "subject", "count", "since", "retry_at"))
            for trouble in state.failing
            if not trouble.subject.startswith("feed ")  # named by their addresses
            and trouble not in waits
        ],
        "awaiting_news": sum(wait.count for wait in waits),
        "paused": beat.paused if beat and state.state != "stopped" else [],  # a start ends a pause
        "hole_days": _HOLE_DAYS,
        "holes": [
            dated(row) | {"source": _source_name(row["source"], names)}
            for row in site_coverage.holes(db, state.now - _HOLE_DAYS * DAY)
        ],
        "gaps": site_coverage.windows_with_gaps(db),
        "restorations": [dated(row) for row in site_coverage.restorations(db)],
        "coming": [dated(asdict(step)) for step in state.coming],
        "draw": state.draw and dated(asdict(state.draw)),
        "events": [dated(row) for row in site_queries.recent_events(db, _EVENTS)],
    }


def _budget(db: Database, state: Overview) -> Data:
    beat = state.pulse or Heartbeat(at=state.now)
    charged = spending.charged(db, state.now - beat.budget_days * DAY)
    return {
        "days": beat.budget_days,
        "limit": {"dollars": beat.budget_dollars, "calls": beat.budget_calls},
        "charged": asdict(charged),
        "reserved": asdict(spending.committed(db)),
    }


def _source_name(key: str | None, names: dict[str, str]) -> str:
    """Its given name, or its host and a plain file name: the rest of an address may be a key."""
    if key is None:
        return "Every source"
    parts = urlsplit(key)
    if not parts.hostname:
        return "The MQTT broker"
    file = _FEED_FILE.search(parts.path)
    return names.get(key) or f"{parts.hostname} {file[0][1:] if file else ''}".strip()


def _feed(feed: FeedState, names: dict[str, str]) -> Data:
    return {
        "name": _source_name(feed.url, names),
        "status": "failing" if feed.failures else "stale" if is_stale(feed) else "answering",
        **dated(pick(feed, "failures", "succeeded_at", "newest_at")),
    }


# It changes with the daemon's internals, so it has no place in the API.
PAGE = SitePage("operations", "operations.html", _load, "Operations", topics=("results", "health"))
