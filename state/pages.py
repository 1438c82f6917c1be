"""The readings of pages: how each went, where it led, and the versions that it left."""

import msgspec

from cruxd.state import articles
from cruxd.state.database import Database, to_json
from cruxd.state.records.pages import PageState
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article


def state(db: Database, url: str) -> PageState:
    stored = db.value("SELECT state FROM pages WHERE url = ?", url)
    return msgspec.json.decode(stored, type=PageState) if stored else PageState(url=url)


def save(db: Database, page: PageState) -> None:
    db.insert("pages", replace=True, url=page.url, state=to_json(page))


def versions(db: Database, url: str, limit: int) -> list[Article]:
    """The latest, oldest first."""
    sql = "SELECT id FROM articles WHERE url = ? AND origin = 'page' ORDER BY id DESC LIMIT ?"
    return articles.get(db, reversed(db.column(sql, url, limit)))


def characters_stored(db: Database, url: str, since: Instant) -> int:
    sql = """SELECT total(length(text)) FROM articles a JOIN article_texts ON article_id = a.id
        WHERE url = ? AND origin = 'page' AND seen_at > ?"""
    return int(db.value(sql, url, since))


def note_redirect(db: Database, url: str, target: str) -> None:
    db.execute("INSERT OR IGNORE INTO redirects VALUES (?, ?)", url, target)


def redirects(db: Database, url: str) -> list[str]:
    return db.column("SELECT target FROM redirects WHERE url = ?", url)


def mark_named(db: Database, url: str) -> None:
    db.execute("INSERT OR IGNORE INTO named_pages VALUES (?)", url)


def is_named(db: Database, url: str) -> bool:
    return bool(db.value("SELECT 1 FROM named_pages WHERE url = ?", url))


def awaited(db: Database, crux_id: int) -> tuple[Instant | None, list[str]]:
    """When a crux's closing run first waited for pages that a search found, and those left."""
    row = db.row("SELECT since, urls FROM page_waits WHERE crux_id = ?", crux_id)
    return (row[0], msgspec.json.decode(row[1])) if row else (None, [])


def save_awaited(db: Database, crux_id: int, urls: list[str], now: Instant) -> None:
    sql = "INSERT INTO page_waits VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET urls = ?3"
    db.execute(sql, crux_id, now, to_json(urls))


def add_lead(db: Database, crux_id: int, article_id: int, now: Instant, most: int) -> None:
    """Send a change past the screener to the resolver, unless the crux has had `most` such."""
    db.execute(
        """INSERT OR REPLACE INTO leads
            (crux_id, article_id, wording, score, found_at, due_at, status)
        SELECT ?1, ?2, 'page', 1, ?3, ?3, 'promising'
        WHERE (SELECT count(*) FROM leads WHERE crux_id = ?1 AND wording = 'page') < ?4""",
        crux_id,
        article_id,
        now,
        most,
    )
