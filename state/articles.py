"""The news archive. An article never changes once stored: a rewritten story gains a version."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from cruxd.state import horizon, meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import DAY, Instant
from cruxd.state.records.world import Article, FeedState, Origin

COLUMNS = (
    "a.id, a.url, a.source, a.title, a.summary, a.published_at, a.seen_at, a.origin, a.revises"
)

# A summary that holds a clock or a count of comments would otherwise be new at every poll.
_MOST_REWORDED_SUMMARIES = 24

# Where no holes are on record, an article that came this soon also counts at its own date.
_FEED_MEMORY = 2 * DAY

_text_of = attrgetter("title", "summary", "text")


def add(db: Database, articles: Iterable[Article]) -> list[Article]:
    """Store those that say something not seen before, and return them with their ids."""
    with db.transaction():
        return [new for article in articles if (new := _store(db, article)[1])]


def add_in_bulk(db: Database, articles: Sequence[Article]) -> None:
    """Store what `add` would, with one statement for each run of headlines at new addresses.

    SQLite writes out the full-text index after each statement, which takes most of `add`'s time.
    """
    if not articles:
        return
    sql = "SELECT url FROM articles WHERE url IN (SELECT value FROM json_each(?))"
    with db.transaction():
        known = set(db.column(sql, to_json([article.url for article in articles])))
        run: list[Article] = []
        for article in articles:
            if article.url in known or article.fingerprints or article.text:
                _insert_first_versions(db, run)
                run = []
                _store(db, article)
            else:
                run.append(article)
            known.add(article.url)
        _insert_first_versions(db, run)


def keep_found(db: Database, found: Iterable[Article], origin: Origin = "search") -> list[Article]:
    """Store search results or pages, and return for each the stored version that says the same."""
    if (moment := horizon.get()) != horizon.NONE:  # one with no date may be from any later day
        found = (each for each in found if (each.published_at or horizon.NONE) <= moment)
    with db.transaction():
        ids = [_store(db, replace(article, origin=origin))[0] for article in found]
    return get(db, dict.fromkeys(ids))


def get(db: Database, ids: Iterable[int]) -> list[Article]:
    """In the order given, and with the full text where we have it.

    What a back-test's search finds is first seen at its horizon, as it would have been live.
    """
    rows = db.rows(
        f"""SELECT {COLUMNS}, coalesce(t.text, '') AS text
        FROM json_each(?) wanted JOIN articles a ON a.id = wanted.value
        LEFT JOIN article_texts t ON t.article_id = a.id AND t.fetched_at <= max(?, a.seen_at)
        ORDER BY wanted.key""",
        to_json(list(ids)),
        moment := horizon.get(),
    )
    found = (Article(**row) for row in rows)
    return [each if each.seen_at <= moment else replace(each, seen_at=moment) for each in found]


def earlier_version(db: Database, article: Article) -> Article | None:
    sql = "SELECT max(id) FROM articles WHERE revises = ? AND id < ?"
    earlier = article.revises and (db.value(sql, article.revises, article.id) or article.revises)
    return next(iter(get(db, [earlier])), None) if earlier else None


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
        WHERE seen_at BETWEEN ?1 AND ?3 AND {column} BETWEEN ?1 AND ?2 AND origin = 'feed'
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


def _store(db: Database, article: Article) -> tuple[int, Article | None]:
    """The id of the version that says what this article does, and that version if it is new."""
    story = _story(db, article)
    versions = _versions(db, story) if story else []
    same = _same_version(article, versions)
    # A feed may carry a pruned story for years. A search or a page is wanted again.
    pruned = story and not versions and article.origin == "feed"
    new = None if same or pruned else _insert(db, article, story, versions)
    article_id = new.id if new else same.id if same else 0
    # A known story's other fingerprints count too: its title may change after its address has.
    for fingerprint in article.fingerprints:
        sql = "INSERT OR IGNORE INTO fingerprints VALUES (?, ?)"
        db.execute(sql, _hash(fingerprint), story or article_id)
    return article_id, new


def _insert(db: Database, article: Article, story: int | None, versions: list[Article]) -> Article:
    published_at = article.published_at
    # A rewritten story often keeps its first date, which would put the new words too early.
    followed = [each for each in versions if each.origin == article.origin != "search"]
    if followed and (published_at or 0) <= followed[-1].seen_at:
        published_at = None
    article_id = db.insert(
        "articles",
        url=article.url,
        source=article.source,
        title=article.title,
        summary=article.summary,
        published_at=published_at,
        seen_at=article.seen_at,
        origin=article.origin,
        revises=story,
    )
    if article.text:
        save_text(db, article_id, article.text, article.seen_at)
    return replace(article, id=article_id, published_at=published_at, revises=story)


def _insert_first_versions(db: Database, articles: list[Article]) -> None:
    columns = ("url", "source", "title", "summary", "published_at", "seen_at", "origin")
    if articles:
        values = ", ".join(f"json_extract(value, '$[{n}]')" for n in range(len(columns)))
        db.execute(
            f"INSERT INTO articles ({', '.join(columns)}) SELECT {values} FROM json_each(?)",
            to_json(list(map(attrgetter(*columns), articles))),
        )


def _story(db: Database, article: Article) -> int | None:
    """The id of the first version of the same story, which may have been pruned since."""
    sql = "SELECT coalesce(revises, id) FROM articles WHERE url = ? LIMIT 1"
    found: int | None = db.value(sql, article.url)
    for fingerprint in article.fingerprints:
        sql = "SELECT article_id FROM fingerprints WHERE hash = ?"
        found = found or db.value(sql, _hash(fingerprint))
    return found


def _versions(db: Database, story: int) -> list[Article]:
    return get(db, [story, *db.column("SELECT id FROM articles WHERE revises = ?", story)])


def _same_version(article: Article, versions: list[Article]) -> Article | None:
    """A page is compared with its last reading alone, since changing back is a change too."""
    if article.origin == "page":
        last = [each for each in versions if each.origin == "page"][-1:]
        return next((each for each in last if each.text == article.text), None)
    if len(versions) == 1 and _text_of(versions[0]) == _text_of(article):  # as at most polls
        return versions[0]
    headed = [each for each in versions if _words(each.title) == _words(article.title)]
    if article.origin == "feed" and len(headed) > _MOST_REWORDED_SUMMARIES:
        return headed[-1]
    said = _words(article.summary), _words(article.text)
    for version in headed:
        known = _words(f"{version.title} {version.summary} {version.text}")
        if all(part in known for part in said):
            return version
    return None


def _words(text: str) -> str:
    """Each word between spaces, so that "4" is not found within "45"."""
    return "".join(f" {word} " for word in re.findall(r"\w+", text.casefold()))


def _hash(fingerprint: str) -> int:
    return int.from_bytes(hashlib.sha256(fingerprint.encode()).digest()[:8], signed=True)
