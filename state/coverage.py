"""What each source of news carried, and its holes: periods whose items we may never have seen."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from cruxd.state.database import Database, to_json
from cruxd.state.records.periods import length, without
from cruxd.state.records.times import Instant

# A hole is `unread` if a feed moved on between two polls, and `lost` if we lost what we had stored.
Cause: TypeAlias = Literal["failing", "frozen", "empty", "removed", "unread", "lost"]

_HOLES = "SELECT id, source_id, since, until, cause, noted_at FROM holes"


class Source(Struct, kw_only=True):
    """A feed or the MQTT broker, from the first time that it brought news."""

    name: str
    since: Instant  # we hold its items from then on, but for its holes
    followed_at: Instant = 0  # when this record began
    read_at: Instant  # when it last showed its items
    changed_at: Instant  # when it last showed a new one
    listing: list[int] = []  # the articles that a feed last showed, the newest first
    hours: dict[Instant, int] = {}  # how many items it had in each of its latest hours with any
    empty: bool = False  # whether it has shown none since that listing
    id: int = 0

    def usual_hours(self) -> list[Instant]:
        """Its hours less the oldest fifth, since a few old items may be pinned to a feed."""
        return sorted(self.hours)[len(self.hours) // 5 :]


class Hole(Struct, frozen=True):
    id: int
    source_id: int | None  # None: every source
    since: Instant
    until: Instant | None  # None while it is open
    cause: Cause
    noted_at: Instant


def record_loss(db: Database, since: Instant, until: Instant) -> None:
    """Record a hole in every source, for news that was stored between two times and then lost.

    A feed's next poll takes its own hole back if the feed still lists all that it had since.
    """
    with db.transaction():
        for source_id in db.column("SELECT id FROM news_sources") or [None]:
            add_hole(db, source_id, since, until, "lost", until)
        # A 304 would keep back the items that were lost.
        db.execute("UPDATE feeds SET state = json_remove(state, '$.etag', '$.last_modified')")


def sources(db: Database) -> list[Source]:
    return [_source(*row) for row in db.rows("SELECT id, record FROM news_sources")]


def source(db: Database, name: str) -> Source | None:
    row = db.row("SELECT id, record FROM news_sources WHERE name = ?", name)
    return _source(*row) if row else None


def save_source(db: Database, saved: Source) -> None:
    """A new source is given its id."""
    if saved.id:
        db.execute("UPDATE news_sources SET record = ? WHERE id = ?", to_json(saved), saved.id)
    else:
        saved.id = db.insert("news_sources", name=saved.name, record=to_json(saved))


def add_carried(db: Database, source_id: int, article_ids: Iterable[int]) -> None:
    db.many("INSERT OR IGNORE INTO carried VALUES (?, ?)", ((a, source_id) for a in article_ids))


def carriers(db: Database, article_ids: Iterable[int]) -> list[tuple[Instant, set[int]]]:
    """For each headline that any source carried, when it was public and the sources' ids."""
    rows = db.rows(
        """SELECT min(min(coalesce(a.published_at, a.seen_at), a.seen_at)) AS public_at,
            group_concat(c.source_id)
        FROM json_each(?) wanted CROSS JOIN carried c ON c.article_id = wanted.value
        JOIN articles a ON a.id = c.article_id
        GROUP BY lower(a.title), coalesce(a.published_at, a.seen_at) / 86400""",
        to_json(list(article_ids)),
    )
    return [(public_at, set(map(int, ids.split(",")))) for public_at, ids in rows]


def holes(db: Database, since: Instant, until: Instant) -> list[Hole]:
    """Those that reach into the period."""
    rows = db.rows(
        f"{_HOLES} WHERE since < ?2 AND (until IS NULL OR until > ?1) ORDER BY id", since, until
    )
    return [Hole(*row) for row in rows]


def pauses(db: Database, of: Source) -> list[int]:
    """The seconds between a source's usual hours with items, less any that were in its holes."""
    sql = "SELECT since, until FROM holes WHERE source_id = ? AND until > ?"
    hours = of.usual_hours()
    closed = [(since, until) for since, until in db.rows(sql, of.id, min(hours, default=0))]
    return [length(without([pause], closed)) for pause in pairwise(hours)]


def add_hole(
    db: Database,
    source_id: int | None,
    since: Instant,
    until: Instant | None,
    cause: Cause,
    now: Instant,
) -> None:
    """A period of no length is no hole."""
    if until is None or since < until:
        db.insert("holes", source_id=source_id, since=since, until=until, cause=cause, noted_at=now)


def open_hole(db: Database, source_id: int) -> Hole | None:
    row = db.row(f"{_HOLES} WHERE source_id = ? AND until IS NULL", source_id)
    return Hole(*row) if row else None


def drop_hole(db: Database, hole: Hole) -> None:
    db.execute("DELETE FROM holes WHERE id = ?", hole.id)


def drop_holes_since(db: Database, source_id: int, since: Instant) -> None:
    db.execute("DELETE FROM holes WHERE source_id = ? AND since >= ?", source_id, since)


def _source(source_id: int, record: str) -> Source:
    return msgspec.structs.replace(msgspec.json.decode(record, type=Source), id=source_id)
