"""The news archive. An article never changes once stored."""

import hashlib
from collections.abc import Iterable
from itertools import pairwise

import msgspec

from cruxd.state import meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import DAY, Instant
from cruxd.state.records.world import Article, FeedState

COLUMNS = "a.id, a.url, a.source, a.title, a.summary, a.published_at, a.seen_at"

# Feeds hold about this much of their past, so a stop no longer than this leaves no hole.
_FEED_MEMORY = 2 * DAY


def add(db: Database, articles: Iterable[Article], *, searched: bool = False) -> list[Article]:
    """Store those not seen before, and return them with their ids."""
    added = []
    with db.transaction():
        for article in articles:
            article_id = _twin(db, article)
            if searched and article_id and not get(db, [article_id]):  # pruned, and wanted again
                db.execute("DELETE FROM fingerprints WHERE article_id = ?", article_id)
                article_id = None
            if article_id is None:
                article_id = db.insert(
                    "articles",
                    url=article.url,
                    source=article.source,
                    title=article.title,
                    summary=article.summary,
                    published_at=article.published_at,
                    seen_at=article.seen_at,
                    searched=searched,
                )
                added.append(msgspec.structs.replace(article, id=article_id))
                if article.text:
                    save_text(db, article_id, article.text, article.seen_at)
            # A twin's other fingerprints count too: its title may change after its address has.
            for fingerprint in article.fingerprints:
                sql = "INSERT OR IGNORE INTO fingerprints VALUES (?, ?)"
                db.execute(sql, _hash(fingerprint), article_id)
    return added


def keep_found(db: Database, found: list[Article]) -> list[Article]:
    """Store an outside search's results, and return the stored article for each."""
    add(db, found, searched=True)
    return get(db, dict.fromkeys(_twin(db, article) or 0 for article in found))


def get(db: Database, ids: Iterable[int]) -> list[Article]:
    """In the order given, and with the full text where we have it."""
    rows = db.rows(
        f"""SELECT {COLUMNS}, coalesce(t.text, '') AS text
        FROM json_each(?) wanted JOIN articles a ON a.id = wanted.value
        LEFT JOIN article_texts t ON t.article_id = a.id ORDER BY wanted.key""",
        to_json(list(ids)),
    )
    return [Article(**row) for row in rows]


def save_text(db: Database, article_id: int, text: str, now: Instant) -> None:
    """An empty text records that the page could not be read, so that it is not fetched again."""
    db.execute("INSERT OR IGNORE INTO article_texts VALUES (?, ?, ?)", article_id, text, now)


def text_was_sought(db: Database, article_id: int) -> bool:
    return bool(db.value("SELECT 1 FROM article_texts WHERE article_id = ?", article_id))


def silences(
    db: Database, since: Instant, until: Instant, longest: int
) -> list[tuple[Instant, Instant]]:
    """Stretches of `longest` seconds or more for which our feeds brought no article at all.

    Results of outside searches do not count: they cover one crux's subject, not the news.
    Neither does what pruning has left of a stretch.
    """
    if since < (whole_from := min(meta.get(db, "pruned_before") or 0, until)):
        return [(since, whole_from), *silences(db, whole_from, until, longest)]
    seen = _busy_hours(db, "seen_at", since, until, until)
    if all(later - earlier < longest for earlier, later in pairwise([since, *seen, until])):
        return []
    late = _busy_hours(db, "published_at", since, until, until + _FEED_MEMORY)
    times = sorted([since, *seen, *late, until])
    return [(earlier, later) for earlier, later in pairwise(times) if later - earlier >= longest]


def _busy_hours(
    db: Database, column: str, since: Instant, until: Instant, seen_by: Instant
) -> list[Instant]:
    """The first and the last time in each hour that has any articles."""
    rows = db.rows(
        f"""SELECT min({column}), max({column}) FROM articles
        WHERE seen_at BETWEEN ?1 AND ?3 AND {column} BETWEEN ?1 AND ?2 AND NOT searched
            AND seen_at - {column} BETWEEN 0 AND ?4
        GROUP BY {column} / 3600 ORDER BY 1""",
        since,
        until,
        seen_by,
        _FEED_MEMORY,
    )
    return [time for row in rows for time in row]


def feed_states(db: Database) -> dict[str, FeedState]:
    rows = db.rows("SELECT url, state FROM feeds")
    return {url: msgspec.json.decode(state, type=FeedState) for url, state in rows}


def save_feed_state(db: Database, state: FeedState) -> None:
    db.insert("feeds", replace=True, url=state.url, state=to_json(state))


def keep_feed_states(db: Database, urls: Iterable[str]) -> None:
    sql = "DELETE FROM feeds WHERE url NOT IN (SELECT value FROM json_each(?))"
    db.execute(sql, to_json(list(urls)))


def _twin(db: Database, article: Article) -> int | None:
    found: int | None = db.value("SELECT id FROM articles WHERE url = ?", article.url)
    for fingerprint in article.fingerprints:
        sql = "SELECT article_id FROM fingerprints WHERE hash = ?"
        found = found or db.value(sql, _hash(fingerprint))
    return found


def _hash(fingerprint: str) -> int:
    return int.from_bytes(hashlib.sha256(fingerprint.encode()).digest()[:8], signed=True)
