"""Ways into the news archive whose cost depends on the stretch asked for, not on its age.

Ids rise with `seen_at`, so a stretch of time is a range of ids, which FTS5 can skip to. Its own
`bm25()` is avoided, because that reads every use of a word in the whole archive.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cruxd.state import articles, horizon
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article

Ids: TypeAlias = NDArray[np.int64]


class Span(Struct, frozen=True):
    """The articles from `first` to `last`, and any that were stored `late` (in order)."""

    first: int
    last: int
    late: Sequence[int] = ()

    @property
    def size(self) -> int:
        return max(0, self.last - self.first + 1) + len(self.late)


class Uses(Struct, frozen=True):
    """The articles that hold a word, in order."""

    anywhere: Ids  # in the title, the summary or the address, and in the text if that was asked for
    in_title: Ids


def newest_id(db: Database) -> int:
    return db.value("SELECT max(id) FROM articles") or 0


def first_id_since(db: Database, since: Instant) -> int:
    """One past the newest if nothing has been seen since."""
    sql = "SELECT id FROM articles WHERE seen_at >= ? ORDER BY seen_at, id LIMIT 1"
    return db.value(sql, since) or newest_id(db) + 1


def after(db: Database, article_id: int, limit: int) -> list[Article]:
    sql = f"SELECT {articles.COLUMNS} FROM articles a WHERE id > ? ORDER BY id LIMIT ?"
    return [Article(**row) for row in db.rows(sql, article_id, limit)]


def titles(db: Database, first: int, last: int) -> list[str]:
    return db.column("SELECT title FROM articles WHERE id BETWEEN ? AND ?", first, last)


def seen_between(db: Database, since: Instant, until: Instant) -> Span:
    return Span(first_id_since(db, since), first_id_since(db, min(until, horizon.get()) + 1) - 1)


def public_between(db: Database, since: Instant, until: Instant) -> Span:
    """Seen in the stretch, or published in it and seen later."""
    seen = seen_between(db, since, until)
    sql = """SELECT id FROM articles INDEXED BY articles_by_publication
        WHERE published_at BETWEEN ? AND ? AND id > ? AND seen_at <= ?"""
    late = db.column(sql, since, until, seen.last, horizon.get())
    return Span(seen.first, seen.last, sorted(late))


def uses(db: Database, spellings: Sequence[str], span: Span, *, texts: bool = False) -> Uses:
    """Each spelling is taken as a phrase, whatever FTS5 syntax it holds.

    A text can be fetched long after its article was seen, so a search of the past leaves them out.
    """
    query = " OR ".join('"{}"'.format(phrase.replace('"', '""')) for phrase in spellings)
    anywhere = _holding(db, "articles_fts", query, span)
    titled = _holding(db, "articles_fts", f"title: ({query})", span) if len(anywhere) else anywhere
    if texts:
        in_text = _holding(db, "article_texts_fts", query, span)
        anywhere = np.union1d(anywhere, _fetched_in_time(db, in_text))
    return Uses(anywhere, titled)


def _fetched_in_time(db: Database, ids: Ids) -> Ids:
    if horizon.get() == horizon.NONE:
        return ids
    sql = """SELECT article_id FROM json_each(?) JOIN article_texts ON article_id = value
        WHERE fetched_at <= ?"""
    return np.array(db.column(sql, to_json(ids.tolist()), horizon.get()), dtype=np.int64)


def _holding(db: Database, index: str, query: str, span: Span) -> Ids:
    found = _matching(db, index, query, span.first, span.last)
    if not span.late:
        return found
    late = np.intersect1d(_matching(db, index, query, span.late[0], span.late[-1]), span.late)
    return np.concatenate([found, late])


def _matching(db: Database, index: str, query: str, first: int, last: int) -> Ids:
    # One string, since a common word has too many rows to make an object of each.
    sql = f"SELECT group_concat(rowid) FROM {index} WHERE {index} MATCH ? AND rowid BETWEEN ? AND ?"
    return np.fromstring(db.value(sql, query, first, last) or "", dtype=np.int64, sep=",")


def latest_version(db: Database, article: Article, span: Span) -> Article:
    """The last version of the same story that the span holds."""
    later = db.column("SELECT id FROM articles WHERE revises = ?", article.revises or article.id)
    within = [
        each for each in later if article.id < each and (each <= span.last or each in span.late)
    ]
    return articles.get(db, [max(within)])[0] if within else article
