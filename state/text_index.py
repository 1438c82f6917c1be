"""A ranked full-text index in memory, over articles that are no part of the archive."""

import sqlite3
from collections.abc import Iterable, Sequence

from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article


class TextIndex:
    def __init__(self, articles: Sequence[Article]) -> None:
        self._articles = articles
        self._connection = sqlite3.connect(":memory:")
        self._connection.executescript(
            """CREATE TABLE times (id INTEGER PRIMARY KEY, public_at INTEGER, seen_at INTEGER);
            CREATE VIRTUAL TABLE words USING fts5 (
                title, body, content = '', tokenize = 'porter unicode61 remove_diacritics 2'
            )"""
        )
        self._connection.executemany(
            "INSERT INTO times VALUES (?, ?, ?)",
            ((n, each.public_at, each.seen_at) for n, each in enumerate(articles)),
        )
        self._connection.executemany(
            "INSERT INTO words (rowid, title, body) VALUES (?, ?, ?)",
            ((n, each.title, f"{each.summary} {each.text}") for n, each in enumerate(articles)),
        )

    def best(
        self, words: Iterable[str], since: Instant, until: Instant, seen_by: Instant, limit: int
    ) -> list[Article]:
        """Those of the period that hold any word, by BM25, with a title's words counting double."""
        query = " OR ".join('"{}"'.format(word.replace('"', '""')) for word in words)
        rows = self._connection.execute(
            """SELECT id FROM words CROSS JOIN times ON id = words.rowid
            WHERE words MATCH ? AND public_at BETWEEN ? AND ? AND seen_at <= ?
            ORDER BY bm25(words, 2, 1), id LIMIT ?""",
            (query or '""', since, until, seen_by, limit),
        )
        return [self._articles[n] for (n,) in rows]

    def close(self) -> None:
        self._connection.close()
