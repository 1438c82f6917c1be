"""The sources' health, spending and recent events. It says what fails, but never how.

A stored error can quote a key, an address or a local path, so causes are left to `cruxd status`.
"""

import re
from urllib.parse import urlsplit

from msgspec.structs import asdict

from cruxd.results import status
from cruxd.results.status import Overview
from cruxd.state import articles, site_queries, spending
from cruxd.state.database import Database
from cruxd.state.heartbeat import Heartbeat
from cruxd.state.records.times import DAY
from cruxd.state.records.world import FeedState
from cruxd.streams.news.feeds import is_stale
from cruxd.web.page import Data, Page, PageRequest, dated, moment, pick

_EVENTS = 16
_FEED_FILE = re.compile(r"/[a-z_-]{1,16}\.(xml|rss|atom|json)$")


def _load(request: PageRequest) -> Data:
    db = request.db
    state = status.gather(db)
    beat = state.pulse
    return {
        "budget": _budget(db, state),
        "state": state.state,
        "waiting_for": beat and beat.waiting_for,
        "markets": beat and {"followed": beat.markets_followed, "seen": beat.markets_seen},
        "articles_last_day": state.articles_last_day,
        "last_article_at": moment(state.last_article_at),
        "feeds": [_feed(feed) for feed in articles.feed_states(db).values()],
        "failing": [
            dated(pick(trouble, "subject", "count", "since", "retry_at"))
            for trouble in state.failing
            if not trouble.subject.startswith("feed ")  # named by their addresses
        ],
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


def _feed(feed: FeedState) -> Data:
    """Named by its host and a plain file name, since the rest of an address may be a key."""
    parts = urlsplit(feed.url)
    file = _FEED_FILE.search(parts.path)
    return {
        "name": f"{parts.hostname} {file[0][1:] if file else ''}".strip(),
        "status": "failing" if feed.failures else "stale" if is_stale(feed) else "answering",
        **dated(pick(feed, "failures", "succeeded_at", "newest_at")),
    }


# It changes with the daemon's internals, so it has no place in the API.
PAGE = Page("operations", "operations.html", _load, "Operations", topics=("results", "health"))
